package testservice

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// PostgreSQL is the hard case: it may run as another user.
func TestServerEndsWithKilledParent(t *testing.T) {
	if os.Getenv("TESTSERVICE_PARENT") != "" {
		p := Own(t, StartPostgres, Config{})
		fmt.Println(p.Addr, p.dir)
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed
		return
	}
	_, err := findPostgres()
	Require(t, err)
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "TESTSERVICE_PARENT=1")
	_, err = parent.StdinPipe()
	Require(t, err)
	stdout, err := parent.StdoutPipe()
	Require(t, err)
	p, err := startProcess(parent, os.Kill)
	Require(t, err)
	defer p.end(os.Kill)
	var addr, dir string
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &addr, &dir)
	Require(t, err)
	conn, err := net.Dial("tcp", addr)
	Require(t, err)
	defer os.RemoveAll(dir)

	p.end(os.Kill)
	for deadline := time.Now().Add(time.Minute); err == nil; conn, err = net.Dial("tcp", addr) {
		conn.Close()
		if time.Now().After(deadline) {
			t.Fatal("the server outlived its parent")
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestServerOutlivesTheThreadThatStartedIt(t *testing.T) {
	r := Own(t, StartRedis, Config{})
	// Several times, because Go never ends the main thread.
	for range 3 {
		restarted := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends here
			restarted <- r.Restart()
		}()
		Require(t, <-restarted)
		if got := askRedis(t, r, "PING", "PING"); got != "+PONG" {
			t.Fatalf("PING gave %s", got)
		}
	}
}
