package job_test

import "testing"

func TestTotalsReplaceTheirFile(t *testing.T) {
	inFolder(t, "in.txt", "a\nb\na\n")
	for range 2 {
		run(t, atLeastOnce+`spouts: {in: {file: in.txt}}
bolts:
  counts: {input: in, aggregate: {by: line, count: n}}
  many: {input: counts, filter: n > 1}
  save: {input: many, file: totals.csv}
`)
		equal(t, content(t, "totals.csv"), "line,n\na,2\n")
	}
}
