// Package postgres opens a PostgreSQL database as a topology's store and the
// home of its results. Several processes can share one. Package sqldb has the committers.
package postgres

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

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
	maxIdleTime          = 15 * time.Second
)

// Open connects to the database that url names, in either of libpq's forms:
//
//	postgres://user:password@host:5432/name?sslmode=verify-full&sslrootcert=ca.pem
//	host=localhost dbname=name
//
// The PG environment variables and the password file fill in what is missing.
// Tables are looked for along the search_path, and created in its first schema.
// Commits wait for the disk whatever the server's default, unless url sets
// synchronous_commit. Of several hosts, the one that takes writes is used. A
// password goes in the clear only to loopback, unless url sets require_auth.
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
	configure(config, url, s.readOnly)
	name := fmt.Sprintf("postgres: %s/%s", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database)
	session, err := connect(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", name, remedy(err), err)
	}
	return sqldb.New(ctx, describe(name, session, s))
}

// configure adds our defaults to what url has set.
func configure(config *pgx.ConnConfig, url string, readOnly bool) {
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "gale"
	}
	// Otherwise the server takes our text to be in its own encoding.
	config.RuntimeParams["client_encoding"] = "UTF8"
	if !strings.Contains(url, "default_query_exec_mode") {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // which names no statements, as a pooler needs
	}
	if config.RequireAuth == "" {
		config.AfterNetConnect = guardPassword
	}
	if readOnly {
		config.RuntimeParams["default_transaction_read_only"] = "on"
		return
	}
	// After a failover, connections must leave the server that no longer takes writes.
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	keepsConnection := config.OnPgError
	config.OnPgError = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		return err.Code != readOnlyServer && keepsConnection(c, err)
	}
}

// guardPassword keeps a password from crossing a network in the clear. It judges
// each connection, since sslmode=prefer goes on without TLS if the server has none.
func guardPassword(_ context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
	_, safe := conn.(*tls.Conn)
	switch peer := conn.RemoteAddr().(type) {
	case *net.UnixAddr:
		safe = true
	case *net.TCPAddr:
		safe = safe || peer.IP.IsLoopback()
	}
	// The config is this connection's own copy.
	if config.RequireAuth = "!password"; safe {
		config.RequireAuth = ""
	}
	return conn, nil
}

// pooled are the settings that PgBouncer keeps for each client.
var pooled = []string{"application_name", "client_encoding", "datestyle", "timezone", "standard_conforming_strings"}

func connect(ctx context.Context, config *pgx.ConnConfig) (s session, err error) {
	params := config.RuntimeParams
	_, s.ownSync = params["synchronous_commit"]
	s.ownSync = s.ownSync || strings.Contains(params["options"], "synchronous_commit")
	s.local = map[string]string{}
	if path, set := params["search_path"]; set {
		s.local["search_path"] = path // a pooler may be told to ignore it
	}
	if s.pool, err = openPool(ctx, config); err == nil || !strings.Contains(err.Error(), "unsupported startup parameter") {
		return s, err
	}
	for name, value := range params {
		if name != "options" && !slices.Contains(pooled, strings.ToLower(name)) {
			s.local[name] = value
			delete(params, name)
		}
	}
	s.pool, err = openPool(ctx, config)
	return s, err
}

func openPool(ctx context.Context, config *pgx.ConnConfig) (*sql.DB, error) {
	pool := stdlib.OpenDB(*config.Copy())
	pool.SetMaxIdleConns(idleConnections)
	// Those to a server that has gone silent then cost one timeout, not one each.
	pool.SetConnMaxIdleTime(maxIdleTime)
	if err := reach(ctx, pool.PingContext, config.ConnectTimeout); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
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
	timeout, _ := errors.AsType[net.Error](err)
	switch code, text := codeOf(err), strings.ToLower(err.Error()); {
	case strings.Contains(text, "require_auth check failed"):
		return "the server asks for a login that is not allowed, such as a password in the clear; use TLS with sslmode=verify-full, or allow it with require_auth=password"
	case strings.Contains(text, "read only connection"):
		return "the server takes no writes; give the primary's address, or those of all servers, separated by commas"
	case strings.HasPrefix(code, "28"):
		return "the server refused the login; check the user, the password and sslmode"
	case code == "3D000":
		return "there is no such database; check its name, or create it"
	case code != "":
		return "the server refused the connection"
	case errors.Is(err, context.DeadlineExceeded) || timeout != nil && timeout.Timeout():
		return "the server does not answer; check the address, and that the server is running and not paused"
	case strings.Contains(text, "tls"):
		return "TLS failed; check sslmode and sslrootcert"
	}
	return "cannot connect; check the address, and that the server is running"
}

var semicolonPassword = regexp.MustCompile(`(?i);\s*(password|pwd)\s*=`)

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
	// In .NET's form, with semicolons, one value takes in all that follow.
	if strings.Contains(config.Host, ";") || semicolonPassword.MatchString(config.Database+config.User) {
		return nil, errors.New("postgres: cannot read the URL, whose settings are separated by semicolons; " + want)
	}
	return config, nil
}
