package testservice

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

const password = "s3cret"

var secured = Config{Password: password, TLS: true}

func TestMain(m *testing.M) { Main(m) }

func dial(t *testing.T, s *Server) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	Require(t, err)
	t.Cleanup(func() { conn.Close() })
	Require(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if s.Certificate != nil {
		return tls.Client(conn, s.Certificate.ClientConfig())
	}
	return conn
}

// askRedis returns the first line of the reply to the last command.
func askRedis(t *testing.T, r *Redis, commands ...string) (reply string) {
	t.Helper()
	conn := dial(t, r.Server)
	replies := bufio.NewReader(conn)
	for _, command := range commands {
		_, err := fmt.Fprintf(conn, "%s\r\n", command)
		Require(t, err)
		reply, err = replies.ReadString('\n')
		Require(t, err)
	}
	return strings.TrimSpace(reply)
}

func TestRedisKeepsDataAcrossCrashAndStop(t *testing.T) {
	r := Own(t, StartRedis, secured)
	if got := askRedis(t, r, "INCR n"); !strings.HasPrefix(got, "-NOAUTH") {
		t.Errorf("without the password: %s", got)
	}
	login := "AUTH " + User + " " + password
	askRedis(t, r, login, "INCR n")
	Require(t, r.Restart())
	askRedis(t, r, "AUTH "+password, "INCR n")
	r.Stop()
	if conn, err := net.Dial("tcp", r.Addr); err == nil {
		conn.Close()
		t.Error("a stopped server takes connections")
	}
	Require(t, r.Start())
	if got := askRedis(t, r, login, "INCR n"); got != ":3" {
		t.Errorf("third increment gave %s", got)
	}
	Require(t, r.Close())
	if _, err := os.Stat(r.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder outlived Close: %v", err)
	}
}

func TestPostgresKeepsDataAcrossCrash(t *testing.T) {
	p := Own(t, StartPostgres, secured)
	first, second := p.Database(t), p.Database(t)
	Require(t, p.exec(first, "CREATE TABLE t (n int)"))
	Require(t, p.Restart())
	if !strings.Contains(string(p.Log()), "not properly shut down") {
		t.Errorf("Restart was no crash:\n%s", p.Log())
	}
	Require(t, p.exec(first, "SELECT n FROM t"))
	for url, want := range map[string]string{
		second: "does not exist",
		strings.Replace(first, password, "wrong", 1):        "password authentication failed",
		strings.Replace(first, "verify-full", "disable", 1): "no encryption",
	} {
		if err := p.exec(url, "SELECT n FROM t"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestSharedIsOnePerConfig(t *testing.T) {
	open := Shared(t, StartRedis, Config{})
	if Shared(t, StartRedis, Config{}) != open || Shared(t, StartRedis, secured) == open {
		t.Error("servers are not shared by config")
	}
	if got := askRedis(t, open, "PING"); got != "+PONG" {
		t.Errorf("PING gave %s", got)
	}
}

type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Skip(...any)  { v.got = "skip" }
func (v *verdict) Fatal(...any) { v.got = "fail" }

func TestMissingServerSkipsUnlessRequired(t *testing.T) {
	t.Setenv("GALE_CACHE", t.TempDir())
	_, missing := StartKafka(Config{})
	for _, c := range []struct {
		required string
		err      error
		want     string
	}{{"", missing, "skip"}, {"1", missing, "fail"}, {"", io.EOF, "fail"}, {"1", nil, ""}} {
		t.Setenv("GALE_REQUIRE_SERVICES", c.required)
		v := &verdict{TB: t}
		if Require(v, c.err); v.got != c.want {
			t.Errorf("required %q, %v: got %q, want %q", c.required, c.err, v.got, c.want)
		}
	}
}
