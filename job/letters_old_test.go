package job_test

import (
	"os"
	"strings"
	"testing"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/job"
)

const storedLettersJob = `
spouts: {in: {file: {path: in, format: json, encoding: windows-1252, fields: {k: text, v: int, "d": "int?"}}}}
bolts:
  ratio: {input: in, map: {r: "int(v / ((d ?? 0) + 1))"}}
  save: {input: ratio, sql: {table: t, database: test.db, fields: [k, r]}}
`

// The fixtures are the letters of this job before its settings were mended.
func TestStoredLettersAreReplayed(t *testing.T) {
	for _, c := range []struct{ fixture, head, obstacle, rows string }{
		{"letters-v1.sql", exactlyOnce, "only the start", "café 3; empty 2; zero 1"},
		{"letters-v1.jsonl", atLeastOnce, "only the start", "café 3; empty 2; zero 1"},
		{"letters-v2.sql", exactlyOnce, "", "café 3; empty 2; zero 1"},
	} {
		t.Run(c.fixture, func(t *testing.T) {
			stored := content(t, "testdata/"+c.fixture)
			inFolder(t, "in", "")
			db, err := sqlite.Open(t.Context(), "test.db")
			must(t, err)
			defer db.Close()
			if c.head == atLeastOnce {
				must(t, os.WriteFile("test.dead.jsonl", []byte(stored), 0o600))
			} else {
				_, err := db.SQL().Exec(stored)
				must(t, err)
			}
			j := run(t, c.head+storedLettersJob)
			if strings.Contains(c.fixture, "v1") {
				equal(t, rowsOf(t, db, "SELECT * FROM t"), "") // they wait to be asked for
				equal(t, replay(t, j, job.Selection{}), "3 tried, 0 failed")
			}
			equal(t, rowsOf(t, db, "SELECT * FROM t"), c.rows)
			left := openLetters(t, j)
			if len(left) != 1 || left[0].Origin != "in:4" {
				t.Fatalf("the letters are %+v", left)
			}
			contains(t, left[0].Obstacle, c.obstacle)
		})
	}
}
