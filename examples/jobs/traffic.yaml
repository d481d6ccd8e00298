# yaml-language-server: $schema=../../job/schema.json
#
# Reads nginx's combined log, with $request_time at the end of each line, into
# visitors(hour, visitors, requests), latency(day, page, requests, p95) and
# top_pages(day, place, page, requests). Hours and days are UTC's.
#
#   gale run examples/jobs/traffic.yaml --set 'input=/var/log/nginx/access.log*'
name: traffic
guarantee: exactly-once

variables:
  input: traffic.log
  db: traffic.db # or postgres://user@host/database

state: ${db}

spouts:
  lines:
    file: ${input}

bolts:
  requests:
    input: lines
    parse: {format: combined, fields: {seconds: "decimal?"}}
    time: {field: time, lateness: 1m}
  pages:
    input: requests
    map:
      page: before(path ?? "-", "?") # a request that is not HTTP has no path

  hours:
    input: requests
    window: {tumbling: 1h, start: hour, distinct: {visitors: host}, count: requests}
  days:
    input: pages
    window: {calendar: day, start: day, by: page, count: requests, percentile: {p95: seconds}}
  ranks:
    input: pages
    window: {calendar: day, start: day, by: page, count: requests, top: {n: 10, by: requests}}

  visitors: {input: hours, sql: {table: visitors, fields: [hour, visitors, requests]}}
  latency: {input: days, sql: {table: latency, fields: [day, page, requests, p95]}}
  top_pages: {input: ranks, sql: {table: top_pages, fields: [day, place, page, requests]}}
