package testservice

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Responder is a running program that answers each line of JSON on stdin with
// one on stdout, and logs to stderr.
type Responder struct {
	process  *process
	dir      string
	requests io.WriteCloser
	replies  *os.File
	decoder  *json.Decoder
}

// StartResponder starts a program in a temporary folder of its own.
func StartResponder(command []string) (*Responder, error) {
	dir, err := os.MkdirTemp("", "gale-responder-")
	if err != nil {
		return nil, err
	}
	r := &Responder{dir: dir}
	if err := r.start(exec.Command(command[0], command[1:]...)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return r, nil
}

func (r *Responder) start(cmd *exec.Cmd) (err error) {
	log, err := os.Create(filepath.Join(r.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	if r.requests, err = cmd.StdinPipe(); err != nil {
		return err
	}
	var stdout *os.File
	if r.replies, stdout, err = os.Pipe(); err != nil {
		return err
	}
	defer stdout.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, r.decoder = r.dir, stdout, log, json.NewDecoder(r.replies)
	if r.process, err = startProcess(cmd, os.Kill); err != nil {
		r.replies.Close()
	}
	return err
}

// Call sends a request and waits for the reply. After an error the program is of no more use.
func (r *Responder) Call(request, reply any, patience time.Duration) error {
	err := errors.Join(r.replies.SetReadDeadline(time.Now().Add(patience)), json.NewEncoder(r.requests).Encode(request))
	if err == nil {
		err = r.decoder.Decode(reply)
	}
	if err != nil {
		const shown = 32 << 10
		log := r.Log()
		return fmt.Errorf("testservice: no reply from the program: %w; its log ends:\n%s", err, log[max(len(log)-shown, 0):])
	}
	return nil
}

// Log returns what the program has written to stderr.
func (r *Responder) Log() []byte {
	log, _ := os.ReadFile(filepath.Join(r.dir, "log")) // gone once the program is closed
	return log
}

// Pid returns the program's process id.
func (r *Responder) Pid() int { return r.process.Pid }

// Interrupt kills the program, so that a Call returns.
func (r *Responder) Interrupt() { _ = r.process.Kill() } // fails only if it has exited

// Close ends the program and removes its files.
func (r *Responder) Close() error {
	r.process.end(os.Kill)
	return errors.Join(r.replies.Close(), os.RemoveAll(r.dir))
}
