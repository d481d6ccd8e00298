name: trending
guarantee: exactly-once
variables: {brokers: "", topic: "", db: ""}
state: ${db}
kafka:
  brokers: ${brokers}
cluster:
  app: trending

spouts:
  clicks:
    kafka: ${topic}

bolts:
  parse:
    input: clicks
    parse: {format: json, fields: {page: text, time: time}}
    time: {field: time, lateness: 1m}
  ranks:
    input: parse
    parallelism: 2
    window: {sliding: 10m, every: 1m, by: page, count: clicks, top: {n: 3, by: clicks}}
  save:
    input: ranks
    sql: {table: trending, fields: [window_start, place, page, clicks]}
  # A second key and a second window after the first.
  leaders:
    input: ranks
    window: {tumbling: 5m, by: place, sum: {total: clicks}, start: period, end: until}
  save leaders:
    input: leaders
    sql: {table: leaders, fields: [period, place, total], key: [period, place]}
