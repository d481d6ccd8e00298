package job_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

// twoTables has a table to change, t, and two that must stay right.
const twoTables = exactlyOnce + `spouts:
  rows: {file: {path: "*.csv", format: csv, fields: {k: text, v: int, at: time}}}
bolts:
  priced: {input: rows, map: {p: 10 / v}}
  sums: {input: priced, aggregate: {by: k, sum: v}}
  save: {input: sums, sql: t}
  counts: {input: rows, aggregate: {by: k, count: n}}
  other: {input: counts, sql: u}
  copy: {input: rows, sql: {table: copies, fields: v}}
`

const (
	firstFile  = "k,v,at\na,10,2026-01-31T10:00:00Z\na,20,2026-01-31T23:30:00Z\n"
	secondFile = "k,v,at\na,1,2026-01-31T11:00:00Z\n"
)

func edited(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

func execute(t *testing.T, statement string) {
	t.Helper()
	db, err := sqlite.Open(t.Context(), "test.db")
	must(t, err)
	defer db.Close()
	_, err = db.SQL().Exec(statement)
	must(t, err)
}

func refusal(t *testing.T, text string, words string, options ...job.Option) (*job.Job, txn.ChangeError) {
	t.Helper()
	j, err := load(t, text, options...)
	must(t, err)
	err = j.Run(t.Context())
	change, ok := errors.AsType[*txn.ChangeError](err)
	if !ok {
		t.Fatalf("got the error %v, want a refusal", err)
	}
	contains(t, change.Problem, words)
	return j, *change
}

func addSecondFile(t *testing.T) { must(t, os.WriteFile("2.csv", []byte(secondFile), 0o600)) }

func TestHarmlessEditsPass(t *testing.T) {
	inFolder(t, "1.csv", firstFile)
	run(t, twoTables)
	addSecondFile(t)
	execute(t, "DROP TABLE copies")
	j := run(t, "# a comment\n"+edited(twoTables, "save: {", "store: {parallelism: 2, ", "sums", "totals", "v: int", `v: "int?"`, "sql: t}", "sql: T}",
		"priced: {input: rows", "some: {input: rows, filter: v > 0}\n  priced: {input: some", "10 / v", `"v == 0 ? 0 : 10/v"`))
	equal(t, query(t, j, "SELECT t.v, n, copies.v FROM t, u, copies"), "31 3 1")
}

func TestChangeIsRefusedAndRebuilt(t *testing.T) {
	const day = "sum: v, bucket: {field: at, every: 1d}"
	for name, c := range map[string]struct{ before, statement, old, new, problem, query, want string }{
		"dropped":       {statement: "DROP TABLE t", problem: "dropped, emptied or renamed", want: "a 31"},
		"emptied":       {statement: "DELETE FROM t", problem: "dropped, emptied or renamed", want: "a 31"},
		"another table": {old: "sql: t}", new: "sql: t2}", problem: `"t2" is new`, query: "SELECT * FROM t2", want: "a 31"},
		"a count":       {old: "sum: v", new: "count: v", problem: "now comes from `the count`", want: "a 3"},
		"a maximum":     {old: "sum: v", new: "max: v", problem: "was a sum and is now a max", want: "a 20"},
		"a new column":  {statement: "ALTER TABLE t ADD n INTEGER", old: "sum: v", new: "sum: v, count: n", problem: `"n" is new`, want: "a 31 3"},
		"a new key":     {old: "sum: v", new: day, problem: "its key was", want: "2026-01-31T00:00:00Z a 31"},
		"a formula":     {before: "sum: {v: p}", old: "10 / v", new: "20 / v", problem: "came from `(10 / v)`", query: "SELECT v + 0 FROM t", want: "23"},
		"a bucket":      {before: edited(day, "1d", "1h"), old: "1h", new: "1d", problem: "bucket of 1h", query: "SELECT v FROM t", want: "31"},
		"a zone":        {before: day, old: "at: time}", new: "at: time}, timezone: Europe/Berlin", problem: "days of UTC", query: "SELECT v FROM t", want: "11; 20"},
		"a second way":  {old: "sums: {input: priced", new: "sums: {input: [priced, rows]", problem: "is now fed by", want: "a 62"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, "1.csv", firstFile)
			text := twoTables
			if c.before != "" {
				text = edited(text, "sum: v", c.before)
			}
			run(t, text)
			execute(t, c.statement)
			addSecondFile(t)
			if c.old != "" {
				text = edited(text, c.old, c.new)
			}
			j, _ := refusal(t, text, c.problem)
			equal(t, query(t, j, "SELECT n FROM u"), "2")

			rebuilt, err := j.Rebuild(t.Context())
			if must(t, err); len(rebuilt) != 1 {
				t.Fatalf("rebuilt %v, want one table", rebuilt)
			}
			must(t, j.Run(t.Context()))
			if c.query == "" {
				c.query = "SELECT * FROM t"
			}
			equal(t, query(t, j, c.query), c.want)
			equal(t, query(t, j, "SELECT n, (SELECT sum(v) FROM copies) FROM u"), "3 31")
		})
	}
}

func TestTableThatWasLeftOutIsRefused(t *testing.T) {
	inFolder(t, "1.csv", firstFile)
	without := edited(twoTables, "  other: {input: counts, sql: u}\n", "", "  counts: {input: rows, aggregate: {by: k, count: n}}\n", "")
	for _, text := range []string{twoTables, without, twoTables} { // it has missed nothing
		run(t, text)
	}
	addSecondFile(t)
	run(t, without)
	refusal(t, twoTables, "while nothing wrote to it")
}

func TestDeletedRowsAndTablesThatNothingReached(t *testing.T) {
	inFolder(t, "1.csv", firstFile+"old,5,2026-01-01T00:00:00Z\n")
	text := edited(twoTables, "counts: {input: rows", "none: {input: rows, filter: v == 1}\n  counts: {input: none")
	run(t, text)
	execute(t, "DELETE FROM t WHERE k = 'old'; DELETE FROM copies")
	addSecondFile(t)
	j := run(t, text)
	equal(t, query(t, j, "SELECT v, n FROM t, u"), "31 1")

	execute(t, "DELETE FROM t")
	refusal(t, text, "emptied")
	accepted, err := j.Accept(t.Context())
	must(t, errors.Join(err, j.Run(t.Context())))
	contains(t, accepted, `table "t"`)
}

// forgetShapes leaves the state as the first release wrote it.
const forgetShapes = "DROP TABLE gale_shapes; DROP TABLE gale_filled; " +
	"DROP TABLE gale_spaces; DROP TABLE gale_keys; DROP TABLE gale_items; DROP TABLE gale_undo; UPDATE gale_format SET version = 1"

func TestStateWithNoShapeTakesItFromItsFirstRun(t *testing.T) {
	inFolder(t, "1.csv", firstFile)
	days := edited(twoTables, "sum: v", "sum: v, bucket: {field: at, every: 1d}")
	run(t, days)
	execute(t, forgetShapes)
	local := edited(days, "at: time}", "at: time}, timezone: Europe/Berlin")
	_, change := refusal(t, local, "days of UTC")
	contains(t, change.Undo, "zone: UTC")
	refusal(t, edited(days, "sql: t}", "sql: t2}"), "dropped, emptied or renamed")

	renamed := edited(local, "name: test", "name: new", "1d}", "1d, zone: UTC}")
	j, _ := refusal(t, renamed, `"test/rows" may have counted`)
	equal(t, query(t, j, "SELECT * FROM gale_format"), "1")
	_, err := j.RenameFrom(t.Context(), "test")
	must(t, err)
	refusal(t, edited(renamed, ", zone: UTC", ""), "days of UTC")
	equal(t, query(t, run(t, renamed), "SELECT v FROM t"), "30")
	refusal(t, edited(renamed, "sum: v", "max: v"), "was a sum")
	execute(t, "DELETE FROM u")
	refusal(t, renamed, "emptied")
}

func TestTotalsOfARunWithNoStateAreNotAddedTo(t *testing.T) {
	inFolder(t, "1.csv", firstFile)
	execute(t, "CREATE TABLE t (k TEXT PRIMARY KEY, v INTEGER); INSERT INTO t VALUES ('a', 30)")
	j, _ := refusal(t, atLeastOnce+`spouts: {rows: {file: {path: 1.csv, format: csv, fields: {k: text, v: int}}}}
bolts:
  sums: {input: rows, aggregate: {by: k, sum: v}}
  save: {input: sums, sql: {table: t, database: test.db}}
`, "kept no state")
	_, err := j.Rebuild(t.Context())
	must(t, errors.Join(err, j.Run(t.Context())))
	equal(t, query(t, j, "SELECT v FROM t"), "30")
}

func TestResetForgetsWhereAnEarlierReaderStopped(t *testing.T) {
	inFolder(t, "1.csv", firstFile)
	const spout = atLeastOnce + `spouts: {rows: {file: {path: "*.csv", positions: pos, format: csv, fields: {k: text, v: int}}}}
bolts:
`
	run(t, spout+"  out: {input: rows, file: out.txt}\n")
	addSecondFile(t)
	j := run(t, spout+"  sums: {input: rows, aggregate: {by: k, sum: v}}\n  save: {input: sums, sql: {table: t, database: test.db}}\n")
	equal(t, query(t, j, "SELECT v FROM t"), "1")
	execute(t, "DELETE FROM t")
	must(t, errors.Join(j.Reset(t.Context()), j.Run(t.Context())))
	equal(t, query(t, j, "SELECT v FROM t"), "31")
}

func TestCurrencyCannotChangeBesideTotals(t *testing.T) {
	inFolder(t, "1.csv", "k,v\na,€10\n")
	text := exactlyOnce + `spouts: {rows: {file: {path: "*.csv", format: csv, currency: €, fields: {k: text, v: decimal}}}}
bolts:
  sums: {input: rows, aggregate: {by: k, sum: v}}
  save: {input: sums, sql: t}
`
	run(t, text)
	refusal(t, edited(text, "€", "GBP"), "is now in GBP")
}

func TestRedisThroughChanges(t *testing.T) {
	url := testservice.Own(t, testservice.StartRedis, testservice.Config{}).URL()
	options, err := goredis.ParseURL(url)
	must(t, err)
	client, ctx := goredis.NewClient(options), context.Background()
	defer client.Close()
	inFolder(t, "1.csv", firstFile)
	text := exactlyOnce + `spouts: {rows: {file: {path: "*.csv", format: csv, fields: {v: int, at: time}}}}
bolts:
  out: {input: rows, redis: {url: "` + url + `", key: 'format(at, "2006-01-02")', add: v}}
`
	run(t, text)
	execute(t, forgetShapes)
	local := edited(text, "at: time}", "at: time}, timezone: Europe/Berlin")
	_, change := refusal(t, local, "days of UTC")
	contains(t, change.Undo, `format(time, layout, "UTC")`)

	text = edited(local, `-02")`, `-02", "UTC")`)
	for _, names := range [][2]string{{"test", "second"}, {"second", "third"}} { // with no shape, and with one
		text = edited(text, "name: "+names[0], "name: "+names[1])
		j, _ := refusal(t, text, "may have counted")
		_, err = j.RenameFrom(ctx, names[0])
		must(t, errors.Join(err, j.Run(ctx)))
	}
	addSecondFile(t)
	text = edited(text, "out:", "renamed:")
	run(t, text)
	run(t, edited(text, "name: third", "name: test", `'format`, `'"other" + format`)) // another job, with keys of its own
	equal(t, client.Get(ctx, "2026-01-31").Val()+" "+client.Get(ctx, "other2026-01-31").Val(), "31 31")

	refusal(t, edited(text, "add: v", "add: 1"), "now comes from `1`")
	must(t, client.FlushDB(ctx).Err())
	j, _ := refusal(t, text, "no record of the batches")
	must(t, os.WriteFile("3.csv", []byte("v,at\n5,2026-01-31\n"), 0o600))
	_, err = j.Accept(ctx)
	must(t, errors.Join(err, j.Run(ctx)))
	equal(t, client.Get(ctx, "2026-01-30").Val(), "5")
}

func TestRenameWithStateInKafka(t *testing.T) {
	c, options := kafkaInput(t)
	out := c.Topic(1)
	text := "name: test\nguarantee: exactly-once\nstate: {topic: state}\n" + fromKafka + "  out: {input: parsed, kafka: " + out + "}\n"
	run(t, text, options...)
	j, change := refusal(t, edited(text, "name: test", "name: new"), "may have counted", options...)
	_, err := j.RenameFrom(t.Context(), change.RenamedFrom)
	must(t, errors.Join(err, j.Run(t.Context())))
	if read := j.Topology().Stats().Component("parsed").Emitted; read > 0 {
		t.Fatalf("%d records were read again", read)
	}
}

func TestRebuildKeepsOldRowsAndMakesEachLetterOnce(t *testing.T) {
	inFolder(t, "1.csv", firstFile+"a,0,2026-01-31T10:00:00Z\na,x,2026-01-31T10:00:00Z\n")
	j := run(t, twoTables)
	execute(t, "UPDATE t SET v = 7; CREATE INDEX mine ON t (v)")
	for _, tables := range [][]string{{"t"}, {"t", "u", "copies"}} {
		_, err := j.Rebuild(t.Context(), tables...)
		must(t, err)
		must(t, j.Run(t.Context()))
		equal(t, query(t, j, "SELECT t.v, old.v, n FROM t, t_old_1 AS old, u, sqlite_schema WHERE name = 'mine'"), "30 7 3")
		equal(t, query(t, j, "SELECT component FROM dead_letters"), "priced; rows/parse")
	}
	_, err := j.Rebuild(t.Context(), "missing")
	contains(t, err, `no table "missing"`)
}

func TestMendedRecordCountsOnceInARebuild(t *testing.T) {
	inFolder(t, "1.csv", firstFile+"a,5,01/02/2026\n")
	run(t, twoTables)
	j, _ := refusal(t, edited(twoTables, "at: time}", "at: time}, date_order: dmy", "sum: v", "count: v"), "the count")
	_, err := j.Rebuild(t.Context())
	must(t, errors.Join(err, j.Run(t.Context())))
	equal(t, query(t, j, "SELECT v, n, (SELECT count(*) FROM dead_letters) FROM t, u"), "3 3 0")
}

func TestRenameIsRefusedAndCarriedOver(t *testing.T) {
	for old, pairs := range map[string][]string{"test": {"name: test", "name: new", "rows", "both"}, "rows": {"rows", "new"}} {
		inFolder(t, "1.csv", firstFile)
		text := twoTables + "  out: {input: rows, file: {path: out.txt, format: lines, fields: v}}\n"
		run(t, text)
		addSecondFile(t)
		j, change := refusal(t, edited(text, pairs...), "may have counted that input")
		equal(t, change.RenamedFrom, old)
		_, err := j.RenameFrom(t.Context(), "unknown")
		contains(t, err, `no progress under the name "unknown"`)
		_, err = j.RenameFrom(t.Context(), old)
		must(t, errors.Join(err, j.Run(t.Context())))
		equal(t, query(t, j, "SELECT v, n FROM t, u"), "31 3")
		equal(t, sortedLines(t, "out.txt"), "1; 10; 20")
		refusal(t, text, "may have counted that input")
	}
}

func TestJobsShareTables(t *testing.T) {
	inFolder(t, "1.csv", firstFile, "2.csv", secondFile, "3.csv", "k,v,at\n")
	first, second := edited(twoTables, "*.csv", "1.csv"), edited(twoTables, "*.csv", "2.csv", "name: test", "name: second")
	run(t, first)
	j := run(t, second)
	equal(t, query(t, j, "SELECT v FROM t"), "31")
	refusal(t, edited(first, "1.csv", "*.csv"), `input that "second/rows" has counted`)
	refusal(t, edited(first, "1.csv", "3.csv", "name: test", "name: third", "sum: v", "max: v"), "has written to it")

	execute(t, "DROP TABLE t")
	for _, text := range []string{first, second} {
		j, _ := refusal(t, text, "dropped, emptied or renamed")
		_, err := j.Rebuild(t.Context())
		must(t, err)
	}
	run(t, first)
	equal(t, query(t, run(t, second), "SELECT v, n FROM t, u"), "31 3")
}
