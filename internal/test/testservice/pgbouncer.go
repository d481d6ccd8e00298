package testservice

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// Pooler is a PgBouncer in transaction mode, and otherwise with its defaults.
type Pooler struct{ *Server }

// StartPooler starts a pooler for all databases of a server that wants no
// password and no TLS. Give it to [Own].
func (p *Postgres) StartPooler(config Config) (_ *Pooler, err error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return nil, NotInstalled("PgBouncer")
		}
	}
	pooler := new(Pooler)
	pooler.Server, err = newServer("pgbouncer", config, func(s *Server) (launch, error) {
		if err := configurePooler(s, p); err != nil {
			return launch{}, err
		}
		owner, err := leaveRoot("postgres", s.dir)
		return launch{args: []string{program, s.path("pgbouncer.ini")}, account: owner, readyLine: "process up", stop: syscall.SIGINT, crash: syscall.SIGKILL}, err
	})
	if err != nil {
		return nil, err
	}
	return pooler, nil
}

func configurePooler(s *Server, to *Postgres) error {
	return os.WriteFile(s.path("pgbouncer.ini"), fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s user=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
`, to.port(), User, s.port()), 0o600)
}

// Redirect points the running pooler at another server, as is done after a failover.
func (p *Pooler) Redirect(to *Postgres) error {
	if err := configurePooler(p.Server, to); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running.Signal(syscall.SIGHUP)
}
