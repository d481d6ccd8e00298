package multilang

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/multilang/internal/fields"
	"github.com/gale/gale/multilang/internal/stdio"
	"github.com/gale/gale/multilang/internal/wire"
)

// lastWork is how long a served component may go on after stdin has closed.
const lastWork = 2 * time.Second

// server is a Go component's side of the protocol. The component runs on the
// real engine, in a topology of its own that stands for Storm's.
type server struct {
	*settings
	placement
	in  *wire.Reader
	out *wire.Writer

	// input ends when there is no more, with the cause io.EOF if that is all.
	input    context.Context
	endInput context.CancelCauseFunc
}

// serve shakes hands on stdin and stdout, and calls run.
func serve(options []ServeOption, run func(*server) error) (err error) {
	s := &server{}
	if s.settings, err = newSettings(options, ServeOption.applyToServed); err != nil {
		return err
	}
	stdout, err := stdio.TakeStdout()
	if err != nil {
		return fmt.Errorf("multilang: %w", err)
	}
	s.in, s.out = wire.NewReader(os.Stdin, s.maxFrameSize), wire.NewWriter(stdout)
	s.input, s.endInput = context.WithCancelCause(context.Background())
	go func() {
		<-s.out.Done()
		s.endInput(io.EOF)
	}()
	defer s.finish()
	if err := s.shakeHands(); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("multilang: this program is meant to be started by Storm or gale; the handshake: %w", err)
	}
	if err = run(s); err != nil {
		s.report(err)
	}
	return err
}

func (s *server) finish() {
	s.out.Close()
	select {
	case <-s.out.Done():
	case <-time.After(lastWork): // the host has stopped reading
	}
}

func (s *server) shakeHands() error {
	frame, err := s.in.Next()
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(frame))
	decoder.UseNumber()
	if err := decoder.Decode(&s.Handshake); err != nil {
		return err
	}
	pid := strconv.Itoa(os.Getpid())
	if s.PidDir != "" {
		if err := os.WriteFile(filepath.Join(s.PidDir, pid), nil, 0o666); err != nil {
			return err
		}
	}
	s.out.Send([]byte(`{"pid":` + pid + `}`))
	return nil
}

// listen hands each message to handle until the input ends.
func (s *server) listen(handle func(m *wire.Message, size int)) {
	for s.input.Err() == nil {
		frame, err := s.in.Next()
		var m *wire.Message
		if err == nil {
			m, err = wire.Parse(frame)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) { // the host was killed as it wrote
			err = io.EOF
		}
		if err != nil {
			s.endInput(err)
			return
		}
		handle(m, len(frame))
	}
}

func (s *server) report(err error) {
	s.out.Send(append(wire.AppendString([]byte(`{"command":"error","msg":`), err.Error()), '}'))
}

func (s *server) newTopology(options ...gale.TopologyOption) *gale.Topology {
	t := gale.New(s.topologyName(), append(options, gale.Logger(newHostLogger(s.out)), gale.DrainTimeout(time.Millisecond))...)
	(*engine.Topology)(t).OnError(func(component string, err error) {
		if component == s.componentName() {
			s.report(err)
		}
	})
	return t
}

type configKey struct{}

// ConfigOf returns the topology's configuration, as Storm gave it to a served
// component. Numbers are json.Number. It is nil for a task that is not served.
func ConfigOf(task gale.Task) map[string]any {
	config, _ := task.Context().Value(configKey{}).(map[string]any)
	return config
}

// run runs the topology until the input has ended, and for at most grace longer.
func (s *server) run(t *gale.Topology, grace time.Duration) error {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), configKey{}, s.Conf))
	defer cancel()
	context.AfterFunc(s.input, func() { time.AfterFunc(grace, cancel) })
	err := t.Run(ctx)
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = slices.Clone(joined.Unwrap())
	}
	// What is unfinished when the host has gone is the host's to replay.
	errs = slices.DeleteFunc(errs, func(err error) bool {
		return ctx.Err() != nil && (errors.Is(err, gale.ErrStopped) || errors.Is(err, context.Canceled))
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	<-s.input.Done() // to Storm, a spout that exits has crashed
	if cause := context.Cause(s.input); !errors.Is(cause, io.EOF) {
		return fmt.Errorf("multilang: stdin: %w", cause)
	}
	return nil
}

// attach makes a task of the inner topology the one that Storm has described.
func attach[Out any](s *server, task gale.Task, remote *engine.Remote) (gale.Task, error) {
	remote.Plan = s.plan()
	engine.TaskOf(task).Attach(remote)
	// A mistake in the fields shows at the start, not at the first emit.
	if of := reflect.TypeFor[Out](); of != reflect.TypeFor[gale.None]() && s.hasStream(gale.DefaultStream) {
		if _, err := s.emitEncoder(gale.DefaultStream, of, 0); err != nil {
			return task, fmt.Errorf("multilang: %w", err)
		}
	}
	return s.describe(task), nil
}

// emitEncoder returns a function that appends an emit, but for its last keys and closing brace.
func (s *server) emitEncoder(stream string, of reflect.Type, task int) (func(to []byte, v any) ([]byte, error), error) {
	if !s.hasStream(stream) {
		return nil, fmt.Errorf("the topology declares no stream %q for this component; declare it there", stream)
	}
	names := s.outputs[stream].fields
	if declared := s.Context.OutputFields[stream]; names == nil {
		names = declared
	} else if declared != nil && len(declared) != len(names) {
		return nil, fmt.Errorf("stream %q has the fields %q here and %q in the topology; make them alike", stream, names, declared)
	}
	codec, err := fields.Writing(of, names)
	if err != nil {
		return nil, fmt.Errorf("stream %q: %w; rename a field, or give their order with OutputFields or Stream", stream, err)
	}
	head := []byte(`{"command":"emit"`)
	if stream != gale.DefaultStream {
		head = wire.AppendString(append(head, `,"stream":`...), stream)
	}
	if task != 0 {
		head = fmt.Appendf(head, `,"task":%d`, task)
	}
	head = append(head, `,"tuple":`...)
	return func(to []byte, v any) ([]byte, error) {
		frame, err := codec.Append(append(to, head...), v)
		if err != nil {
			return nil, fmt.Errorf("multilang: an emit on stream %q cannot be sent: %w", stream, err)
		}
		return frame, nil
	}, nil
}
