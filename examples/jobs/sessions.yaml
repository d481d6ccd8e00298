# yaml-language-server: $schema=../../job/schema.json
#
# Finds visitors' sessions in JSON Lines of clicks, and fills the table
# sessions(visitor, first_click, last_click, clicks). A later run with more input
# corrects those that were open. Late and unreadable lines go to dead_letters.
#
#   gale run examples/jobs/sessions.yaml --set 'input=clicks/*.jsonl'
name: sessions
guarantee: exactly-once

variables:
  input: clicks.jsonl
  db: sessions.db # or postgres://user@host/database

state: ${db}

spouts:
  clicks:
    file:
      path: ${input}
      format: json
      fields: {visitor: text, time: time}
    time: {field: time, lateness: 1m}

bolts:
  visits:
    input: clicks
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
