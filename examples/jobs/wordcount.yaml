# yaml-language-server: $schema=../../job/schema.json
#
# Counts words into the table word_counts(word, count). Kill it at any moment and
# run it again: the counts come out the same. A later run adds what was appended.
#
#   gale run examples/jobs/wordcount.yaml --set input=book.txt --set db=counts.db
name: wordcount
guarantee: exactly-once

variables:
  input: words.txt
  db: wordcount.db # or postgres://user@host/database
  encoding: binary # a word is any bytes between white space; PostgreSQL needs the true one

state: ${db}

spouts:
  lines:
    file:
      path: ${input}
      encoding: ${encoding}
      max_record_size: 1GiB

bolts:
  words:
    input: lines
    split: {field: line, into: word}
  counts:
    input: words
    aggregate: {by: [word], count: count}
  save:
    input: counts
    sql: {table: word_counts}
