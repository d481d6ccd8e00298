package testservice

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
)

// Postgres is a PostgreSQL server, with [User] as its superuser.
type Postgres struct {
	*Server
	bin       string
	databases atomic.Int64
	primary   *Postgres // of a standby
}

// StartPostgres starts a PostgreSQL server.
func StartPostgres(config Config) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin}
	if p.Server, err = newServer("postgres", config, p.setUp); err != nil {
		return nil, err
	}
	return p, nil
}

// StartStandby starts a copy of the server, and returns once no commit on the
// server ends before the copy has it. Give it to [Own].
func (p *Postgres) StartStandby(config Config) (_ *Postgres, err error) {
	standby := &Postgres{bin: p.bin, primary: p}
	if standby.Server, err = newServer("standby", config, standby.setUp); err != nil {
		return nil, err
	}
	err = p.exec(p.url("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()", `
		DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync') LOOP
			PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
		END LOOP; END $$`)
	if err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

// Promote makes a standby take writes.
func (p *Postgres) Promote() error { return p.exec(p.url("postgres"), "SELECT pg_promote()") }

// findPostgres returns the folder of the server's programs. Debian and Red Hat
// keep them off the PATH.
func findPostgres() (string, error) {
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			return filepath.Dir(path), nil
		}
	}
	for _, pattern := range []string{"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres"} {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return filepath.Dir(found[len(found)-1]), nil
		}
	}
	return "", NotInstalled("PostgreSQL")
}

func (p *Postgres) setUp(s *Server) (launch, error) {
	connection, method := "host", "trust"
	if s.config.TLS {
		connection = "hostssl"
	}
	if s.config.Password != "" {
		method = "scram-sha-256"
	}
	for name, content := range map[string]string{
		"hba.conf": fmt.Sprintf("%s all,replication all 127.0.0.1/32 %s\n", connection, method),
		"password": cmp.Or(s.config.Password, "unused"),
	} {
		if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
			return launch{}, err
		}
	}
	owner, err := leaveRoot("postgres", s.dir)
	if err != nil {
		return launch{}, err
	}
	fill := []string{filepath.Join(p.bin, "initdb"), "-U", User, "-A", "scram-sha-256", "--pwfile", s.path("password"), "-E", "UTF8", "--locale=C"}
	ready := "database system is ready to accept connections"
	if p.primary != nil {
		fill = []string{filepath.Join(p.bin, "pg_basebackup"), "-d", p.primary.url("postgres"), "--write-recovery-conf", "--checkpoint=fast"}
		ready = "started streaming WAL from primary"
	}
	if err := runTool(s.command(owner, append(fill, "-D", s.path("data"), "--no-sync")...)); err != nil {
		return launch{}, err
	}
	args := []string{filepath.Join(p.bin, "postgres"), "-D", s.path("data"), "-h", "127.0.0.1", "-p", s.port(),
		"--unix_socket_directories=", "--hba_file=" + s.path("hba.conf"), "--max_connections=200"}
	if !s.config.Benchmark {
		// Commits still survive a crash of the server, which is all that a test
		// can cause.
		args = append(args, "--fsync=off")
	}
	if s.config.TLS {
		args = append(args, "--ssl=on", "--ssl_cert_file="+s.Certificate.CertFile, "--ssl_key_file="+s.Certificate.KeyFile)
	}
	// SIGQUIT is PostgreSQL's own way to crash: unlike SIGKILL it takes the
	// backends along and frees the shared memory.
	return launch{
		args:      args,
		account:   owner,
		readyLine: ready,
		stop:      syscall.SIGINT,
		crash:     syscall.SIGQUIT,
	}, nil
}

// NewDatabase creates an empty database and returns its URL, which holds the
// password and the TLS settings.
func (p *Postgres) NewDatabase() (string, error) {
	name := fmt.Sprintf("test_%d", p.databases.Add(1))
	if err := p.exec(p.url("postgres"), "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("testservice: creating a database: %w", err)
	}
	return p.url(name), nil
}

// Database is NewDatabase for a test.
func (p *Postgres) Database(tb testing.TB) string {
	tb.Helper()
	url, err := p.NewDatabase()
	if err != nil {
		tb.Fatal(err)
	}
	return url
}

func (p *Postgres) url(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(User), Host: p.Addr, Path: database, RawQuery: "sslmode=disable"}
	if p.config.Password != "" {
		u.User = url.UserPassword(User, p.config.Password)
	}
	if p.config.TLS {
		u.RawQuery = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {p.Certificate.CertFile}}.Encode()
	}
	return u.String()
}

func (p *Postgres) exec(url string, statements ...string) error {
	args := []string{filepath.Join(p.bin, "psql"), "--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=on", "-d", url}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	return runTool(p.command(nil, args...))
}
