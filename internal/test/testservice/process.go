package testservice

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// process is a running child.
type process struct {
	*os.Process
	exited chan struct{}
	err    error // how it ended; set before exited is closed
}

// startProcess starts cmd, which gets the signal orphaned if we die first.
func startProcess(cmd *exec.Cmd, orphaned os.Signal) (*process, error) {
	signalWhenOrphaned(cmd, orphaned)
	p := &process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the signal when the thread that forked ends, not the
		// process, so that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		p.Process = cmd.Process
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	return p, <-started
}

// end sends signal and waits for the exit, killing a child that takes too long.
func (p *process) end(signal os.Signal) {
	if p.Signal(signal) == nil {
		select {
		case <-p.exited:
		case <-time.After(stopDeadline):
		}
	}
	_ = p.Kill() // fails only if it has exited
	<-p.exited
}

// runTool runs a helper program to its end.
func runTool(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := startProcess(cmd, os.Kill)
	if err != nil {
		return err
	}
	<-p.exited
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), p.err, &output)
	}
	return nil
}
