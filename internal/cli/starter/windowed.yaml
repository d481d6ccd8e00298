# yaml-language-server: $schema=job.schema.json
#
# Sums clicks up for each page and hour, by the time in each record. Run it again
# after adding lines, and the hours that were still open are brought up to date.
#
#   gale run job.yaml
#   gale state job.yaml --key /docs
#   sqlite3 clicks.db 'SELECT * FROM hourly ORDER BY hour, page'

name: clicks
guarantee: exactly-once

# Defaults, which --set replaces.
variables:
  input: clicks.jsonl
  db: clicks.db # a SQLite file, or a PostgreSQL URL

# The job's position and its open windows commit here together with its results.
state: ${db}

spouts:
  clicks:
    file:
      path: ${input}
      format: json
      fields: {time: time, page: text, visitor: text, ms: int}
      # follow: true # keep reading as the file grows; watch with --ui 8080
    # A record may come this much out of order. A later one is a dead letter.
    time: {field: time, lateness: 1m}

bolts:
  hours:
    input: clicks
    window:
      tumbling: 1h # or sliding with every, session, or calendar
      start: hour
      by: page
      count: clicks
      distinct: {visitors: visitor}
      percentile: {p95_ms: ms}

  save:
    input: hours
    sql: {table: hourly, fields: [hour, page, clicks, visitors, p95_ms]}
