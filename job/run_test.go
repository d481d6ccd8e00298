package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
)

var examples, _ = filepath.Abs("../examples/jobs")

func runExample(t *testing.T, name string, options ...job.Option) *job.Job {
	t.Helper()
	j, err := job.Load(filepath.Join(examples, name+".yaml"), options...)
	must(t, err)
	must(t, j.Run(t.Context()))
	return j
}

func testExamples(t *testing.T, db string) {
	for range 2 { // the second run adds nothing
		j := runExample(t, "wordcount", job.Set("db", db))
		equal(t, query(t, j, "SELECT word, count FROM word_counts WHERE count > 2"), "and 3; the 7")
		j = runExample(t, "sales", job.Set("db", db))
		equal(t, query(t, j, "SELECT region, total FROM totals"), "North 1250.00; South 12420.49; West 0.30; Île-de-France 84.20")
		j = runExample(t, "access-log", job.Set("db", db))
		equal(t, query(t, j, "SELECT minute, status, count FROM hits WHERE status IN (200, 304)"),
			"2026-01-31T09:05:00Z 200 3; 2026-01-31T09:06:00Z 200 1; 2026-01-31T09:06:00Z 304 1")
		equal(t, query(t, j, "SELECT * FROM dead_letters"), "")
	}
}

func TestExamples(t *testing.T) { testExamples(t, filepath.Join(t.TempDir(), "all.db")) }

func TestExamplesOnPostgres(t *testing.T) {
	testExamples(t, testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t))
}

func TestSalesAsASpreadsheetSavesThem(t *testing.T) {
	inFolder(t, "in.csv", "\ufeffSales 2026\r\n\r\nAmount;Region\r\n 1.250,00 € ; Île \r\n0,5;I\u0302le\r\n1.234;Île\r\n2484,50;\r\n")
	j := runExample(t, "sales", job.Set("db", "a.db"), job.Set("input", "in.csv"))
	equal(t, query(t, j, "SELECT * FROM totals"), "Île 2484.50")
	contains(t, query(t, j, "SELECT origin, cause FROM dead_letters"), `in.csv:7 field "region" is missing`)
	j = runExample(t, "sales", job.Set("db", "b.db"), job.Set("input", "in.csv"), job.Set("decimal_mark", ","))
	equal(t, query(t, j, "SELECT * FROM totals"), "Île 2484.50")
}

const summing = `spouts:
  in: {file: {path: in.txt, format: json, fields: {k: text, n: int, d: "decimal?"}}, batch_size: 1}
bolts:
  sums: {input: in, parallelism: 2, aggregate: {by: k, count: c, sum: [n, d], min: {low: n}, max: {high: d}}}
  save: {input: sums, sql: {table: t, database: test.db}}
`

func TestAggregatesAreExactUnderBothGuarantees(t *testing.T) {
	for _, text := range []string{exactlyOnce + summing, atLeastOnce + strings.Replace(summing, ", batch_size: 1", "", 1)} {
		inFolder(t, "in.txt", `{"k":"a","n":9007199254740993,"d":99999999999999999999.1}`+"\n"+`{"k":"a","n":-1,"d":0.25}`+"\noops\n"+`{"k":"b","n":1}`)
		j := run(t, text)
		db, err := sqlite.Open(t.Context(), "test.db", sqlite.ReadOnly())
		must(t, err)
		equal(t, rowsOf(t, db, "SELECT * FROM t"), "a 2 9007199254740992 99999999999999999999.35 -1 99999999999999999999.1; b 1 1  1")
		must(t, db.Close())
		contains(t, openLetters(t, j), "in.txt:3", "oops")
	}
}

func TestTotalThatFailsIsAnError(t *testing.T) {
	inFolder(t, "in.txt", "a\n")
	j, err := load(t, atLeastOnce+`spouts: {in: {file: in.txt}}
bolts:
  count: {input: in, aggregate: {count: n}}
  divide: {input: count, map: {x: 1 / (n - 1)}}
`)
	must(t, err)
	contains(t, j.Run(t.Context()), "division by zero")
}

func TestFieldsSurviveSplitsAndMerges(t *testing.T) {
	inFolder(t, "in.txt", "7 a,b c\nnothing\n")
	run(t, exactlyOnce+`dead_letters: dead.jsonl
spouts: {in: {file: in.txt}}
bolts:
  parsed: {input: in, parse: {format: regex, pattern: '(?P<id>\d+) (?P<rest>.*)', fields: {id: int}}}
  groups: {input: parsed, split: {field: rest, into: group}}
  copied: {input: groups, map: {list: group}}
  items: {input: {from: copied, by: group}, parallelism: 2, split: {field: list, separator: ",", into: item}}
  whole: {input: parsed, map: {item: '"all"', group: '""'}}
  out: {input: [items, whole], file: {path: out.tsv, fields: [id, group, item]}}
  last: {input: groups, parallelism: 2, sql: {table: t, key: id}}
`)
	equal(t, sortedLines(t, "out.tsv"), "7\t\tall; 7\t\"a,b\"\ta; 7\t\"a,b\"\tb; 7\tc\tc; id\tgroup\titem")
	contains(t, content(t, "dead.jsonl"), "in.txt:2", "does not match")
}

func TestPositionsAreKeptAtLeastOnce(t *testing.T) {
	inFolder(t, "in.txt", "a;1\n")
	text := atLeastOnce + `spouts: {in: {file: {path: in.txt, positions: pos}}}
bolts:
  rows: {input: in, parse: {format: csv, delimiter: ";", fields: [k, n: int]}}
  out: {input: rows, file: out.txt}
`
	run(t, text)
	must(t, os.WriteFile("in.txt", []byte("a;1\nb;2\n"), 0o600))
	run(t, text)
	equal(t, sortedLines(t, "out.txt"), `{"k":"a","n":1}; {"k":"b","n":2}`)
}

func TestEqualKeysMeetAcrossBatches(t *testing.T) {
	inFolder(t, "in.txt", "d,t,b\n1.5,2026-01-31T09:05:00Z,yes\n1.50,2026-01-31 10:05 +01:00,1\n")
	j := run(t, exactlyOnce+`spouts:
  in: {file: {path: in.txt, format: csv, fields: {d: decimal, t: time, b: bool}}, batch_size: 1}
bolts:
  count: {input: in, aggregate: {by: [d, t, b], count: n}}
  save: {input: count, sql: t}
`)
	equal(t, query(t, j, "SELECT d, n FROM t"), "1.5 2")
}
