package job_test

import (
	"os"
	"testing"

	"github.com/gale/gale/job"
)

func TestSubprocessFeedsStoredTotalsOnce(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	for _, head := range []string{atLeastOnce, exactlyOnce} {
		inFolder(t, "in.csv", "word,n\na,1\nb,5\na,1.5\nlonger,1\na,2\n")
		var j *job.Job
		for range 2 {
			j = run(t, head+`dead_letters: dead
retry: {attempts: 2}
spouts:
  in: {file: {path: in.csv, format: csv, fields: {word: text, n: decimal}}}
bolts:
  more:
    input: in
    shell: {command: ["${self}"], env: {JOB_TEST_CHILD: bolt}, fields: {word: text, n: int}, streams: {long: [word]}}
  sums: {input: more, aggregate: {by: word, sum: n}}
  save: {input: sums, sql: {table: t, database: test.db}}
  long: {input: {from: more, stream: long}, file: long}
`, job.Set("self", self))
		}
		equal(t, query(t, j, "SELECT * FROM t"), "a 7; b 7")
		equal(t, sortedLines(t, "long"), `{"word":"longer"}`)
		contains(t, content(t, "dead"), "in.csv:4", "1.5", "failed the tuple")
	}
}
