package job_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const counting = `spouts: {in: {file: in.txt}}
bolts:
  counts: {input: in, aggregate: {by: line, count: n}}
  save: {input: counts, sql: {table: t, database: test.db}}
`

func TestAtLeastOnceTotalsAreAddedOnce(t *testing.T) {
	inFolder(t, "in.txt", "a\na\n")
	text := atLeastOnce + counting + "  copy: {input: in, parallelism: 2, file: copy.txt}\n"
	run(t, text)
	run(t, text)
	must(t, os.WriteFile("in.txt", []byte("a\na\na\n"), 0o600))
	equal(t, query(t, run(t, text), "SELECT * FROM t"), "a 3")
	equal(t, fmt.Sprint(strings.Count(content(t, "copy.txt"), "\n")), "3")
}

func TestTotalsThatWouldBeWrongAreRefused(t *testing.T) {
	inFolder(t)
	parts := exactlyOnce + "spouts: {in: {file: in.txt}}\nbolts:\n  a: {input: in, aggregate: {by: line, count: n, partial: true}}\n"
	for text, want := range map[string]string{
		atLeastOnce + strings.Replace(counting, "in.txt", `"-"`, 1):                                                                          `the bolt "save" adds to stored totals`,
		atLeastOnce + strings.Replace(counting, "file: in.txt", "shell: {command: x, fields: line}", 1):                                      "cannot repeat a batch",
		atLeastOnce + counting + "  f: {input: counts, file: f}\n  r: {input: counts, redis: {url: 'redis://localhost', key: line, add: n}}": "would add them again",
		parts + "  b: {input: a, aggregate: {by: line, count: distinct}}":                                                                    "parts of an aggregate's totals",
		parts + "  b: {input: a, aggregate: {by: line, max: n}}":                                                                             "parts of an aggregate's totals",
	} {
		_, err := load(t, text)
		contains(t, err, want)
	}
	_, err := load(t, parts+"  b: {input: a, aggregate: {by: line, sum: n}}")
	must(t, err)
	if _, err = load(t, strings.Replace(parts, ", partial: true", "", 1)+"  b: {input: a, aggregate: {count: c}}"); err == nil || strings.Contains(err.Error(), "partial") {
		t.Errorf("want a refusal that does not advise partial, got %v", err)
	}
}

func TestDaysAreTheJobsDays(t *testing.T) {
	for zone, want := range map[string]string{
		"":            "2026-03-31T00:00:00+09:00 2026-03 1; 2026-04-01T00:00:00+09:00 2026-04 2",
		", zone: UTC": "2026-03-31T00:00:00Z 2026-03 1; 2026-03-31T00:00:00Z 2026-04 1; 2026-04-01T00:00:00Z 2026-04 1",
	} {
		inFolder(t, "in.txt", "at,x\n2026-03-31 23:59,1\n2026-04-01 00:00,1\n2026-04-01 12:00,1\n")
		j := run(t, exactlyOnce+`spouts: {in: {file: {path: in.txt, format: csv, fields: {at: time}, timezone: Asia/Tokyo}}}
bolts:
  months: {input: in, map: {then: at, month: 'format(then, "2006-01")'}}
  days: {input: months, aggregate: {bucket: {field: then, every: 1d, into: day`+zone+`}, by: month, count: n}}
  save: {input: days, sql: t}
`)
		equal(t, query(t, j, "SELECT * FROM t"), want)
	}
}

func TestLatestRowNeedsAnOrder(t *testing.T) {
	_, options := kafkaInput(t)
	sink := "  save: {input: parsed, sql: {table: t, database: test.db, key: k}}\n"
	keyed := strings.Replace(fromKafka, "read_to_end: true", "read_to_end: true, fields: [value, offset, partition]", 1)
	keyed = strings.Replace(keyed, "format: json", "field: value, format: json", 1)
	j, err := load(t, exactlyOnce+keyed+sink, options...)
	must(t, err)
	contains(t, j.Run(t.Context()), "no order between them", `"latest"`)
	run(t, exactlyOnce+keyed+strings.Replace(sink, "key: k", "key: k, latest: offset", 1), options...)

	inFolder(t)
	_, err = load(t, atLeastOnce+"spouts: {a: {file: a}, b: {file: b}}\nbolts:\n  m: {input: [a, b], map: {k: 1}}\n"+strings.Replace(sink, "parsed", "m", 1))
	contains(t, err, `the spouts "a" and "b" have no order`)
}

func TestRedisSetNeedsAnOrderBelowASubprocess(t *testing.T) {
	inFolder(t)
	for middle, refused := range map[string]bool{
		"input: in, shell: {command: [cat], fields: [k, v]}":                                false,
		"input: in, parallelism: 2, map: {v: v}":                                            false,
		"input: {from: in, by: k}, parallelism: 2, shell: {command: [cat], fields: [k, v]}": false,
		"input: {from: in, by: v}, parallelism: 2, shell: {command: [cat], fields: [k, v]}": true,
		"input: in, parallelism: 2, shell: {command: [cat], fields: [k, v]}":                true,
	} {
		_, err := load(t, atLeastOnce+`spouts: {in: {file: {path: in.csv, format: csv, fields: [k, v]}}}
bolts:
  middle: {`+middle+`}
  save: {input: middle, redis: {url: "redis://localhost", key: '"latest"', field: k, set: v}}
`)
		if refused {
			contains(t, err, `overtake each other in "middle"`)
		} else {
			must(t, err)
		}
	}
}

func TestTotalsOfOneRunNeedAnEmptyTable(t *testing.T) {
	inFolder(t, "in.txt", "january\n")
	text := atLeastOnce + counting + "  report: {input: counts, file: report.txt}\n"
	run(t, text)
	must(t, os.WriteFile("in.txt", []byte("february\n"), 0o600))
	j, err := load(t, text)
	must(t, err)
	contains(t, j.Run(t.Context()), `the table "t" has rows`)
}
