# yaml-language-server: $schema=../../job/schema.json
#
# sessions.yaml on a Kafka topic of JSON clicks and PostgreSQL, for any number of
# workers. The table sessions(visitor, first_click, last_click, clicks) gets each
# session when it closes. Late and unreadable records go to dead_letters.
#
#   gale run examples/jobs/sessions-cluster.yaml --set brokers=localhost:9092 \
#     --set topic=clicks --set db=postgres://user@localhost/gale
name: sessions
guarantee: exactly-once

variables:
  brokers: localhost:9092
  topic: clicks
  db: postgres://localhost/gale
  app: sessions # starts the names of the topics and groups that gale creates

state: ${db}
kafka:
  brokers: ${brokers}
cluster:
  app: ${app}

spouts:
  clicks:
    kafka: ${topic}

bolts:
  parse:
    input: clicks
    parse:
      format: json
      fields: {visitor: text, time: time}
    time: {field: time, lateness: 1m}
  visits:
    input: parse
    window:
      session: 30m
      by: visitor
      start: first_click
      end: last_click
      count: clicks
  save:
    input: visits
    sql:
      table: sessions
      fields: [visitor, first_click, last_click, clicks]
