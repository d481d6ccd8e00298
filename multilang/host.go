package multilang

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/multilang/internal/wire"
)

// firstStarts is how often a command may fail to shake hands, having never done
// so, before it counts as a mistake that ends the run.
const firstStarts = 5

// host keeps one task's subprocess running.
type host struct {
	*settings
	task      gale.Task
	command   []string
	handshake wire.Handshake
	streams   map[string]*outputStream
	gauges    map[string]bool

	closing context.Context // ends when the task is being closed
	close   context.CancelFunc
	done    chan struct{}
	changed chan struct{} // wakes the task's goroutine
}

// role is the part of a host that knows whether its child is a spout or a bolt.
type role interface {
	// converse talks to a child that has shaken hands, until it ends or misbehaves.
	converse(*session) error
	// lost settles what a child left behind, and reports whether it had done any work.
	lost(cause error) (worked bool)
}

func newHost[Out any](task gale.Task, command []string, options []CommandOption) (_ *host, err error) {
	h := &host{task: task, command: slices.Clone(command), gauges: map[string]bool{}, done: make(chan struct{}), changed: make(chan struct{}, 1)}
	if h.settings, err = newSettings(options, CommandOption.applyToHost); err != nil {
		return nil, err
	}
	h.timeout = cmp.Or(h.timeout, max(defaultTimeout, task.MessageTimeout))
	if err := h.findProgram(); err != nil {
		return nil, fmt.Errorf("multilang: %w", err)
	}
	component, ok := task.Plan().Component(task.Component)
	if !ok {
		return nil, errors.New("multilang: the task is not part of a running topology; test a subprocess with galetest.Run")
	}
	if h.streams, err = outputStreams[Out](h.settings, component.Streams); err != nil {
		return nil, fmt.Errorf("multilang: %w", err)
	}
	h.handshake = newHandshake(task, h.settings, h.streams)
	if _, err := json.Marshal(h.handshake); err != nil {
		return nil, fmt.Errorf("multilang: Config: %w", err)
	}
	return h, nil
}

func (h *host) findProgram() (err error) {
	if len(h.command) == 0 {
		return errors.New("the command is empty; give the program and its arguments")
	}
	if info, err := os.Stat(cmp.Or(h.dir, ".")); err != nil || !info.IsDir() {
		return fmt.Errorf("the working directory %q is no directory", h.dir)
	}
	program := h.command[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		if program, err = filepath.Abs(filepath.Join(h.dir, program)); err != nil {
			return err
		}
	}
	if h.command[0], err = exec.LookPath(program); err != nil && strings.Contains(program, " ") {
		return fmt.Errorf("%w; no shell runs the command, so give each argument separately", err)
	}
	return err
}

func (h *host) start(r role) {
	h.closing, h.close = context.WithCancel(h.task.Context())
	go func() {
		defer ring(h.changed)
		defer close(h.done)
		h.supervise(r)
	}()
}

// Close ends the subprocess.
func (h *host) Close() error {
	h.close()
	<-h.done
	return nil
}

func (h *host) supervise(r role) {
	everShookHands, down := false, false
	for failures := 1; ; failures++ {
		shookHands, cause := h.runChild(r)
		if h.closing.Err() != nil || cause == nil {
			return
		}
		if r.lost(cause) {
			failures = 1
		}
		// A crash is no outage, or a tuple that causes one would be retried for ever.
		if shookHands || down {
			h.task.ReportError(cause)
		}
		if down = !shookHands; down {
			h.task.SetOutage(cause) // which reports the first
		}
		if everShookHands = everShookHands || shookHands; !everShookHands && failures == firstStarts {
			h.abort(fmt.Errorf("gave up after %d starts: %w", firstStarts, cause))
			return
		}
		if backoff.Sleep(h.closing, backoff.Outage(failures)) != nil {
			return
		}
	}
}

// runChild runs one subprocess to its end. The cause is nil for a finite spout that is done.
func (h *host) runChild(r role) (shookHands bool, cause error) {
	s, err := h.startSession()
	if err != nil {
		return false, h.childError("could not be started", err)
	}
	if err = s.shakeHands(); err == nil {
		shookHands = true
		h.task.SetOutage(nil)
		err = r.converse(s)
	}
	cause = s.end(err)
	if shookHands && h.finite && errors.Is(err, io.EOF) && s.succeeded {
		return true, nil
	}
	if !shookHands {
		return false, h.childError("did not shake hands", cause)
	}
	return true, h.childError("failed", cause)
}

// childError leaves out the arguments, which may hold secrets.
func (h *host) childError(what string, cause error) error {
	return fmt.Errorf("multilang: subprocess %s %s: %w", filepath.Base(h.command[0]), what, cause)
}

func (h *host) abort(cause error) {
	engine.TaskOf(h.task).Abort(fmt.Errorf("multilang: component %q: %w", h.task.Component, cause))
}

// emissionOf decodes an emit. The result is nil if the stream is unknown, which ends the run.
func (h *host) emissionOf(m *wire.Message) (*emission, error) {
	name := cmp.Or(m.Stream, gale.DefaultStream)
	e := &emission{stream: h.streams[name], task: m.Task, wantsTasks: m.WantsTasks()}
	if e.stream == nil {
		err := fmt.Errorf("it emitted on stream %.100q, which is not declared; declare it with multilang.Stream", name)
		h.abort(err)
		return nil, err
	}
	var err error
	if e.value, err = e.stream.decode(e.stream.codec, m.Tuple); err != nil {
		err = fmt.Errorf("multilang: the subprocess's emit on stream %q: %w", name, err)
	}
	return e, err
}
