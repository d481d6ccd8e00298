package gale

import (
	"unsafe"

	"github.com/gale/gale/internal/engine"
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

// Shuffle sends each tuple to one task, favouring those with the least work waiting.
func (s Stream[T]) Shuffle() Input[T] { return Input[T](s.engine().Shuffle()) }

// ByKey sends all tuples with equal keys to the same task. The sending tasks
// call key, concurrently, and only if the bolt has more than one task.
func (s Stream[T]) ByKey(key func(T) Key) Input[T] { return Input[T](s.engine().ByKey(hashing(key))) }

// PartialKey sends each tuple to one of two tasks fixed by its key: the one
// that the sender has used less. That evens out hot keys, and leaves two partial
// results per key to be merged.
func (s Stream[T]) PartialKey(key func(T) Key) Input[T] {
	return Input[T](s.engine().PartialKey(hashing(key)))
}

// hashing changes only the function's type, where a wrapper would cost a call for each tuple.
func hashing[T any](key func(T) Key) func(T) flow.Hash {
	return *(*func(T) flow.Hash)(unsafe.Pointer(&key))
}

// This compiles only while a Key is nothing but its hash.
var _ = struct{ hash flow.Hash }(Key{})

// Global sends every tuple to the bolt's first task.
func (s Stream[T]) Global() Input[T] { return Input[T](s.engine().Global()) }

// All sends every tuple to every task.
func (s Stream[T]) All() Input[T] { return Input[T](s.engine().All()) }

// Direct lets the sender name the task, with the To method of its output. All
// subscribers of a stream are direct, or none is.
func (s Stream[T]) Direct() Input[T] { return Input[T](s.engine().Direct()) }

// Custom groups by a function of yours. Each sending task calls prepare once,
// with the bolt's task ids in rising order. The function returned gives the ids
// that get a tuple, any number of them, and may reuse its slice.
func (s Stream[T]) Custom(prepare func(sender Task, tasks []int) func(T) []int) Input[T] {
	if prepare == nil {
		return Input[T](s.engine().Custom(nil))
	}
	return Input[T](s.engine().Custom(func(sender *engine.Task, tasks []int) func(T) []int { return prepare(newTask(sender), tasks) }))
}
