# yaml-language-server: $schema=../../job/schema.json
#
# Matches each order with its payments of the next 10 minutes. The table
# balances(account, total) sums those, and unpaid("order") has the orders with none.
# Late and unreadable lines go to dead_letters.
#
#   gale run examples/jobs/payments.yaml --set orders=o.jsonl --set payments=p.jsonl
name: payments
guarantee: exactly-once

variables:
  orders: orders.jsonl
  payments: payments.jsonl
  db: payments.db # or postgres://user@host/database

state: ${db}

spouts:
  orders:
    file:
      path: ${orders}
      format: json
      fields: {order: int, account: text, time: time}
    time: {field: time, lateness: 1m}
  payments:
    file:
      path: ${payments}
      format: json
      fields: {order: int, amount: int, time: time}
    time: {field: time, lateness: 1m}

bolts:
  paid:
    join: {left: orders, right: payments, on: order, within: 10m}
  sums:
    input: paid
    aggregate:
      by: account
      sum: {total: amount}
  save balances:
    input: sums
    sql: balances
  save unpaid:
    input: {from: paid, stream: unmatched}
    sql: {table: unpaid, fields: [order]}
