package job_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/job"
)

var update = flag.Bool("update", false, "write schema.json")

const copying = "spouts:\n  in: {file: in.txt}\nbolts:\n  out: {input: in, file: out.txt}\n"

func TestAllMistakesAtOnce(t *testing.T) {
	inFolder(t)
	_, err := load(t, exactlyOnce+`spouts:
  lines: {file: in.txt, paralelism: 2}
bolts:
  words: {input: lines, split: {field: lien}}
  counts: {input: words, aggregate: {by: wrod, count: n}}
  save: {input: count, sql: t}
  other: {input: lines, fitler: x}
  more: {input: {from: lines, grouping: shufle}, file: "${nowhere}"}
`, job.Set("typo", "1"))
	if mistakes, _ := errors.AsType[job.Mistakes](err); len(mistakes) != 8 {
		t.Errorf("want 8 mistakes, got:\n%v", err)
	}
	contains(t, err, `job.yaml: the variable "typo"`, `job.yaml:5: unknown setting "paralelism" in "lines"; did you mean "parallelism"?`,
		`:7: bolt "words": its input has no field "lien"; did you mean "line"?`, `:8: bolt "counts": its input has no field "wrod"; did you mean "word"?`,
		`:9: bolt "save": the input "count" is no spout or bolt; did you mean "counts"?`, `"filter"?`, `"shuffle"?`, `:11: the variable "nowhere" has no value`)
}

func TestRefusals(t *testing.T) {
	inFolder(t)
	bolts := "spouts:\n  in: {file: in.txt}\nbolts:\n"
	for text, want := range map[string]string{
		"": ":1: the file is empty",
		atLeastOnce + "spouts:\n\tin: {file: a}\n":                                                 ":4: the line is indented with a tab",
		atLeastOnce + "spouts:\n  in: {file: ${a}}\n":                                              ":4: inside { } or [ ] a variable needs quotes",
		atLeastOnce + "# caf\xe9\n":                                                                ":3: the line is not UTF-8",
		atLeastOnce + "name: b\n" + copying:                                                        `:3: "name" is given twice`,
		atLeastOnce + "version: 2\n" + copying:                                                     ":3: version",
		"name: a\nguarantee: exactly-once\n" + copying:                                             `needs "state"`,
		exactlyOnce + strings.Replace(copying, "in.txt", `"-"`, 1):                                 "standard input cannot be read again",
		exactlyOnce + strings.Replace(copying, "out.txt", `"-"`, 1):                                "cannot take back",
		exactlyOnce + "kafka: localhost\ncluster: {}\n" + copying:                                  "cannot share a SQLite file",
		atLeastOnce + "retry: 0\n" + copying:                                                       ":3: attempts counts the first try",
		atLeastOnce + "timeout: 1s\n" + copying:                                                    `did you mean "message_timeout" or "drain_timeout"?`,
		exactlyOnce + bolts + "  a: {input: in, sql: {table: t, database: b.db}}":                  "no transaction spans",
		exactlyOnce + bolts + "  a: {input: in, kafka: t}":                                         "needs a Kafka cluster",
		exactlyOnce + bolts + "  a: {input: in, aggregate: {count: n}}\n  b: {input: a, file: b}":  "in parts",
		atLeastOnce + bolts + "  a: {input: b, filter: true}\n  b: {input: a, filter: true}":       "cycle",
		atLeastOnce + bolts + "  a: {input: in, aggregate: {sum: line}}":                           "type int or decimal",
		atLeastOnce + bolts + "  a: {input: in, filter: 'line == \"${x}\"'}":                       "vars.name",
		atLeastOnce + bolts + "  a: {input: in, shell: {command: python3 x.py}}":                   "write a list",
		exactlyOnce + "spouts: {a: {file: a}, b: {file: b}}\nbolts:\n  c: {input: [a, b], sql: t}": `:6: bolt "c": it takes the batches of several spouts`,
	} {
		_, err := load(t, text)
		contains(t, err, want)
	}
}

func TestJobFilesAsEditorsSaveThem(t *testing.T) {
	inFolder(t)
	text := atLeastOnce + "\t\n" + copying
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.Replace(text, "test", "te\u0301st", 1), wide, "---\n" + text + "---\n", strings.ReplaceAll(text, ": ", ":\t")} {
		j, err := load(t, saved)
		must(t, err)
		equal(t, fmt.Sprint(j.Info().Results), "[file out.txt]")
	}
}

func TestVariablesAreValues(t *testing.T) {
	const odd = `a"; DROP TABLE x; -- ${b}: [1, {`
	inFolder(t, "in.txt", "x\n")
	t.Setenv("GALE_TASKS", "2")
	j := run(t, exactlyOnce+`variables: {tasks: 1, odd: }
spouts: {in: {file: in.txt}}
bolts:
  tag: {input: in, map: {tag: vars.odd}, parallelism: "${tasks}"}
  save: {input: tag, sql: "${odd}"}
`, job.Set("odd", odd))
	equal(t, query(t, j, `SELECT * FROM "`+strings.ReplaceAll(odd, `"`, `""`)+`"`), "x "+odd)
	tag, _ := j.Plan().Component("tag")
	equal(t, fmt.Sprint(len(tag.Tasks)), "2")
}

func TestRelativePaths(t *testing.T) {
	inFolder(t)
	must(t, os.Mkdir("jobs", 0o700))
	path := filepath.Join("jobs", "a.yaml")
	must(t, os.WriteFile(path, []byte(atLeastOnce+"variables: {out: .}\n"+strings.Replace(copying, "out.txt", `"${out}/x"`, 1)), 0o600))
	for want, options := range map[string][]job.Option{filepath.Join("jobs", "x"): nil, "here/x": {job.Set("out", "here")}} {
		j, err := job.Load(path, options...)
		must(t, err)
		equal(t, j.Info().Results[0], "file "+want)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	inFolder(t, "in.txt", "x\n")
	for _, state := range []string{
		"postgres://u:${p}@/db?host=/no/such/folder", "host=/no/such/folder password=hunter2", "mysql://u:hunter2@h/db", "postgres:/u:hunter2@h", "u:hunter2@h/db",
		"postgres://u:hunter2%zz@/db?host=/no/such/folder", "a.db\nmessage_timeout: ${p}", "a.db\nkafka: {brokers: h, password:hunter2}",
	} {
		j, err := load(t, "name: a\nguarantee: exactly-once\nvariables: {p: 'hunter2/@ #'}\nstate: "+state+"\n"+copying)
		shown := ""
		if err == nil {
			shown, err = j.Info().State+j.Info().DeadLetters, j.Run(t.Context())
		}
		if err == nil || strings.Contains(shown+err.Error(), "hunter2") {
			t.Errorf("%s gave %q and %v", state, shown, err)
		}
	}
}

func TestOnlyARunCreatesFiles(t *testing.T) {
	inFolder(t)
	j, err := load(t, exactlyOnce+copying)
	must(t, err)
	if lanes, err := j.Lanes(t.Context()); len(lanes) > 0 || err != nil {
		t.Errorf("got %v and %v", lanes, err)
	}
	must(t, j.Reset(t.Context()))
	files, _ := filepath.Glob("*")
	equal(t, fmt.Sprint(files), "[]")
}

func TestUnreachableStateIsNotTakenForNone(t *testing.T) {
	inFolder(t)
	_, fake := kafkatest.Fake(t)
	for head, want := range map[string]string{
		"state: postgres:///db?host=./no-such-folder\n":                                             "no-such-folder",
		"state: {topic: t}\nkafka: {ca_file: lost.pem, brokers: '" + fake.ListenAddrs()[0] + "'}\n": "lost.pem",
	} {
		j, err := load(t, "name: a\nguarantee: exactly-once\n"+strings.Replace(head, "./", filepath.ToSlash(t.TempDir())+"/", 1)+copying)
		must(t, err)
		_, err = j.Lanes(t.Context())
		contains(t, err, want)
	}
}

func TestSchemaIsCurrent(t *testing.T) {
	if *update {
		must(t, os.WriteFile("schema.json", new(job.Registry).Schema(), 0o600))
	}
	if strings.ReplaceAll(content(t, "schema.json"), "\r", "") != string(new(job.Registry).Schema()) {
		t.Error("schema.json is out of date; run go test ./job -run TestSchemaIsCurrent -update")
	}
}

// The manual's jobs are loaded, and those that are followed by their input and output are run.
func TestManual(t *testing.T) {
	manual := strings.ReplaceAll(content(t, "../docs/jobs.md")+content(t, "../docs/values.md")+content(t, "../docs/state.md")+content(t, "../docs/effects.md"), "\r", "")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```(?:\n\n```text in.txt\n(.*?)```\n\n```text out.txt\n(.*?)```)?").FindAllStringSubmatch(manual, -1)
	ran := 0
	for _, example := range examples {
		inFolder(t, "in.txt", example[2])
		j, err := load(t, example[1])
		if must(t, err); example[3] != "" {
			must(t, j.Run(t.Context()))
			equal(t, content(t, "out.txt"), example[3])
			ran++
		}
	}
	if ran == 0 || ran != strings.Count(manual, "```text out.txt") {
		t.Errorf("%d examples were run", ran)
	}
	for _, setting := range regexp.MustCompile(`"([a-z_]+)": \{`).FindAllStringSubmatch(string(new(job.Registry).Schema()), -1) {
		if name := setting[1]; name != "items" && name != "properties" && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual leaves out the setting %s", name)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(content(f, "../docs/jobs.md"), -1) {
		f.Add(example[1])
	}
	f.Fuzz(func(t *testing.T, text string) {
		j, err := job.LoadText("job.yaml", []byte(text), nil)
		if _, listed := errors.AsType[job.Mistakes](err); !listed && (j == nil || len(j.Plan().Components) == 0) {
			t.Fatalf("neither a job nor mistakes: %v", err)
		}
	})
}
