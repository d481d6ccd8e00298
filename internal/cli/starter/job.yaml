# yaml-language-server: $schema=job.schema.json
#
# Counts the words in a file. Run it again after adding lines, and only those
# are counted.
#
#   gale run job.yaml
#   gale run job.yaml --set input=book.txt --set db=book.db
#   sqlite3 wordcount.db 'SELECT * FROM word_counts ORDER BY count DESC LIMIT 5'

name: wordcount
guarantee: exactly-once

# Defaults, which --set replaces.
variables:
  input: words.txt
  db: wordcount.db # a SQLite file, or a PostgreSQL URL

# The job's position commits here together with its results.
state: ${db}

spouts:
  lines:
    file:
      path: ${input}
      # follow: true # keep reading as the file grows; watch with --ui 8080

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
