# examples/jobs/sessions.yaml from a topic to a topic, for the suite "kafka".
name: ${output}
guarantee: exactly-once

variables:
  brokers: localhost:9092
  input: clicks
  output: sessions
  db: sessions.db

kafka: {brokers: "${brokers}"}
state: ${db}

spouts:
  clicks:
    kafka: ${input}

bolts:
  parsed:
    input: clicks
    parse: {format: json, fields: {visitor: text, time: time}}
    time: {field: time, lateness: 1m}
  visits:
    input: parsed
    window: {session: 30m, by: visitor, start: first, end: last, count: clicks}
  send:
    input: visits
    kafka: {topic: "${output}", key: visitor}
