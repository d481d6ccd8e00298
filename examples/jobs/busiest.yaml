# yaml-language-server: $schema=../../job/schema.json
#
# Prints the two pages with the most clicks in each hour.
#
#   gale run examples/jobs/busiest.yaml
name: busiest
guarantee: at-least-once
spouts:
  clicks:
    file: {path: clicks.jsonl, format: json, fields: {page: text, time: time}}
    time: {field: time, lateness: 1m}
bolts:
  hours:
    input: clicks
    window: {tumbling: 1h, by: page, count: clicks, top: {n: 2, by: clicks}}
  print:
    input: hours
    file: {path: "-", format: csv, fields: [window_start, page, clicks]}
