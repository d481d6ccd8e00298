# yaml-language-server: $schema=../../job/schema.json
#
# For each page and whole minute with at least `least` clicks, posts
# {"page":"/p/7","minute":"2026-01-01T00:03:00Z","clicks":120} to `hook` when that
# minute has closed. Late and unreadable lines, and refused alerts, go to dead_letters.
#
#   gale run examples/jobs/alerts.yaml --set 'input=clicks/*.jsonl' --set hook=https://example.com/alerts
name: alerts
guarantee: exactly-once

variables:
  input: clicks.jsonl
  db: alerts.db # or postgres://user@host/database
  hook: # the URL to post to
  least: 100

state: ${db}

spouts:
  clicks:
    file:
      path: ${input}
      format: json
      fields: {page: text, time: time}
    time: {field: time, lateness: 1m}

bolts:
  minutes:
    input: clicks
    window:
      tumbling: 1m
      by: page
      start: minute
      count: clicks
  busy:
    input: minutes
    filter: clicks >= int(vars.least)
  notify:
    input: busy
    http:
      url: ${hook}
      fields: [page, minute, clicks]
      key: page
