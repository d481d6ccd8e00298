# Every later release must run this job. One row of its input is a dead letter.
version: 1
name: sales
guarantee: exactly-once

variables:
  input: sales.csv
  db: sales.db

state: ${db}

spouts:
  sales:
    file:
      path: ${input}
      format: csv
      fields: {region: text, amount: decimal}

bolts:
  sums:
    input: sales
    aggregate:
      by: [region]
      sum: {total: amount}
  save:
    input: sums
    sql: {table: totals}
