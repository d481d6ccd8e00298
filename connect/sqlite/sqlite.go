// Package sqlite opens a SQLite file as a topology's store and the home of its
// results. It needs no cgo and no server. Package sqldb has the committers.
package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
)

// Option is a setting for [Open].
type Option func(*settings)

type settings struct{ readOnly, noSync bool }

// ReadOnly opens a file that exists, to look at its state and results. It creates and changes nothing.
func ReadOnly() Option { return func(s *settings) { s.readOnly = true } }

// NoSync stops waiting for the disk at each commit. A power cut may then undo
// the last commits, results and positions alike. A crash of the program does not.
func NoSync() Option { return func(s *settings) { s.noSync = true } }

// busyTimeout is how long another process may hold the write lock before that counts as an outage.
const busyTimeout = 5 * time.Second

// Open opens the database file at path, and creates it if it is missing. It
// refuses, and leaves as it is, a file that is no database or whose state is
// newer or damaged. Otherwise it puts the file in WAL mode, in which other
// programs can read while a topology writes. The file must be on a local disk.
func Open(ctx context.Context, path string, options ...Option) (*sqldb.DB, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	source, err := s.dataSource(path)
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(connector(source))
	database := describe("sqlite: "+path, pool, s.readOnly)
	db, err := sqldb.New(ctx, database)
	if err != nil || s.readOnly {
		return db, err
	}
	if err := useWAL(ctx, pool); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", database.Name, err), db.Close())
	}
	return db, nil
}

var connectionString = regexp.MustCompile(`(?i)://|(password|pwd)\s*=|(^|[;/\\])\s*(host|server|data source)\s*=[^/\\]*;|:[^/\\]*@`)

func (s settings) dataSource(path string) (string, error) {
	if connectionString.MatchString(path) {
		// It is not shown, since it may hold a password.
		return "", errors.New("sqlite: the path is a URL or a connection string; give the name of a file")
	}
	if path == "" || path == ":memory:" {
		return "", fmt.Errorf("sqlite: the path is %q; give the name of a file, or use txn.NewMemoryStore", path)
	}
	absolute, err := filepath.Abs(path)
	if err == nil {
		err = s.checkPath(absolute)
	}
	if err != nil {
		return "", fmt.Errorf("sqlite: %s: %w", path, err)
	}
	pragmas := []string{fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()), "foreign_keys(on)", "cache_size(-16384)", "journal_size_limit(67108864)"}
	if s.noSync {
		pragmas = append(pragmas, "synchronous(normal)")
	} else {
		pragmas = append(pragmas, "synchronous(full)", "fullfsync(on)")
	}
	mode := "rwc"
	if s.readOnly {
		// The mode "ro" would leave the files -wal and -shm behind.
		mode, pragmas = "rw", append(pragmas, "query_only(on)")
	}
	u := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"),
		RawQuery: url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": pragmas}.Encode(),
	}
	return u.String(), nil
}

// checkPath finds the causes for which SQLite would only say that it cannot open
// the file. It must not open the file itself: closing it would drop this process's locks.
func (s settings) checkPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return errors.New("it is a folder or a device; give the name of a file")
	case !errors.Is(err, os.ErrNotExist) || s.readOnly:
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("its folder is missing; create that first: %w", err)
	}
	return nil
}

// useWAL tries again by itself, because SQLite does not wait when two processes switch at once.
func useWAL(ctx context.Context, pool *sql.DB) error {
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(10 * time.Millisecond) {
		_, err := pool.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if err = mark(err); !errors.Is(err, gale.ErrOutage) || time.Now().After(deadline) {
			return err
		}
	}
}

// connector opens connections that have our functions, without adding those to the program's other databases.
type connector string

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.Driver().Open(string(c)) }
func (connector) Driver() driver.Driver                          { return ownDriver() }
