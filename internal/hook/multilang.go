package hook

import (
	"reflect"
	"time"

	"github.com/gale/gale/internal/ledger"
)

var (
	// OutputOf returns a gale.Task's output for a stream, of the same type as like:
	// a nil *gale.Output or *gale.SpoutOutput. Only the task's goroutine may call it.
	OutputOf func(task, like any, stream string) any
	// TickPeriod is how often the bolt of a gale.Task is ticked, or 0.
	TickPeriod func(task any) time.Duration

	// Attach, called in prepare, sends all that a gale.Task emits to remote.
	Attach func(task any, remote *Remote)
	// Receive sets the gale.Source of a *gale.Tuple, or of a *gale.Emitter's
	// input, and returns the one message that the tuple belongs to.
	Receive func(input, source any) ledger.Root
	// Settle acks a message of an attached spout, or with a cause fails it. Any goroutine may call it.
	Settle func(task any, root ledger.Root, cause error)
	// Wake tells an attached spout that its Room has grown. Any goroutine may call it.
	Wake func(task any)
)

// Remote is the rest of a topology, which runs in another process. A spout's
// messages are held there, in the name of its topology's first bolt, until Settle.
type Remote struct {
	// Plan is the gale.Plan that the task is shown.
	Plan any
	// Open returns the way to emit values of a type on a stream, directly to a task unless that is 0.
	Open func(stream string, of reflect.Type, task int) (Send, error)
	// Targets returns the ids of the tasks that got the last emit.
	Targets func() []int
	// Room limits a spout's emits, beside its fixed pending limit.
	Room func() int
}

// Send emits v as a tuple of the given messages, which an error fails. A bolt
// asks if it will call Targets; a spout cannot say.
type Send func(v any, roots []ledger.Root, asking bool) error
