# yaml-language-server: $schema=../../job/schema.json
#
# Counts JSON Lines of clicks and sums their bytes, into the table
# pages(minute, page, clicks, bytes). A later run adds what was appended, each
# click to its own minute. Unreadable lines go to dead_letters.
#
#   gale run examples/jobs/pages.yaml --set 'input=clicks/*.jsonl'
name: pages
guarantee: exactly-once

variables:
  input: clicks.jsonl
  db: pages.db # or postgres://user@host/database

state: ${db}

spouts:
  clicks:
    file:
      path: ${input}
      format: json
      fields: {page: text, time: time, bytes: int}

bolts:
  totals:
    input: clicks
    aggregate:
      bucket: {field: time, every: 1m, into: minute}
      by: page
      count: clicks
      sum: [bytes]
  save:
    input: totals
    sql: pages
