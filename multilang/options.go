package multilang

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale"
)

const (
	defaultMaxFrameSize = 16 << 20
	defaultTimeout      = 30 * time.Second
)

// CommandOption is a setting for a subprocess, given to [Spout], [Bolt] or [BatchBolt].
type CommandOption interface{ applyToHost(*settings) }

// ServeOption is a setting for [ServeSpout], [ServeBolt] or [ServeBasicBolt].
type ServeOption interface{ applyToServed(*settings) }

// Option is a setting for either side.
type Option interface {
	CommandOption
	ServeOption
}

type option func(*settings)

func (o option) applyToHost(s *settings)   { o(s) }
func (o option) applyToServed(s *settings) { o(s) }

type sourceStream struct{ component, stream string }

type settings struct {
	outputs      map[string]declaredStream
	inputFields  []string
	sourceFields map[sourceStream][]string
	config       map[string]any
	env          []string
	dir          string
	timeout      time.Duration
	maxFrameSize int
	finite       bool
	tickPeriod   time.Duration
	spoutOptions []gale.SpoutOption
	mistakes     []error
}

// declaredStream is what the options say of an output stream.
type declaredStream struct {
	fields []string
	typed  typedStream // nil for the default stream
}

func newSettings[O any](options []O, apply func(O, *settings)) (*settings, error) {
	s := &settings{
		outputs: map[string]declaredStream{}, sourceFields: map[sourceStream][]string{},
		config: map[string]any{}, maxFrameSize: defaultMaxFrameSize,
	}
	for _, o := range options {
		apply(o, s)
	}
	return s, errors.Join(s.mistakes...)
}

func (s *settings) complain(format string, args ...any) {
	s.mistakes = append(s.mistakes, fmt.Errorf("multilang: "+format, args...))
}

// names copies a list of fields, of which none means that they are unknown.
func names(fields []string) []string { return append([]string(nil), fields...) }

// OutputFields names the fields of the component's default stream. For a struct
// that gives their order, which otherwise is that of its own fields.
func OutputFields(fields ...string) Option {
	return option(func(s *settings) { s.outputs[gale.DefaultStream] = declaredStream{fields: names(fields)} })
}

// Stream declares a further output stream, with fields as for [OutputFields].
// In a gale topology, subscribe to it with [gale.Side.Of].
func Stream[T any](side gale.Side[T], fields ...string) Option {
	return option(func(s *settings) { s.outputs[string(side)] = declaredStream{names(fields), streamOf[T]{}} })
}

// InputFields names the fields of the tuples that a bolt is sent, as
// [OutputFields] does for those that it emits.
func InputFields(fields ...string) CommandOption {
	return option(func(s *settings) { s.inputFields = names(fields) })
}

// SourceFields is [InputFields] for the tuples of one stream of one component.
func SourceFields(component, stream string, fields ...string) CommandOption {
	return option(func(s *settings) { s.sourceFields[sourceStream{component, stream}] = names(fields) })
}

// Config adds to the configuration that the subprocess gets in the handshake,
// which has the topology's name, its message timeout and any tick period.
func Config(config map[string]any) CommandOption {
	config = maps.Clone(config)
	return option(func(s *settings) { maps.Copy(s.config, config) })
}

// Env adds variables, each as "NAME=value", to the environment that the subprocess inherits.
func Env(variables ...string) CommandOption {
	variables = slices.Clone(variables)
	return option(func(s *settings) { s.env = append(s.env, variables...) })
}

// Dir sets the subprocess's working directory, from which a relative path to the program is taken too.
func Dir(path string) CommandOption { return option(func(s *settings) { s.dir = path }) }

// HangTimeout sets how long a subprocess may leave the handshake, a heartbeat or a
// command unanswered, and say nothing else, before it counts as hung. The default
// is 30 seconds, or the message timeout if that is longer.
func HangTimeout(d time.Duration) CommandOption {
	return option(func(s *settings) {
		if s.timeout = d; d < time.Millisecond {
			s.complain("HangTimeout is %v, want 1ms or more", d)
		}
	})
}

// MaxFrameSize sets the most bytes that one message may have. The default is 16 MiB.
func MaxFrameSize(bytes int) Option {
	const least = 1024
	return option(func(s *settings) {
		if s.maxFrameSize = bytes; bytes < least {
			s.complain("MaxFrameSize is %d, want %d or more", bytes, least)
		}
	})
}

// Finite makes a spout's exit with status 0 the end of its input. Otherwise it is
// restarted, since Storm's spouts never end. It should exit only when it has
// had an ack for each message.
func Finite() CommandOption { return option(func(s *settings) { s.finite = true }) }

// TickInBatches has a [BatchBolt] send tick tuples while a batch waits for acks.
func TickInBatches(every time.Duration) CommandOption {
	return option(func(s *settings) { s.tickPeriod = every })
}

// SpoutOptions gives a served spout gale's own settings, such as [gale.Retry] and [gale.DeadLetters].
func SpoutOptions(options ...gale.SpoutOption) ServeOption {
	return option(func(s *settings) { s.spoutOptions = append(s.spoutOptions, options...) })
}
