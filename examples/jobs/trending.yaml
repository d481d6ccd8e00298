# yaml-language-server: $schema=../../job/schema.json
#
# For each window of 10 minutes, sliding by one, puts the three pages with the most
# clicks in the table trending(window_start, place, page, clicks). Ties go by the
# page's bytes. Late and unreadable lines go to dead_letters.
#
#   gale run examples/jobs/trending.yaml --set 'input=clicks/*.jsonl'
name: trending
guarantee: exactly-once

variables:
  input: clicks.jsonl
  db: trending.db # or postgres://user@host/database

state: ${db}

spouts:
  clicks:
    file:
      path: ${input}
      format: json
      fields: {page: text, time: time}
    time: {field: time, lateness: 1m}

bolts:
  ranks:
    input: clicks
    window:
      sliding: 10m
      every: 1m
      by: page
      count: clicks
      top: {n: 3, by: clicks}
  save:
    input: ranks
    sql:
      table: trending
      fields: [window_start, place, page, clicks]
