name: payments
guarantee: exactly-once
variables: {brokers: "", orders: "", payments: "", db: ""}
state: ${db}
kafka:
  brokers: ${brokers}
cluster:
  app: payments

spouts:
  orders:
    kafka: ${orders}
  payments:
    kafka: ${payments}

bolts:
  ordered:
    input: orders
    parse: {format: json, fields: {order: int, account: text, time: time}}
    time: {field: time, lateness: 1m}
  received:
    input: payments
    parse: {format: json, fields: {order: int, amount: int, time: time}}
    time: {field: time, lateness: 1m}
  paid:
    join: {left: ordered, right: received, on: order, within: 10m}
  sums:
    input: paid
    aggregate: {by: account, sum: {total: amount}}
  save balances:
    input: sums
    sql: balances
  save unpaid:
    input: {from: paid, stream: unmatched}
    sql: {table: unpaid, fields: [order]}
