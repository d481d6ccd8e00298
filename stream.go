package gale

import "github.com/gale/gale/internal/engine"

// DefaultStream is the name of the stream that every component has.
const DefaultStream = "default"

// None is the output type of a bolt that emits nothing.
type None struct{}

// Stream is an output stream of a component. Any number of bolts can subscribe
// to it, each through one of its grouping methods.
type Stream[T any] engine.Stream[T]

// StreamNamed refers to a stream by name, for topologies built from data. The
// component may be added later. A wrong name or type is a wiring mistake.
func StreamNamed[T any](t *Topology, component, stream string) Stream[T] {
	return Stream[T](engine.StreamNamed[T](t.engine(), component, stream))
}

// Component is the name of the component that emits the stream.
func (s Stream[T]) Component() string { return s.engine().Component() }

func (s Stream[T]) engine() engine.Stream[T] { return engine.Stream[T](s) }

// AnyStream is a [Stream] of any type.
type AnyStream interface{ anyStream }

type anyStream = engine.AnyStream

// Side is the name of a further output stream, with the type of its values:
//
//	const rejects gale.Side[string] = "rejects"
type Side[T any] string

// Of declares that the component which emits main also has this stream, and
// returns it. Emitting on a stream that was not declared ends the run.
func (s Side[T]) Of(main AnyStream) Stream[T] { return Stream[T](engine.Declare[T](main, string(s))) }

// Input is what a bolt subscribes to: one or more streams, each with its grouping.
// Whatever the streams and groupings, tuples from one task to another arrive in order.
type Input[T any] engine.Input[T]

// Merge joins inputs of one type into one. The bolt can ask each tuple's [Source].
func Merge[T any](inputs ...Input[T]) Input[T] {
	var merged engine.Input[T]
	for _, in := range inputs {
		merged = engine.Merge(merged, engine.Input[T](in))
	}
	return Input[T](merged)
}

// Convert passes each value of an input through f, so that streams of different
// types can be merged. It runs on the sending tasks, after the grouping, so f
// must be safe for concurrent use.
func Convert[From, To any](in Input[From], f func(From) To) Input[To] {
	return Input[To](engine.Convert(engine.Input[From](in), f))
}

// Source says where a tuple came from.
type Source struct {
	Component string
	Stream    string
	Task      int // the sender's [Task.ID], or 0 if the tuple came through Kafka
}
