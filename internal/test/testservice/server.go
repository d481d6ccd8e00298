package testservice

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

// ErrNotInstalled is wrapped by the error for a server that this machine lacks.
var ErrNotInstalled = errors.New("not installed")

// NotInstalled returns an error that wraps [ErrNotInstalled] and names what.
func NotInstalled(what string) error {
	return fmt.Errorf("testservice: %s is %w; run .ci/install-services", what, ErrNotInstalled)
}

// Config chooses how a server is set up. The zero value gives an open server
// that starts as quickly as it can.
type Config struct {
	// Password, if set, is required of clients, with [User] as the name. It may
	// not hold quotes, backslashes, commas, brackets or line breaks.
	Password string
	// TLS requires clients to use TLS, with the server's Certificate.
	TLS bool
	// Benchmark runs the server as in production: PostgreSQL syncs to disk, and
	// Kafka gets the optimizing compiler and a larger heap.
	Benchmark bool
}

// User is the name under which clients log in.
const User = "gale"

// Deadlines are generous because tests share a small, busy machine.
const (
	startDeadline = 2 * time.Minute
	stopDeadline  = 30 * time.Second
)

// Server is what all servers have in common. Its methods are safe to call from
// several goroutines.
type Server struct {
	// Addr is the host:port for clients. It stays the same across restarts.
	Addr string
	// Certificate is what the server presents, or nil without [Config.TLS].
	Certificate *Certificate

	name   string
	config Config
	dir    string
	ports  []io.Closer // reservations, held until Close
	launch launch

	mu      sync.Mutex
	running *process // nil while stopped
}

// launch says how to run a server whose folder is set up.
type launch struct {
	args        []string
	account     *account // nil: our own
	readyLine   string   // logged once clients are served
	stop, crash os.Signal
}

// newServer makes the folder, port and certificate, lets setUp fill the folder,
// and starts the server.
func newServer(name string, config Config, setUp func(*Server) (launch, error)) (_ *Server, err error) {
	s := &Server{name: name, config: config}
	if s.dir, err = os.MkdirTemp("", "gale-"+name+"-"); err != nil {
		return nil, fmt.Errorf("testservice: %w", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("testservice: setting up %s: %w", name, err), s.Close())
		}
	}()
	if s.Addr, err = s.reserveAddr(); err != nil {
		return nil, err
	}
	if config.TLS {
		if s.Certificate, err = NewCertificate(s.dir); err != nil {
			return nil, err
		}
	}
	if s.launch, err = setUp(s); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// reserveAddr picks a TCP port that stays free while the server is down. It
// lies below the range that the system hands out to clients, and a UDP socket
// on the same number keeps other test processes from picking it.
func (s *Server) reserveAddr() (addr string, err error) {
	for range 100 {
		addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(20000+rand.IntN(12000)))
		var reservation net.PacketConn
		if reservation, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err != nil {
			reservation.Close()
			continue
		}
		s.ports = append(s.ports, reservation)
		return addr, probe.Close()
	}
	return "", fmt.Errorf("found no free port: %w", err)
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr) // reserveAddr made it
	return port
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// Start starts a stopped server on the same port and data, and waits until it
// serves clients. It does nothing to a running one.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		return nil
	}
	log, err := os.Create(s.path("server.log"))
	if err != nil {
		return fmt.Errorf("testservice: %w", err)
	}
	defer log.Close()
	cmd := s.command(s.launch.account, s.launch.args...)
	cmd.Stdout, cmd.Stderr = log, log
	p, err := startProcess(cmd, s.launch.crash)
	if err != nil {
		return fmt.Errorf("testservice: starting %s: %w", s.name, err)
	}
	if err := s.awaitReady(p); err != nil {
		p.end(s.launch.crash)
		return fmt.Errorf("testservice: %s %w; its log:\n%s", s.name, err, s.Log())
	}
	s.running = p
	return nil
}

// awaitReady reads the log, because an open port proves nothing: servers listen
// before they have recovered their data.
func (s *Server) awaitReady(p *process) error {
	deadline := time.After(startDeadline)
	for !bytes.Contains(s.Log(), []byte(s.launch.readyLine)) {
		select {
		case <-p.exited:
			return errors.New("exited while starting")
		case <-deadline:
			return fmt.Errorf("was not ready after %v", startDeadline)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Log returns what the server has logged since it last started.
func (s *Server) Log() []byte {
	log, err := os.ReadFile(s.path("server.log"))
	if err != nil {
		return []byte(err.Error())
	}
	return log
}

// Pid returns the server's process id, or 0 while it is stopped.
func (s *Server) Pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return 0
	}
	return s.running.Pid
}

// Stop shuts the server down cleanly and waits until it has gone.
func (s *Server) Stop() { s.end(s.launch.stop) }

// Crash ends the server with no chance to save anything, and waits until it has
// gone.
func (s *Server) Crash() { s.end(s.launch.crash) }

func (s *Server) end(signal os.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		s.running.end(signal)
		s.running = nil
	}
}

// Restart is Crash and then Start.
func (s *Server) Restart() error {
	s.Crash()
	return s.Start()
}

// Close ends the server for good and removes its data.
func (s *Server) Close() error {
	s.Crash()
	for _, reservation := range s.ports {
		reservation.Close()
	}
	return os.RemoveAll(s.dir)
}

func (s *Server) command(as *account, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "LC_ALL=C") // the ready line is in English
	as.apply(cmd)
	return cmd
}
