package gale

import (
	"reflect"
	"slices"

	"github.com/gale/gale/internal/flow"
)

// Grouping names the way that an edge spreads tuples over a bolt's tasks.
type Grouping string

// The groupings, each made by the [Stream] method of that name.
const (
	GroupingShuffle    Grouping = "shuffle"
	GroupingByKey      Grouping = "key"
	GroupingPartialKey Grouping = "partial-key"
	GroupingGlobal     Grouping = "global"
	GroupingAll        Grouping = "all"
	GroupingDirect     Grouping = "direct"
	GroupingCustom     Grouping = "custom"
	// GroupingControl marks the edges on which a transaction's coordinator signals its bolts.
	GroupingControl Grouping = "control"
)

func (s Stream[T]) grouped(grouping Grouping, route func(Task, flow.Sink[T]) any) Input[T] {
	return Input[T]{[]link{{
		from: s.ref, emits: reflect.TypeFor[T](), grouping: grouping, boxed: boxedLinkOf(s),
		adapt: func(sink any) any { return sink },
		route: func(sender Task, sink any) any { return route(sender, sink.(flow.Sink[T])) },
	}}}
}

func (in Input[T]) requiring(function string, given bool) Input[T] {
	if !given {
		in.links[0].missing = function
	}
	return in
}

// Shuffle sends each tuple to one task, favouring those with the least work waiting.
func (s Stream[T]) Shuffle() Input[T] {
	return s.grouped(GroupingShuffle, func(sender Task, sink flow.Sink[T]) any {
		return flow.ToShuffled(sink, sender.Index)
	})
}

// ByKey sends all tuples with equal keys to the same task. The sending tasks
// call key, concurrently, and only if the bolt has more than one task.
func (s Stream[T]) ByKey(key func(T) Key) Input[T] {
	in := s.grouped(GroupingByKey, func(_ Task, sink flow.Sink[T]) any { return flow.ToOwner(sink, hashing(key)) })
	in.links[0].boxed.key = func(v any) Key { return key(unboxed[T](v)) }
	return in.requiring("key", key != nil)
}

// PartialKey sends each tuple to one of two tasks fixed by its key: the one
// that the sender has used less. That evens out hot keys, and leaves two partial
// results per key to be merged.
func (s Stream[T]) PartialKey(key func(T) Key) Input[T] {
	return s.grouped(GroupingPartialKey, func(_ Task, sink flow.Sink[T]) any {
		return flow.ToLessUsed(sink, hashing(key))
	}).requiring("key", key != nil)
}

func hashing[T any](key func(T) Key) func(T) flow.Hash {
	return func(v T) flow.Hash { return key(v).hash }
}

// Global sends every tuple to the bolt's first task.
func (s Stream[T]) Global() Input[T] {
	return s.grouped(GroupingGlobal, func(_ Task, sink flow.Sink[T]) any { return flow.ToFirst(sink) })
}

// All sends every tuple to every task.
func (s Stream[T]) All() Input[T] {
	return s.grouped(GroupingAll, func(_ Task, sink flow.Sink[T]) any {
		every := make([]int, len(sink.Tasks))
		for i := range every {
			every[i] = i
		}
		return flow.ToChosen(sink, func(T) []int { return every })
	})
}

// Direct lets the sender name the task, with the To method of its output. All
// subscribers of a stream are direct, or none is.
func (s Stream[T]) Direct() Input[T] {
	return s.grouped(GroupingDirect, func(_ Task, sink flow.Sink[T]) any { return sink })
}

// Custom groups by a function of yours. Each sending task calls prepare once,
// with the bolt's task ids in rising order. The function returned gives the ids
// that get a tuple, any number of them, and may reuse its slice.
func (s Stream[T]) Custom(prepare func(sender Task, tasks []int) func(T) []int) Input[T] {
	return s.grouped(GroupingCustom, func(sender Task, sink flow.Sink[T]) any {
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
					panic(miswired("a custom grouping on stream %q chose task %d; choose among the ids %v", s.ref.stream, id, sink.Tasks))
				}
				indexes = append(indexes, index)
			}
			return indexes
		})
	}).requiring("grouping", prepare != nil)
}
