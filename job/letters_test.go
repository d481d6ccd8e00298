package job_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/job"
)

func openLetters(t *testing.T, j *job.Job) (letters []job.Letter) {
	t.Helper()
	must(t, j.Letters(t.Context(), job.Selection{}, func(l job.Letter) { letters = append(letters, l) }))
	slices.SortFunc(letters, func(a, b job.Letter) int { return strings.Compare(a.Origin+a.Component, b.Origin+b.Component) })
	return letters
}

// refused lists who refused each open letter, and where its record is from.
func refused(t *testing.T, j *job.Job) string {
	t.Helper()
	var all []string
	for _, l := range openLetters(t, j) {
		all = append(all, l.Component+" "+l.Origin)
	}
	return strings.Join(all, "; ")
}

func replay(t *testing.T, j *job.Job, s job.Selection) string {
	t.Helper()
	outcome, err := j.Replay(t.Context(), s)
	must(t, err)
	return fmt.Sprintf("%d tried, %d failed", outcome.Tried, outcome.Failed)
}

const twoBranches = `
variables: {plus: 0}
spouts:
  in: {file: {path: in.csv, format: csv, fields: {k: text, v: int, d: int}}}
bolts:
  sums: {input: in, aggregate: {by: k, sum: v}}
  totals: {input: sums, sql: totals}
  ratio: {input: in, map: {r: "int(v / (d + int(vars.plus)))"}}
  ratios: {input: ratio, sql: {table: ratios, fields: [r]}}
`

const twoBranchesInput = "k,v,d\na,10,1\na,5,0\n"

func TestALetterEntersOnlyWhereItWasRefused(t *testing.T) {
	for _, place := range []string{"", "dead_letters: dead.jsonl\n"} {
		t.Run(place, func(t *testing.T) {
			inFolder(t, "in.csv", twoBranchesInput)
			text := exactlyOnce + place + twoBranches
			j := run(t, text)
			equal(t, refused(t, j), "ratio in.csv:3")
			id := openLetters(t, j)[0].ID

			equal(t, replay(t, j, job.Selection{}), "1 tried, 1 failed")
			equal(t, replay(t, j, job.Selection{Component: "sums"}), "0 tried, 0 failed")
			j = run(t, strings.Replace(text, `"int(v`, `"int(k) + int(v`, 1))
			if letters := openLetters(t, j); len(letters) != 1 || letters[0].ID != id || !strings.Contains(letters[0].Cause, `"a"`) {
				t.Fatalf("the letter %s has become %+v", id, letters)
			}

			must(t, os.Remove("in.csv")) // the letter has all that it needs
			j, err := load(t, strings.NewReplacer("ratio:", "renamed:", "input: ratio", "input: renamed").Replace(text), job.Set("plus", "1"))
			must(t, err)
			equal(t, replay(t, j, job.Selection{IDs: []string{id}}), "1 tried, 0 failed")
			equal(t, replay(t, j, job.Selection{}), "0 tried, 0 failed")
			equal(t, query(t, j, "SELECT * FROM totals")+" | "+query(t, j, "SELECT * FROM ratios")+" | "+refused(t, j), "a 15 | 10; 5 | ")
		})
	}
}

func TestFollowingALettersAdviceGivesWholeTotals(t *testing.T) {
	const sums = `
  sums: {input: last, aggregate: {by: k, sum: v}}
  save: {input: sums, sql: totals}
`
	for name, c := range map[string]struct{ input, spout, bolts, from, to, want string }{
		"date_order": {
			"k,v,at\na,1,2026-01-19\na,2,05.01.2026\n", "format: csv, fields: {k: text, v: int, at: time}", `{filter: "v > 0"`,
			"format:", "date_order: dmy, format:", "a 3",
		},
		"a type": {
			"k,v,n\na,1,1\na,2,\n", "format: csv, fields: {k: text, v: int, n: int}", `{filter: "v > 0"`,
			"n: int", `n: "int?"`, "a 3",
		},
		"encoding": {
			"v,k\n1,a\n2,caf\xe9\n", "format: csv, fields: {k: text, v: int}", `{filter: "v > 0"`,
			"format:", "encoding: windows-1252, format:", "a 1; café 2",
		},
		"max_record_size": {
			`{"k":"a","v":1}` + "\n" + `{"k":"a","more":"` + strings.Repeat("x", 3000) + `","v":2}` + "\n", "max_record_size: 2000, format: json, fields: {k: text, v: int}", `{filter: "v > 0"`,
			"2000", "4000", "a 3",
		},
		"delimiter": {
			"a;1\na;2\n", "format: lines", `{parse: {format: csv, fields: {k: text, v: int}}`,
			"format: csv", `format: csv, delimiter: ";"`, "a 3",
		},
		"a default in a bolt further up": {
			"k,v\na,1\n,2\n", `format: csv, fields: {k: "text?", v: int}`, `{map: {v: "v"}`,
			`{v: "v"}`, `{k: 'k ?? "none"'}`, "a 1; none 2",
		},
		"a filter that drops it": {
			"k,v\na,1\n,2\n", `format: csv, fields: {k: "text?", v: int}`, `{filter: "v > 0"`,
			"v > 0", "k != null", "a 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, "in", c.input)
			text := exactlyOnce + "spouts:\n  in: {file: {path: in, " + c.spout + "}}\nbolts:\n  last: " + c.bolts + ", input: in}" + sums
			if j := run(t, text); refused(t, j) == "" {
				t.Fatal("there is no letter")
			}
			for range 2 {
				j := run(t, strings.Replace(text, c.from, c.to, 1))
				equal(t, query(t, j, "SELECT * FROM totals")+fmt.Sprint(openLetters(t, j)), c.want+"[]")
			}
		})
	}
}

func TestOnlyTheRefusedPieceOfARecordIsReplayed(t *testing.T) {
	inFolder(t, "in", "1 x 2 x\n")
	text := exactlyOnce + `
spouts: {in: {file: in}}
bolts:
  words: {input: in, split: line}
  numbers: {input: words, map: {n: int(word)}}
  save: {input: numbers, sql: {table: numbers, fields: [n]}}
`
	equal(t, refused(t, run(t, text)), "numbers in:1; numbers in:1")
	j := run(t, strings.Replace(text, "int(word)", `'int(replace(word, "x", "7"))'`, 1))
	equal(t, query(t, j, "SELECT * FROM numbers")+refused(t, j), "1; 2; 7; 7")
	contains(t, j.Info().Notes, "2 of 2 went through")
}

func TestALetterSaysWhyItCannotBeReplayed(t *testing.T) {
	const text = exactlyOnce + `
spouts: {in: {file: {path: in.csv, format: csv, fields: {k: text, v: int}}}}
bolts:
  one: {input: in, filter: 10 / v > 0}
  two: {input: one, filter: v > 0}
  save: {input: two, sql: {table: t, fields: [k, v]}}
`
	inFolder(t, "in.csv", "k,v,w\na,0,1\n")
	run(t, text)
	for want, edit := range map[string]*strings.Replacer{
		`no longer has "one"`: strings.NewReplacer("one", "first", "two", "second"),
		`no field "w"`:        strings.NewReplacer("v: int", "v: int, w: int"),
	} {
		j := run(t, edit.Replace(text))
		contains(t, openLetters(t, j)[0].Obstacle, want)
		equal(t, replay(t, j, job.Selection{}), "0 tried, 0 failed")
	}
}

// A run that fails after its files are written leaves what kill -9 would: a batch
// that is open, and in those files.
func TestARunThatEndsInACommitCountsNoLetterTwice(t *testing.T) {
	for i := range 4 {
		// With plus 1 the open batch is of letters. With 0 it is of input, and makes a letter.
		place, plus := []string{"", "dead_letters: dead.jsonl\n"}[i%2], fmt.Sprint(i/2)
		inFolder(t, "in.csv", twoBranchesInput)
		text := exactlyOnce + "retry: 1\n" + place + twoBranches + "  copy: {input: ratio, file: {path: copy.csv, fields: [r]}}\n"
		run(t, text)
		db, err := sqlite.Open(t.Context(), "test.db")
		must(t, err)
		defer db.Close()
		// A deferred constraint fails only the COMMIT itself.
		_, err = db.SQL().Exec(`CREATE TABLE parent (id INTEGER PRIMARY KEY); CREATE TABLE child (id REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
			CREATE TRIGGER die AFTER UPDATE OF txid ON gale_lanes BEGIN INSERT INTO child VALUES (1); END`)
		must(t, err)
		must(t, os.WriteFile("in.csv", []byte(twoBranchesInput+"a,2,0\n"), 0o600))
		j, err := load(t, text, job.Set("plus", plus))
		must(t, err)
		contains(t, j.Run(t.Context()), "FOREIGN KEY")
		equal(t, refused(t, j), "ratio in.csv:3")

		_, err = db.SQL().Exec("DROP TRIGGER die")
		must(t, err)
		j = run(t, text, job.Set("plus", "1"))
		equal(t, sortedLines(t, "copy.csv")+" | "+query(t, j, "SELECT * FROM ratios")+" | "+query(t, j, "SELECT * FROM totals")+refused(t, j), "10; 2; 5; r | 10; 2; 5 | a 17")
	}
}

func TestResetAndDropClearLetters(t *testing.T) {
	for _, place := range []string{"", "dead_letters: dead.jsonl\n"} {
		inFolder(t, "in.csv", "k,v,d\na,5,0\na,x,1\n")
		j := run(t, exactlyOnce+place+twoBranches)
		if n, err := j.DropLetters(t.Context(), job.Selection{Cause: "BY ZERO"}); n != 1 || err != nil {
			t.Fatalf("dropped %d: %v", n, err)
		}
		equal(t, refused(t, j), "in/parse in.csv:3")
		must(t, j.Reset(t.Context()))
		equal(t, refused(t, j), "")
	}
}

func TestLettersOfAnAtLeastOnceJob(t *testing.T) {
	const text = atLeastOnce + `
spouts: {in: {file: {path: in, positions: positions}}}
bolts:
  copy: {input: in, file: {path: copy, format: lines}}
  numbers: {input: in, map: {n: int(line)}}
  save: {input: numbers, file: {path: numbers, format: lines, fields: [n]}}
`
	mended := strings.NewReplacer("int(line)", `'int(replace(line, "x", "7"))'`, "path: in,", "path: in, encoding: windows-1252,")

	t.Run("that goes on", func(t *testing.T) {
		inFolder(t, "in", "1\nx\n\xe9\n")
		j := run(t, text)
		equal(t, refused(t, j), "numbers in:2; in in:3")
		ids := []string{openLetters(t, j)[0].ID, openLetters(t, j)[1].ID}
		equal(t, replay(t, j, job.Selection{IDs: ids}), "2 tried, 2 failed")
		j = run(t, mended.Replace(text))
		equal(t, sortedLines(t, "numbers")+" | "+sortedLines(t, "copy")+" | "+refused(t, j), "1; 7 | 1; x; é | numbers in:3")
		equal(t, openLetters(t, j)[0].ID, ids[1])
	})

	t.Run("that reads everything again", func(t *testing.T) {
		inFolder(t, "in", "1\nx\n")
		text := strings.Replace(text, "positions: positions", "format: lines", 1)
		run(t, text)
		equal(t, refused(t, run(t, text)), "numbers in:2")
		must(t, os.Remove("numbers"))
		j := run(t, mended.Replace(text))
		equal(t, sortedLines(t, "numbers")+" | "+content(t, "test.dead.jsonl")+refused(t, j), "1; 7 | ")
	})

	t.Run("are no more readable than the input", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("it has no such modes")
		}
		inFolder(t, "in", "x\n")
		for range 2 {
			run(t, strings.Replace(text, "positions: positions", "format: lines", 1))
			info, err := os.Stat("test.dead.jsonl")
			must(t, err)
			equal(t, info.Mode().String(), "-rw-------")
			must(t, os.Chmod("test.dead.jsonl", 0o644))
		}
	})
}

func TestLettersOfAJobThatAddsToTotalsStayInItsFile(t *testing.T) {
	inFolder(t, "in.csv", twoBranchesInput)
	text := atLeastOnce + strings.NewReplacer("sql: totals", "sql: {table: totals, database: test.db}", "table: ratios", "table: ratios, database: test.db").Replace(twoBranches)
	run(t, text)
	contains(t, content(t, "test.dead.jsonl"), `"component":"ratio"`, "in.csv:3")
	j := run(t, text, job.Set("plus", "1"))
	equal(t, query(t, j, "SELECT * FROM totals")+" | "+query(t, j, "SELECT * FROM ratios")+refused(t, j), "a 15 | 10; 5")
	equal(t, content(t, "test.dead.jsonl"), "")
}

func TestAPoisonRecordIsReplayedAtItsSink(t *testing.T) {
	inFolder(t, "in.csv", "k,v,d\na,9223372036854775807,1\nb,1,1\na,2,1\n")
	j := run(t, exactlyOnce+twoBranches)
	equal(t, refused(t, j), "totals in.csv:4")
	db, err := sqlite.Open(t.Context(), "test.db")
	must(t, err)
	defer db.Close()
	equal(t, replay(t, j, job.Selection{}), "1 tried, 1 failed")
	_, err = db.SQL().Exec("UPDATE totals SET v = 5 WHERE k = 'a'")
	must(t, err)
	equal(t, replay(t, j, job.Selection{}), "1 tried, 0 failed")
	equal(t, rowsOf(t, db, "SELECT * FROM totals")+" | "+rowsOf(t, db, "SELECT count(*) FROM ratios"), "a 7; b 1 | 3")
}

func TestAReplayedRecordDoesNotReplaceALaterRow(t *testing.T) {
	const rest = `
spouts: {in: {file: {path: in.csv, format: csv, fields: {k: text, v: int, note: text}SPOUT}}}
bolts: {save: {input: in, sql: {table: t, database: test.db, key: k, fields: [k, v]}}}
`
	for _, text := range []string{exactlyOnce + strings.Replace(rest, "SPOUT}", "}, batch_size: 1", 1), atLeastOnce + strings.Replace(rest, "SPOUT", ", positions: positions", 1)} {
		inFolder(t, "in.csv", "k,v,note\na,1,\na,2,x\nb,3,\nb,4,\n")
		run(t, text)
		j := run(t, strings.Replace(text, "note: text", `note: "text?"`, 1))
		db, err := sqlite.Open(t.Context(), "test.db")
		must(t, err)
		defer db.Close()
		equal(t, rowsOf(t, db, "SELECT * FROM t")+" | "+refused(t, j), "a 2; b 4 | save in.csv:2")
		equal(t, replay(t, j, job.Selection{AsLatest: true}), "1 tried, 0 failed")
		equal(t, rowsOf(t, db, "SELECT * FROM t"), "a 1; b 4")
	}
}

func TestLettersFollowARenameAndARebuild(t *testing.T) {
	for _, place := range []string{"", "dead_letters: dead.jsonl\n"} {
		inFolder(t, "in.csv", "k,v,d\na,10,1\na,5,0\na,1,\n")
		text := exactlyOnce + place + twoBranches
		run(t, text)
		text = strings.Replace(text, "name: test", "name: renamed", 1)
		j, err := load(t, text)
		must(t, err)
		_, err = j.RenameFrom(t.Context(), "test")
		must(t, err)
		equal(t, refused(t, j), "ratio in.csv:3; in/parse in.csv:4")

		text = strings.NewReplacer("d: int", `d: "int?"`, "(d +", "((d ?? 0) + 1 +").Replace(text)
		j, err = load(t, text)
		must(t, err)
		_, err = j.Rebuild(t.Context(), "ratios")
		must(t, err)
		j = run(t, text)
		equal(t, query(t, j, "SELECT * FROM totals")+" | "+query(t, j, "SELECT * FROM ratios")+refused(t, j), "a 16 | 1; 5; 5")
	}
}

func TestALetterGoesOnThroughASubprocess(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	inFolder(t, "in", "k,x\n")
	const text = atLeastOnce + `
spouts: {in: {file: {path: in, positions: positions}}}
bolts:
  cells: {input: in, parse: {format: csv, fields: {word: text, n: text}}}
  numbers: {input: cells, map: {n: int(n)}}
  child: {input: numbers, shell: {command: ["${self}"], env: {JOB_TEST_CHILD: bolt}, fields: {word: text, n: int}, streams: {long: [word]}}}
  out: {input: child, file: out}
`
	run(t, text, job.Set("self", self))
	j := run(t, strings.Replace(text, "int(n)", "len(n)", 1), job.Set("self", self))
	equal(t, sortedLines(t, "out")+refused(t, j), `{"word":"k","n":3}`)
}

func TestLettersInKafka(t *testing.T) {
	for _, head := range []string{
		atLeastOnce + "dead_letters: {topic: '${dead}'}\n",
		exactlyOnce + "dead_letters: {topic: '${dead}'}\n",
		"name: test\nguarantee: exactly-once\nstate: {topic: state}\ndead_letters: {topic: '${dead}'}\n",
	} {
		c, options := kafkaInput(t)
		options = append(options, job.Set("dead", c.Topic(2)))
		out, results := "file: {path: out, format: lines}", func() string { return sortedLines(t, "out") }
		if strings.Contains(head, "topic: state") {
			topic := c.Topic(1)
			out, results = "kafka: {value: k, topic: "+topic+"}", func() string {
				var values []string
				for _, r := range c.Records(topic) {
					values = append(values, string(r.Value))
				}
				return strings.Join(values, "; ")
			}
		}
		text := head + fromKafka + "  out: {input: parsed, " + out + "}"
		j := run(t, text, options...)
		equal(t, replay(t, j, job.Selection{}), "1 tried, 1 failed")
		contains(t, refused(t, j), "parsed ", "/0@1")
		j = run(t, strings.Replace(text, "format: json,", `format: regex, pattern: '(?P<k>\w+)',`, 1), options...)
		equal(t, replay(t, j, job.Selection{})+": "+results()+refused(t, j), "0 tried, 0 failed: a; a; oops")
	}
}
