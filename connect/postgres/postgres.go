// Package postgres opens a PostgreSQL database as a topology's store and the
// home of its results. Several processes can share one. Package sqldb has the committers.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/connect/sqldb"
)

// Option is a setting for [Open].
type Option func(*settings)

type settings struct {
	readOnly      bool
	freezeTimeout time.Duration
}

// ReadOnly opens the database to look at its state and results. It creates and changes nothing.
func ReadOnly() Option { return func(s *settings) { s.readOnly = true } }

// FreezeTimeout sets how long a worker may be silent inside a transaction
// before it is rolled back, which frees its lane and rows for others. The default
// is 30 seconds. It must be longer than any committer's FinishBatch takes.
func FreezeTimeout(d time.Duration) Option { return func(s *settings) { s.freezeTimeout = d } }

const (
	defaultFreezeTimeout = 30 * time.Second
	connectTimeout       = 5 * time.Second
	idleConnections      = 8
)

// Open connects to the database that url names, in either of libpq's forms:
//
//	postgres://user:password@host:5432/name?sslmode=verify-full&sslrootcert=ca.pem
//	host=localhost dbname=name
//
// The PG environment variables and the password file fill in what is missing.
// Tables are looked for along the search_path, and created in its first schema.
// Commits wait for the disk whatever the server's default, unless url sets
// synchronous_commit.
//
// A wrong address or password is an error at once, and so is state that is newer
// or damaged. Once Open has returned, a lost connection is an outage, and is
// waited out. No error holds the password.
func Open(ctx context.Context, url string, options ...Option) (*sqldb.DB, error) {
	s := settings{freezeTimeout: defaultFreezeTimeout}
	for _, option := range options {
		option(&s)
	}
	if ms := s.freezeTimeout.Milliseconds(); ms < 1 || ms > math.MaxInt32 {
		return nil, fmt.Errorf("postgres: FreezeTimeout is %v, want from 1 ms to 24 days", s.freezeTimeout)
	}
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "gale"
	}
	// Otherwise the server takes our text to be in its own encoding.
	config.RuntimeParams["client_encoding"] = "UTF8"
	if s.readOnly {
		config.RuntimeParams["default_transaction_read_only"] = "on"
	}
	name := fmt.Sprintf("postgres: %s/%s", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database)
	pool := stdlib.OpenDB(*config)
	pool.SetMaxIdleConns(idleConnections)
	if err := reach(ctx, pool.PingContext, config.ConnectTimeout); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %s: %w", name, remedy(err), err), pool.Close())
	}
	_, ownSync := config.RuntimeParams["synchronous_commit"]
	ownSync = ownSync || strings.Contains(config.RuntimeParams["options"], "synchronous_commit")
	db, err := dialect.NewDB(ctx, describe(name, pool, s, ownSync))
	return db.(*sqldb.DB), err
}

// reach connects, and waits a little for a server that answers that it is starting.
func reach(ctx context.Context, ping func(context.Context) error, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := ping(ctx); codeOf(err) != cannotConnectNow || time.Now().After(deadline) {
			return err
		}
	}
}

func remedy(err error) string {
	switch code := codeOf(err); {
	case strings.HasPrefix(code, "28"):
		return "the server refused the login; check the user, the password and sslmode"
	case code == "3D000":
		return "there is no such database; check its name, or create it"
	case code != "":
		return "the server refused the connection"
	case strings.Contains(strings.ToLower(err.Error()), "tls"):
		return "TLS failed; check sslmode and sslrootcert"
	}
	return "cannot connect; check the address, and that the server is running"
}

// parse shows nothing of a url that it cannot read: there is no telling which part is the password.
func parse(url string) (*pgx.ConnConfig, error) {
	const want = "want postgres://user:password@host:port/database, with any @ : / ? # or % in the password percent-encoded"
	url = strings.TrimSpace(url)
	if scheme, rest, isURL := strings.Cut(url, "://"); isURL && !strings.Contains(scheme, "=") {
		// Left alone, the end of such a password would pass for the host or the database, which errors name.
		at := strings.LastIndexByte(rest, '@')
		if scheme != "postgres" && scheme != "postgresql" || at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
			return nil, errors.New("postgres: cannot read the URL; " + want)
		}
	}
	config, err := pgx.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("postgres: a file that the URL names: %w", file)
	}
	if err != nil {
		for _, setting := range []string{"sslmode", "sslcert", "sslkey", "connect_timeout", "target_session_attrs", "port"} {
			if text := err.Error(); strings.Contains(text[strings.LastIndex(text, "`: ")+1:], setting) {
				return nil, fmt.Errorf("postgres: cannot read the URL's %s; %s", setting, want)
			}
		}
		return nil, errors.New("postgres: cannot read the URL; " + want)
	}
	return config, nil
}
