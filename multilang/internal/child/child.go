// Package child runs a subprocess that cannot outlive its parent, and keeps the
// end of its stderr.
package child

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	stderrKept = 4096
	// lingering is how long a process that has escaped the child's group may keep its pipes open.
	lingering = 2 * time.Second
)

// Process is a child, with everything that it starts.
type Process struct {
	Stdin *os.File
	// Dir is an empty folder for the child's use, removed when it has ended.
	Dir string

	group  *group
	kill   sync.Once
	exited chan struct{}
	status error // set before exited is closed

	stdout, stderr *os.File
	stderrDone     chan struct{}
	tail           []byte // complete once stderrDone is closed
}

// Start starts cmd, and calls logLine with each line of its stderr. The caller must call [Process.End].
func Start(cmd *exec.Cmd, logLine func(string)) (_ *Process, err error) {
	p := &Process{exited: make(chan struct{}), stderrDone: make(chan struct{})}
	if p.Dir, err = os.MkdirTemp("", "gale-multilang-"); err != nil {
		return nil, err
	}
	var stdin, stdout, stderr *os.File
	var errs [3]error
	stdin, p.Stdin, errs[0] = os.Pipe()
	p.stdout, stdout, errs[1] = os.Pipe()
	p.stderr, stderr, errs[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	if err = errors.Join(errs[:]...); err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		started := make(chan error)
		go p.run(cmd, started)
		err = <-started
	}
	if err != nil {
		p.release()
		return nil, err
	}
	go p.readStderr(logLine)
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

func (p *Process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux's parent-death signal comes when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	p.group, err = startGroup(cmd, p.Dir)
	if started <- err; err != nil {
		return
	}
	p.status = cmd.Wait()
	p.Kill() // what it started may hold the pipes open
	deadline := time.Now().Add(lingering)
	_ = p.stdout.SetReadDeadline(deadline) // not on Windows, where nothing escapes a job
	_ = p.stderr.SetReadDeadline(deadline)
	close(p.exited)
}

func (p *Process) readStderr(logLine func(string)) {
	defer close(p.stderrDone)
	lines := bufio.NewReaderSize(p.stderr, stderrKept)
	for {
		line, err := lines.ReadSlice('\n')
		if p.tail = append(p.tail, line...); len(p.tail) > stderrKept {
			p.tail = append(p.tail[:0], p.tail[len(p.tail)-stderrKept:]...)
		}
		if line = bytes.TrimRight(line, "\r\n"); len(line) > 0 {
			logLine(string(line))
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// Read reads the child's stdout.
func (p *Process) Read(buffer []byte) (int, error) {
	select {
	case <-p.exited: // what it wrote is still good, however late we come for it
		_ = p.stdout.SetReadDeadline(time.Now().Add(lingering))
	default:
	}
	return p.stdout.Read(buffer)
}

// Exited is closed when the child has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the child and its descendants. Any goroutine may call it, at any time.
func (p *Process) Kill() { p.kill.Do(p.group.kill) }

// End kills the child if it still runs, and frees all that it had. It returns
// the end of its stderr and how it exited.
func (p *Process) End() (stderr string, status error) {
	p.Kill()
	<-p.exited
	<-p.stderrDone
	p.release()
	return strings.ToValidUTF8(strings.TrimSpace(string(p.tail)), "\uFFFD"), p.status
}

func (p *Process) release() {
	closeAll(p.Stdin, p.stdout, p.stderr)
	_ = os.RemoveAll(p.Dir) // at worst an empty file stays in the temporary folder
}
