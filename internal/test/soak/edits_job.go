package main

import (
	"fmt"
	"strings"
	"time"
)

// jobFile is the job of an edits trial, as its user has it now.
type jobFile struct {
	name, spout, folder string
	raised              bool // it says at-least-once
	bolts               string
	tasks, batchSize    int
	filter              bool
	copies              bool // it also inserts each record into a table, which a consumer empties
	tables              []totals
}

// totals is one aggregate and its table.
type totals struct {
	table   string
	measure string // count, sum or max
	counted bool   // it also has a count, which a count as the measure rules out
	every   time.Duration
	east    bool // its days are those of +05:00
}

type sale struct {
	id, key, value int
	at             time.Time
}

func (j jobFile) String() string {
	var b strings.Builder
	guarantee, database, batches := "exactly-once\nstate: out.db", "", fmt.Sprintf(", batch_size: %d", j.batchSize)
	if j.raised {
		guarantee, database, batches = "at-least-once", ", database: out.db", ""
	}
	fmt.Fprintf(&b, "name: %s\nguarantee: %s\nspouts:\n  %s: {file: {path: %s, format: csv, fields: {id: int, k: int, v: int, at: time}}%s}\nbolts:\n",
		j.name, guarantee, j.spout, j.folder, batches)
	input := j.spout
	if j.filter {
		fmt.Fprintf(&b, "  all: {input: %s, filter: v >= 0}\n", input)
		input = "all"
	}
	if j.copies {
		fmt.Fprintf(&b, "  %s-copy: {input: %s, sql: {table: copies, fields: id%s}}\n", j.bolts, input, database)
	}
	for i, t := range j.tables {
		settings := t.measure + ": v"
		if t.counted {
			settings += ", count: n"
		}
		if t.every > 0 {
			settings += fmt.Sprintf(", bucket: {field: at, every: %v, zone: %q}", t.every, map[bool]string{true: "+05:00", false: "UTC"}[t.east])
		}
		fmt.Fprintf(&b, "  %s-totals%d: {input: %s, parallelism: %d, aggregate: {by: k, %s}}\n", j.bolts, i, input, j.tasks, settings)
		fmt.Fprintf(&b, "  %s-save%d: {input: %[1]s-totals%[2]d, parallelism: %d, sql: {table: %s%s}}\n", j.bolts, i, j.tasks, t.table, database)
	}
	return b.String()
}

// want works the table out from the whole input: the values v and n, by key and bucket.
func (t totals) want(sales []sale) map[[2]int64][2]int64 {
	rows := map[[2]int64][2]int64{}
	for _, s := range sales {
		key := [2]int64{int64(s.key)}
		if shift := map[bool]time.Duration{true: 5 * time.Hour}[t.east]; t.every > 0 {
			key[1] = s.at.Add(shift).Truncate(t.every).Add(-shift).Unix()
		}
		row := rows[key]
		switch t.measure {
		case "count":
			row[0]++
		case "sum":
			row[0] += int64(s.value)
		default:
			row[0] = max(row[0], int64(s.value))
		}
		if t.counted {
			row[1]++
		}
		rows[key] = row
	}
	return rows
}
