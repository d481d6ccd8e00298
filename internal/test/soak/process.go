package main

import (
	"encoding/json"
	"errors"
	"io"
	"os/exec"
)

// process is the parent's end of a worker.
type process struct {
	cmd      *exec.Cmd
	commands *json.Encoder
	reports  chan report // closed when the worker has exited
	exit     error       // set by then
}

func startWorker(o order, log io.Writer) (*process, error) {
	p := &process{cmd: selfAs(roleWorker), reports: make(chan report)}
	p.cmd.Stderr = log
	in, inErr := p.cmd.StdinPipe()
	out, outErr := p.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.commands = json.NewEncoder(in)
	p.tell(o)
	go func() {
		defer close(p.reports)
		for reports := json.NewDecoder(out); ; {
			var r report
			if reports.Decode(&r) != nil {
				break
			}
			p.reports <- r
		}
		p.exit = p.cmd.Wait()
	}()
	return p, nil
}

// tell and kill fail only if the worker has exited, which its reports show.
func (p *process) tell(message any) { _ = p.commands.Encode(message) }
func (p *process) kill()            { _ = p.cmd.Process.Kill() }

func (p *process) end() {
	p.kill()
	for range p.reports {
	}
}
