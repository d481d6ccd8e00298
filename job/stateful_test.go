package job_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

// timedRows reads rows of a time, a key and a number.
const timedRows = `spouts:
  in:
    file: {path: in.csv, format: csv, header: false, fields: {at: time, k: "text?", n: "int?"}}
    time: {field: at, lateness: 1m}
bolts:
`

// at makes such rows of words like 09:00,a,1.
func at(rows string) (text string) {
	for row := range strings.FieldsSeq(rows) {
		text += "2026-01-01T" + strings.Replace(row, ",", ":00Z,", 1) + "\n"
	}
	return text
}

// brief returns a CSV file's rows, in order, with times as at takes them.
func brief(t *testing.T, path string) string {
	t.Helper()
	_, rows, _ := strings.Cut(content(t, path), "\n")
	return strings.Join(strings.Fields(strings.NewReplacer("2026-01-01T", "", ":00Z", "").Replace(rows)), " ")
}

func causes(t *testing.T, j *job.Job) (all string) {
	t.Helper()
	must(t, j.Letters(t.Context(), job.Selection{}, func(l job.Letter) { all += l.Component + " " + l.Origin + ": " + l.Cause + "|" + l.Obstacle + "\n" }))
	return all
}

func TestStatefulBolts(t *testing.T) {
	input := at("09:01,a,1 09:00,a,4 09:02,b, 09:03,a,4 09:11,b,7 09:12,a,2")
	for _, c := range [][2]string{
		{"window: {tumbling: 10m, by: k, sum: n, avg: {v: n}, first: {f: n}, last: {l: n}, distinct: {d: n}}",
			"09:00,09:10,a,9,3,4,4,2 09:00,09:10,b,,,,,0 09:10,09:20,a,2,2,2,2,1 09:10,09:20,b,7,7,7,7,1"},
		{"window: {sliding: 20m, every: 10m, min: n, max: {m: k}, approx_distinct: {d: n}, percentile: {p50: n, most: {field: n, at: 100}}}",
			"08:50,09:10,1,b,2,4,4 09:00,09:20,1,b,4,4,7 09:10,09:30,2,b,2,2,7"},
		{"window: {session: 2m, by: k, count: c, having: c > 1 || k == 'b'}", "09:02,09:02,b,1 09:00,09:03,a,3 09:11,09:11,b,1"},
		{"window: {records: 2, by: k, sum: n}", "09:00,09:01,a,5 09:02,09:11,b,7 09:03,09:12,a,6"},
		{"window: {calendar: day, zone: '-09:10', count: c}", "2025-12-31T09:10,09:10,4 09:10,2026-01-02T09:10,2"},
		{"window: {tumbling: 10m, by: k, sum: n, top: {n: 1, by: n, lowest: true}}", "09:00,09:10,a,9,1 09:10,09:20,a,2,1"},
		{"window: {tumbling: 1h, by: [k, at], count: c, top: {n: 1, by: at, per: k}}", "09:00,10:00,a,09:12,1,1 09:00,10:00,b,09:11,1,1"},
		{"window: {tumbling: 1m, count: c}\n  b: {input: a, window: {tumbling: 10m, count: busy, sum: c}}", "09:00,09:10,4,4 09:10,09:20,2,2"},
		{"dedupe: {by: k, within: 9m}", "09:00,a,4 09:02,b, 09:12,a,2"},
		{"dedupe: {by: k, within: 9m, keep: last}", "09:03,a,4 09:11,b,7 09:12,a,2"},
		{"dedupe: {by: k, keep: last}", "09:11,b,7 09:12,a,2"},
		{"aggregate: {by: k, avg: n, count: c, top: {n: 1, by: c}}", "a,4,2.75,1"},
		{"aggregate: {bucket: {field: at, every: 10m}, distinct: k}", "09:00,2 09:10,2"},
	} {
		for _, tuning := range []string{"", "\n    parallelism: 3"} {
			inFolder(t, "in.csv", input, "out.csv", "old\n")
			last, spout := "a", timedRows
			if strings.Contains(c[0], "  b:") {
				last = "b"
			}
			if tuning != "" {
				spout = strings.Replace(spout, "    time:", "    batch_size: 1\n    time:", 1)
			}
			run(t, atLeastOnce+spout+"  a:\n    input: in"+tuning+"\n    "+c[0]+"\n  out: {input: "+last+", file: out.csv}\n")
			if got := brief(t, "out.csv"); got != c[1] {
				t.Errorf("%s%s\ngot  %s\nwant %s", c[0], tuning, got, c[1])
			}
			if files, _ := os.ReadDir("."); len(files) != 2 {
				t.Errorf("a one-off job has left %v", files)
			}
		}
	}
}

func TestDedupeWithNoHorizonNeverForgets(t *testing.T) {
	for keep, want := range map[string]string{"first": "1700-01-01T09:00,a,1", "last": "09:01,a,3"} {
		inFolder(t, "in.csv", "1700-01-01T09:00:00Z,a,1\n"+at("09:00,a,2 09:01,a,3"))
		run(t, atLeastOnce+timedRows+"  a: {input: in, dedupe: {by: k, keep: "+keep+"}}\n  out: {input: a, file: out.csv}\n")
		equal(t, brief(t, "out.csv"), want)
	}
}

func TestAPercentileOfIntsIsWithinOnePercent(t *testing.T) {
	var rows []string
	for n := range 1200 {
		rows = append(rows, fmt.Sprintf("09:00,%d,%[1]d", n))
	}
	inFolder(t, "in.csv", at(strings.Join(rows, " ")))
	j := run(t, exactlyOnce+timedRows+"  a: {input: in, window: {tumbling: 1h, by: k, max: n, percentile: {p50: n}}}\n  out: {input: a, sql: t}\n")
	equal(t, query(t, j, `SELECT count(*), sum(100 * abs(p50 - n) > n) FROM t`), "1200 0")
}

func TestBoundsInAZoneWhoseOffsetHadSeconds(t *testing.T) {
	inFolder(t, "in.csv", "1971-06-01T12:00:00Z,a,1\n")
	j := run(t, exactlyOnce+timedRows+"  a: {input: in, window: {calendar: day, zone: Africa/Monrovia, count: c}}\n  out: {input: a, sql: t}\n")
	equal(t, query(t, j, `SELECT window_start FROM t`), "1971-06-01T00:44:30Z")
}

func TestOneOffJobOverStandardInput(t *testing.T) {
	inFolder(t, "stdin", `{"at":"2026-01-01T09:05:00Z","text":"b a, a,"}
{"at":"2026-01-01T09:00:00Z","text":"late"}
nonsense
`, "all.txt", "before\n")
	in, err := os.Open("stdin")
	must(t, err)
	stdin := os.Stdin
	os.Stdin = in
	defer func() { os.Stdin = stdin; _ = in.Close() }()
	j := run(t, atLeastOnce+`spouts:
  in: {file: "-"}
bolts:
  rows: {input: in, parse: {format: json, fields: {at: time, text: text}}, time: {field: at, lateness: 1m}}
  words: {input: rows, split: text}
  counts: {input: words, window: {tumbling: 1h, by: [word, at], count: n, first: {f: word}}}
  out: {input: counts, file: {path: out.csv, fields: [word, n]}}
  all: {input: rows, file: {path: all.txt, format: lines, fields: text}}
`)
	equal(t, brief(t, "out.csv"), `"a,",2 b,1`)
	equal(t, content(t, "all.txt"), "before\nb a, a,\n")
	contains(t, causes(t, j), "in stdin:2: it is late", "rows stdin:3: ")
}

func TestFileGetsClosedWindowsUntilTheFinalRun(t *testing.T) {
	inFolder(t, "in.csv", at("09:00,a,1 09:12,a,1 09:12,b,1"))
	text := exactlyOnce + timedRows + `  w: {input: in, window: {tumbling: 10m, by: k, count: c}}
  out: {input: w, file: {path: out.csv, fields: [window_start, k, c]}}
  save: {input: w, sql: t}
`
	j := run(t, text)
	equal(t, brief(t, "out.csv"), "09:00,a,1")
	equal(t, query(t, j, `SELECT window_start, k FROM t`), "2026-01-01T09:00:00Z a; 2026-01-01T09:10:00Z a; 2026-01-01T09:10:00Z b")
	contains(t, j.Info().Notes, `out.csv: 2 of "w"`, "--final")
	contains(t, run(t, text).Info().Notes, "--final")
	appendTo(t, "in.csv", at("09:13,b,1"))
	j = run(t, text, job.Final())
	equal(t, brief(t, "out.csv"), "09:00,a,1 09:10,a,1 09:10,b,2")
	equal(t, query(t, j, `SELECT k, c FROM t`), "a 1; a 1; b 2")
	equal(t, strings.Join(run(t, text).Info().Notes, ""), "")
}

func TestRunningTotalsOfWholeGroups(t *testing.T) {
	inFolder(t, "in.csv", "a,1\nb,5\na,2\n")
	text := atLeastOnce + `spouts:
  in: {file: {path: in.csv, format: csv, header: false, fields: {k: text, n: int}}}
bolts:
  a: {input: in, parallelism: 2, aggregate: {by: k, count: c, avg: {v: n}, first: {f: n}, last: {l: n}, distinct: {d: n}, unbounded: true}}
  save: {input: a, parallelism: 2, sql: {table: t, database: test.db}}
`
	run(t, text)
	appendTo(t, "in.csv", "a,2\na,0\n")
	equal(t, query(t, run(t, text), `SELECT k, c, v, f, l, d FROM t`), "a 4 1.25 1 0 3; b 1 5 5 5 1")
}

func TestLettersOfStatefulJobs(t *testing.T) {
	const most = "9223372036854775807"
	inFolder(t, "in.csv", at("09:00,a,"+most+" 09:01,a,1 09:02,,1 09:59,b,1.5 09:15,b,1 09:05,c,1"))
	text := exactlyOnce + timedRows + "  w: {input: in, window: {tumbling: 10m, by: k, sum: n}}\n  save: {input: w, sql: t}\n"
	j := run(t, text)
	equal(t, query(t, j, `SELECT k, n FROM t`), "b 1")
	contains(t, causes(t, j), `the sum of "n": it is 9223372036854775808`, `in.csv:3: field "k" is null`, "in.csv:6: it is late", "|it is late")

	// Of two mended records, one is in a window that is still open.
	inFolder(t, "in.csv", at("09:03,b,0 09:15,b,0 09:16,b,2"))
	text = exactlyOnce + timedRows + `  m: {input: in, map: {n: 6 % n}}
  w: {input: m, window: {tumbling: 10m, by: k, count: c}}
  save: {input: w, sql: t}
`
	run(t, text)
	j = run(t, strings.Replace(text, "6 % n", "n", 1))
	equal(t, query(t, j, `SELECT window_start, c FROM t`), "2026-01-01T09:10:00Z 2")
	contains(t, causes(t, j), "in.csv:1: its time, 2026-01-01T09:03:00Z, is behind the watermark")
}

func TestReplayedLetterFindsItsMatch(t *testing.T) {
	inFolder(t, "in.csv", at("09:00,a,1 09:00,b,2"), "right.csv", "2026-01-01 09:01:00,a,1\n")
	text := exactlyOnce + strings.Replace(timedRows, "bolts:", `  right:
    file: {path: right.csv, format: csv, header: false, fields: {at: time, key: text, note: int}}
    time: {field: at, lateness: 1m}
bolts:`, 1) + `  j: {join: {left: in, right: right, on: {k: key}, within: 5m}}
  save: {input: j, sql: {table: t, fields: [k, right_at]}}
  rest: {input: {from: j, stream: unmatched}, sql: u}
`
	equal(t, query(t, run(t, text), `SELECT k FROM u`), "a; b")
	j := run(t, strings.Replace(text, "path: right.csv,", "path: right.csv, timezone: UTC,", 1))
	equal(t, query(t, j, `SELECT * FROM t`)+"|"+query(t, j, `SELECT k FROM u`)+causes(t, j), "a 2026-01-01T09:01:00.000000Z|b")
}

func TestKeepDeletesOldWindows(t *testing.T) {
	test := func(t *testing.T, db string) {
		inFolder(t, "in.csv", at("09:00,a,1 09:10,b,1 09:20,c,1"))
		text := strings.Replace(exactlyOnce, "test.db", db, 1) + timedRows + "  w: {input: in, window: {tumbling: 10m, by: k, count: c}}\n  save: {input: w, sql: {table: t, keep: 20m}}\n"
		equal(t, query(t, run(t, text), `SELECT k FROM t`), "a; b; c")
		appendTo(t, "in.csv", at("09:40,d,1 10:01,e,1 10:11,f,1"))
		equal(t, query(t, run(t, text), `SELECT k FROM t`), "d; e; f")
	}
	t.Run("SQLite", func(t *testing.T) { test(t, "test.db") })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, postgresURL(t)) })
}

func TestChangesToStatefulBolts(t *testing.T) {
	inFolder(t, "in.csv", at("09:00,a,1 09:15,a,2"))
	text := exactlyOnce + timedRows + "  w: {input: in, window: {tumbling: 10m, by: k, max: {m: n}}}\n  save: {input: w, sql: {table: t, fields: m}}\n"
	run(t, text)
	renamed := strings.NewReplacer("  w:", "  v:", "input: w", "input: v").Replace(text)
	for changed, want := range map[string]string{
		strings.Replace(text, "10m", "1h", 1):      "1h",
		strings.Replace(text, "by: k", "by: n", 1): "by int n",
		strings.Replace(text, "max", "min", 1):     "min of",
		renamed:                                    `"state_name: w"`,
	} {
		j, err := load(t, changed)
		must(t, err)
		err = j.Run(t.Context())
		if change, ok := errors.AsType[*txn.ChangeError](err); !ok || !change.CanRebuild {
			t.Fatalf("got %v, want a change that a rebuild mends", err)
		} else {
			contains(t, change.Problem, want)
		}
	}
	appendTo(t, "in.csv", at("09:16,a,0"))
	renamed = strings.Replace(renamed, "{input: in,", "{input: in, state_name: w,", 1)
	equal(t, query(t, run(t, renamed), `SELECT m FROM t`), "1; 2")

	j, err := load(t, strings.Replace(renamed, "10m", "1h", 1))
	must(t, err)
	_, err = j.Rebuild(t.Context())
	must(t, err)
	must(t, j.Run(t.Context()))
	equal(t, query(t, j, `SELECT m FROM t`), "2")
}

func TestTimeHoldsOnlyForTheBoltsBelowIt(t *testing.T) {
	inFolder(t, "in.csv", at("09:30,a,1 09:00,a,3"))
	j := run(t, exactlyOnce+strings.Replace(timedRows, "    time: {field: at, lateness: 1m}\n", "", 1)+`  timed: {input: in, filter: n > 0, time: {field: at, lateness: 1m}}
  rows: {input: timed, sql: rows}
  means: {input: in, aggregate: {by: k, avg: n, unbounded: true}}
  save: {input: means, sql: t}
`)
	equal(t, query(t, j, `SELECT k, n FROM t`)+causes(t, j), "a 2")
}

func TestRefusalsOfStatefulBolts(t *testing.T) {
	inFolder(t)
	timed, count := exactlyOnce+timedRows+"  a: ", "{input: in, window: {tumbling: 1m, count: c}}"
	change := func(from, to string) string { return strings.Replace(timed+count, from, to, 1) }
	for text, want := range map[string]string{
		change("    time: {field: at, lateness: 1m}\n", ""): `:8: bolt "a": the records of "in" have no time; add "time: {field: at, lateness: 1m}" to "in"`,
		change("field: at", "field: att"):                   `:7: spout "in": it has no field "att"; did you mean "at"?`,
		timed + "{input: in, dedupe: {by: k, within: 1m, keep: last}}\n  b: {input: a, window: {tumbling: 1m, count: c}}": `"a" does not pass time on`,
		change("field: at", "field: k"):                                                                                     "give it the type time",
		change("at: time", `at: "time?"`):                                                                                   "may be null",
		change("{input: in,", "{input: {from: in, by: k},"):                                                                 "remove the grouping",
		change("input: in, ", ""):                                                                                           `:9: "a" needs "input"`,
		change("state: test.db", "state: {topic: t}\nkafka: localhost"):                                                     "Kafka cannot hold keyed state",
		change("tumbling", "tumblng"):                                                                                       `did you mean "tumbling"?`,
		change("tumbling", "sliding"):                                                                                       `needs "every"`,
		change("tumbling: 1m", "sliding: 1m, every: 2m"):                                                                    "swap the two",
		change("tumbling: 1m", "tumbling: 0s"):                                                                              "whole seconds",
		change("tumbling: 1m", "tumbling: 1m, zone: UTC"):                                                                   "is for calendar",
		change("tumbling: 1m", "records: 5, by: k"):                                                                         "without bound",
		change("tumbling: 1m", "session: 1m, by: k, top: {n: 1, by: c}"):                                                    "all keys share",
		change("count: c", "by: k, count: hits, top: {n: 1, by: hist}"):                                                     `did you mean "hits"?`,
		change("count: c", "count: c, having: c + 1"):                                                                       "true or false",
		change("count: c", "avg: k"):                                                                                        "int or decimal",
		change("count: c", "percentile: {slow: n}"):                                                                         "which percentile",
		timed + "{input: in, dedupe: {by: k}}":                                                                              "without bound",
		timed + "{input: in, aggregate: {by: k, avg: n}}":                                                                   `"unbounded: true"`,
		timed + "{input: in, sql: {table: t, keep: 1d}}":                                                                    "table of windows",
		timed + "{input: in, filter: n > 0, state_name: b}":                                                                 "keeps state",
		timed + "{input: in, filter: n > 0, time: {field: at, lateness: 1s}}":                                               "already",
		timed + "{input: in, split: k, time: {field: at, lateness: 1s}}":                                                    "move it up",
		timed + "{join: {left: in, right: in, on: {k: n}, within: 1m}}":                                                     "give them one type",
		timed + "{join: {left: in, right: inn, on: k, within: 1m}}":                                                         `did you mean "in"?`,
		timed + "{join: {left: in, right: in, on: k}}":                                                                      `needs "within"`,
		timed + count + "\n  b: {input: a, shell: {command: cat}}":                                                          "takes back",
		timed + "{input: in, aggregate: {count: c}}\n  b: {input: a, window: {tumbling: 1m, sum: c}}":                       "parts of an aggregate",
		strings.Replace(timed, "format:", "follow: true, format:", 1) + "{input: in, aggregate: {count: c, having: c > 1}}": "never ends",
	} {
		_, err := load(t, text)
		if mistakes, _ := errors.AsType[job.Mistakes](err); len(mistakes) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot  %v\nwant one mistake, with %s", text, err, want)
		}
	}
}
