package sqlite_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

var lane = txn.Lane{Topology: "t", Spout: "s"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, options ...sqlite.Option) *sqldb.DB {
	t.Helper()
	db, err := sqlite.Open(t.Context(), path, options...)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func wantOnlyFile(t *testing.T, path string, content []byte) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	now, err := os.ReadFile(path)
	must(t, err)
	if len(entries) != 1 || !bytes.Equal(now, content) {
		t.Errorf("%s was changed, or has company: %v", path, entries)
	}
}

// stateFile returns the bytes of a database with one lane, after the statements.
func stateFile(t *testing.T, statements string) []byte {
	path := filepath.Join(t.TempDir(), "gale.db")
	db := open(t, path)
	_, err := db.Claim(t.Context(), lane)
	must(t, err)
	_, err = db.SQL().Exec(statements)
	must(t, err)
	must(t, db.Close())
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestWrongPath(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		"":                                       "name of a file",
		":memory:":                               "NewMemoryStore",
		dir:                                      "it is a folder",
		filepath.Join(dir, "none", "a.db"):       "its folder is missing",
		"mysql://ann:hunter2@localhost/db":       "is a URL",
		"postgres:/ann:hunter2@localhost/db":     "is a URL",
		"Host=127.0.0.1;Port=1;Password=hunter2": "connection string",
		"Server=127.0.0.1;Database=x":            "connection string",
		"host=localhost password=hunter2":        "connection string",
	} {
		_, err := sqlite.Open(t.Context(), path)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || errors.Is(err, gale.ErrOutage) {
			t.Errorf("%q: got %v, want an error with %q", path, err, want)
		}
	}
	if _, err := sqlite.Open(t.Context(), filepath.Join(dir, "a.db"), sqlite.ReadOnly()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("ReadOnly on a missing file: got %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("it created %v", entries)
	}
}

func TestPathIsNoURL(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b#c%41&mode=memory é.db")
	must(t, open(t, path).Close())
	_, err := os.Stat(path)
	must(t, err)
}

func TestRefusedFileIsLeftUntouched(t *testing.T) {
	whole := stateFile(t, "SELECT 1")
	for _, c := range []struct {
		content []byte
		want    string
	}{
		{[]byte(strings.Repeat("In the beginning\n", 100)), "not a SQLite database"},
		{whole[:len(whole)/2], "damaged"},
		{stateFile(t, "UPDATE gale_format SET version = 9; PRAGMA journal_mode = DELETE"), "version 9, which is newer"},
		{stateFile(t, "UPDATE gale_format SET version = 'one'"), "damaged"},
	} {
		path := filepath.Join(t.TempDir(), "gale.db")
		must(t, os.WriteFile(path, c.content, 0o600))
		if _, err := sqlite.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error with the path and %q", err, c.want)
		}
		wantOnlyFile(t, path, c.content)
	}
}

func TestReadOnlyLeavesNoTrace(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "gale.db"), stateFile(t, "SELECT 1")
	must(t, os.WriteFile(path, content, 0o600))
	db := open(t, path, sqlite.ReadOnly())
	if lanes, err := db.Lanes(t.Context(), "t"); len(lanes) != 1 {
		t.Errorf("got %v and the error %v, want one lane", lanes, err)
	}
	must(t, db.Close())
	wantOnlyFile(t, path, content)
}

func TestSyncedByDefault(t *testing.T) {
	for want, options := range map[string][]sqlite.Option{"wal 2": nil, "wal 1": {sqlite.NoSync()}} {
		var got string
		db := open(t, filepath.Join(t.TempDir(), "gale.db"), options...)
		must(t, db.SQL().QueryRow("SELECT journal_mode || ' ' || synchronous FROM pragma_journal_mode, pragma_synchronous").Scan(&got))
		if got != want {
			t.Errorf("the journal mode and sync level are %q, want %q", got, want)
		}
	}
}

func TestBusyIsAnOutage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gale.db")
	db := open(t, path)
	other, err := open(t, path).SQL().Begin()
	must(t, err)
	if _, err := db.Claim(t.Context(), lane); !errors.Is(err, gale.ErrOutage) {
		t.Errorf("got %v, want an outage", err)
	}
	must(t, other.Rollback())
	_, err = db.Claim(t.Context(), lane)
	must(t, err)
}

func TestEachLinksOnlyItsOwnDriver(t *testing.T) {
	for pkg, foreign := range map[string]string{".": "jackc/pgx", "../postgres": "modernc.org"} {
		deps, err := exec.Command("go", "list", "-deps", pkg).Output()
		must(t, err)
		if bytes.Contains(deps, []byte(foreign)) {
			t.Errorf("%s links %s", pkg, foreign)
		}
	}
}
