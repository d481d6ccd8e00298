# yaml-language-server: $schema=../../job/schema.json
#
# Sums the CSV column amount by region into the table totals(region, total), to
# the last digit. Rows that cannot be read go to the table dead_letters.
#
#   gale run examples/jobs/sales.yaml --set input=umsatz.csv --set decimal_mark=,
name: sales
guarantee: exactly-once

variables:
  input: sales.csv
  db: sales.db # or postgres://user@host/database
  decimal_mark: "" # "." or ",", for a file that has only amounts such as 1,234, which could mean either
  encoding: utf-8

state: ${db}

spouts:
  sales:
    file:
      path: ${input}
      format: csv
      fields: {region: text, amount: decimal}
      decimal_mark: ${decimal_mark}
      encoding: ${encoding}

bolts:
  tidy:
    input: sales
    map:
      region: normalize(region) # Unicode has two ways to write Î
  sums:
    input: tidy
    aggregate:
      by: [region]
      sum: {total: amount}
  save:
    input: sums
    sql: {table: totals}
