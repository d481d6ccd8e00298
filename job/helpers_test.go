package job_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
)

func TestMain(m *testing.M) {
	if role := os.Getenv("JOB_TEST_CHILD"); role != "" {
		serve(role)
		return
	}
	testservice.Main(m)
}

const (
	atLeastOnce = "name: test\nguarantee: at-least-once\n"
	exactlyOnce = "name: test\nguarantee: exactly-once\nstate: test.db\n"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inFolder moves to a new folder with files, each given as its name and its content.
func inFolder(t *testing.T, files ...string) {
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(files, 2) {
		must(t, os.WriteFile(pair[0], []byte(pair[1]), 0o600))
	}
}

func content(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func load(t testing.TB, text string, options ...job.Option) (*job.Job, error) {
	t.Helper()
	return job.LoadText("job.yaml", []byte(text), append(options, job.Logger(slog.New(slog.DiscardHandler))))
}

func run(t *testing.T, text string, options ...job.Option) *job.Job {
	t.Helper()
	j, err := load(t, text, options...)
	must(t, err)
	must(t, j.Run(t.Context()))
	return j
}

// query returns the sorted rows of a query on the job's state.
func query(t *testing.T, j *job.Job, statement string) string {
	t.Helper()
	db, err := j.OpenDatabase(t.Context())
	must(t, err)
	defer db.Close()
	return rowsOf(t, db, statement)
}

func rowsOf(t *testing.T, db *sqldb.DB, statement string) string {
	t.Helper()
	return rowsIn(t, db.SQL(), statement)
}

func rowsIn(t *testing.T, db *sql.DB, statement string) string {
	t.Helper()
	rows, err := db.Query(statement)
	must(t, err)
	defer rows.Close()
	var lines []string
	for columns, _ := rows.Columns(); rows.Next(); {
		cells := make([]any, len(columns))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		must(t, rows.Scan(cells...))
		for i := range cells {
			cells[i] = cells[i].(*sql.NullString).String
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(cells...)))
	}
	must(t, rows.Err())
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func sortedLines(t *testing.T, path string) string {
	t.Helper()
	return strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(content(t, path)), "\n")), "; ")
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func contains(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in:\n%v", part, got)
		}
	}
}
