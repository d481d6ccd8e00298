# yaml-language-server: $schema=../../job/schema.json
#
# Counts the requests in Apache's or nginx's logs, common or combined, into the
# table hits(minute, status, count). Minutes are in UTC: 2026-01-31T09:05:00Z.
# Lines that cannot be read go to the table dead_letters.
#
#   gale run examples/jobs/access-log.yaml --set 'input=/var/log/nginx/access.log*'
name: access-log
guarantee: exactly-once

variables:
  input: access.log
  db: access-log.db # or postgres://user@host/database
  timezone: "" # of times that have no offset, such as UTC
  date_order: "" # dmy or mdy, for dates such as 01/02/2026

state: ${db}

spouts:
  lines:
    file:
      path: ${input}
      encoding: binary # clients put any bytes in a request

bolts:
  requests:
    input: lines
    parse:
      format: common
      timezone: ${timezone}
      date_order: ${date_order}
  counts:
    input: requests
    aggregate:
      bucket: {field: time, every: 1m, into: minute}
      by: [status]
      count: count
  save:
    input: counts
    sql: {table: hits}
