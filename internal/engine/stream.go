package engine

import (
	"reflect"
	"slices"

	"github.com/gale/gale/internal/flow"
)

// DefaultStream is the name of the stream that every component has.
const DefaultStream = "default"

// Stream is an output stream of a component.
type Stream[T any] struct{ streamRef }

type streamRef struct {
	topology  *Topology
	component string
	stream    string
}

func (r streamRef) reference() streamRef { return r }

// AnyStream is a Stream of any type.
type AnyStream interface{ reference() streamRef }

// StreamNamed refers to a stream that may not exist yet.
func StreamNamed[T any](t *Topology, component, stream string) Stream[T] {
	return Stream[T]{streamRef{t, component, stream}}
}

// Component is the name of the component that emits the stream.
func (s Stream[T]) Component() string { return s.component }

// Declare gives the component that emits main a further stream.
func Declare[T any](main AnyStream, name string) Stream[T] {
	ref := main.reference()
	ref.stream = name
	if t := ref.topology; t != nil {
		t.edit(func() { t.sides = append(t.sides, sideStream{ref.component, StreamPlan{name, reflect.TypeFor[T]()}}) })
	}
	return Stream[T]{ref}
}

// Source says where a tuple came from.
type Source struct {
	Component string
	Stream    string
	Task      int
}

// Input is what a bolt subscribes to.
type Input[T any] struct{ links []link }

// link is one subscription. Its functions take and return flow's generic types as any.
type link struct {
	from     streamRef
	emits    reflect.Type
	grouping string
	urgent   bool
	missing  string // a function that the user passed as nil

	boxed     boxedLink
	standsFor *streamRef // the stream that the bolt takes its tuples to be from, if not from

	// adapt turns a Sink of the bolt's type into one of the stream's.
	adapt func(sink any) any
	// route turns that into a sending task's Route, or for a direct grouping leaves it as it is.
	route func(sender *Task, sink any) any
}

// Merge joins two inputs.
func Merge[T any](a, b Input[T]) Input[T] { return Input[T]{slices.Concat(a.links, b.links)} }

// Convert passes each value of an input through f, on the sending task.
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

func (s Stream[T]) grouped(grouping string, route func(*Task, flow.Sink[T]) any) Input[T] {
	return Input[T]{[]link{{
		from: s.streamRef, emits: reflect.TypeFor[T](), grouping: grouping, boxed: boxedLinkOf(s),
		adapt: func(sink any) any { return sink },
		route: func(sender *Task, sink any) any { return route(sender, sink.(flow.Sink[T])) },
	}}}
}

func (in Input[T]) requiring(function string, given bool) Input[T] {
	if !given {
		in.links[0].missing = function
	}
	return in
}

// Shuffle sends each tuple to a task with little work waiting.
func (s Stream[T]) Shuffle() Input[T] {
	return s.grouped(GroupingShuffle, func(sender *Task, sink flow.Sink[T]) any { return flow.ToShuffled(sink, sender.Index) })
}

// ByKey sends each tuple to the task that owns its key.
func (s Stream[T]) ByKey(key func(T) flow.Hash) Input[T] {
	in := s.grouped(GroupingByKey, func(_ *Task, sink flow.Sink[T]) any { return flow.ToOwner(sink, key) })
	in.links[0].boxed.key = func(v any) flow.Hash { return key(unboxed[T](v)) }
	return in.requiring("key", key != nil)
}

// PartialKey sends each tuple to one of two tasks fixed by its key.
func (s Stream[T]) PartialKey(key func(T) flow.Hash) Input[T] {
	return s.grouped(GroupingPartialKey, func(_ *Task, sink flow.Sink[T]) any { return flow.ToLessUsed(sink, key) }).requiring("key", key != nil)
}

// Global sends every tuple to the first task.
func (s Stream[T]) Global() Input[T] {
	return s.grouped(GroupingGlobal, func(_ *Task, sink flow.Sink[T]) any { return flow.ToFirst(sink) })
}

// All sends every tuple to every task.
func (s Stream[T]) All() Input[T] {
	return s.grouped(GroupingAll, func(_ *Task, sink flow.Sink[T]) any {
		every := everyTask(sink)
		return flow.ToChosen(sink, func(T) []int { return every })
	})
}

func everyTask[T any](sink flow.Sink[T]) []int {
	every := make([]int, len(sink.Tasks))
	for i := range every {
		every[i] = i
	}
	return every
}

// Direct lets the sender name the task.
func (s Stream[T]) Direct() Input[T] {
	return s.grouped(GroupingDirect, func(_ *Task, sink flow.Sink[T]) any { return sink })
}

// Custom sends each tuple to the ids that the function from prepare returns.
func (s Stream[T]) Custom(prepare func(sender *Task, tasks []int) func(T) []int) Input[T] {
	return s.grouped(GroupingCustom, func(sender *Task, sink flow.Sink[T]) any {
		var choose func(T) []int
		var indexes []int
		return flow.ToChosen(sink, func(v T) []int {
			if choose == nil { // here, not before, so that it runs on the sender's task
				choose = prepare(sender, slices.Clone(sink.Tasks))
			}
			indexes = indexes[:0]
			for _, id := range choose(v) {
				index := id - sink.Tasks[0]
				if index < 0 || index >= len(sink.Tasks) {
					panic(miswired("a custom grouping on stream %q chose task %d; choose among the ids %v", s.stream, id, sink.Tasks))
				}
				indexes = append(indexes, index)
			}
			return indexes
		})
	}).requiring("grouping", prepare != nil)
}
