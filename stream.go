package gale

import (
	"reflect"
	"slices"

	"github.com/gale/gale/internal/flow"
)

// DefaultStream is the name of the stream that every component has.
const DefaultStream = "default"

// None is the output type of a bolt that emits nothing.
type None struct{}

// Stream is an output stream of a component. Any number of bolts can subscribe
// to it, each through one of its grouping methods.
type Stream[T any] struct{ ref streamRef }

type streamRef struct {
	topology  *Topology
	component string
	stream    string
}

// StreamNamed refers to a stream by name, for topologies built from data. The
// component may be added later. A wrong name or type is a wiring mistake.
func StreamNamed[T any](t *Topology, component, stream string) Stream[T] {
	return Stream[T]{streamRef{t, component, stream}}
}

// Component is the name of the component that emits the stream.
func (s Stream[T]) Component() string { return s.ref.component }

func (s Stream[T]) reference() streamRef { return s.ref }

// AnyStream is a [Stream] of any type.
type AnyStream interface{ reference() streamRef }

// Side is the name of a further output stream, with the type of its values:
//
//	const rejects gale.Side[string] = "rejects"
type Side[T any] string

// Of declares that the component which emits main also has this stream, and
// returns it. Emitting on a stream that was not declared ends the run.
func (s Side[T]) Of(main AnyStream) Stream[T] {
	ref := main.reference()
	ref.stream = string(s)
	if t := ref.topology; t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sides = append(t.sides, sideStream{ref.component, StreamPlan{ref.stream, reflect.TypeFor[T]()}})
	}
	return Stream[T]{ref}
}

// Input is what a bolt subscribes to: one or more streams, each with its grouping.
// Whatever the streams and groupings, tuples from one task to another arrive in order.
type Input[T any] struct{ links []link }

// link is one subscription. Its functions take and return flow's generic types as any.
type link struct {
	from     streamRef
	emits    reflect.Type
	grouping Grouping
	urgent   bool
	missing  string // a function that the user passed as nil

	boxed     boxedLink
	standsFor *streamRef // the stream that the bolt takes its tuples to be from, if not from

	// adapt turns a Sink of the bolt's type into one of the stream's.
	adapt func(sink any) any
	// route turns that into a sending task's Route, or for a direct grouping leaves it as it is.
	route func(sender Task, sink any) any
}

// Merge joins inputs of one type into one. The bolt can ask each tuple's [Source].
func Merge[T any](inputs ...Input[T]) Input[T] {
	var merged Input[T]
	for _, in := range inputs {
		merged.links = append(merged.links, in.links...)
	}
	return merged
}

// Convert passes each value of an input through f, so that streams of different
// types can be merged. It runs on the sending tasks, after the grouping, so f
// must be safe for concurrent use.
func Convert[From, To any](in Input[From], f func(From) To) Input[To] {
	links := slices.Clone(in.links)
	for i, l := range links {
		links[i].adapt = func(sink any) any { return l.adapt(flow.Convert(sink.(flow.Sink[To]), f)) }
		if f == nil {
			links[i].missing = "conversion"
		}
	}
	return Input[To]{links}
}

// Source says where a tuple came from.
type Source struct {
	Component string
	Stream    string
	Task      int // the sender's [Task.ID], or 0 if the tuple came through Kafka
}
