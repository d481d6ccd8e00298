package engine

import (
	"cmp"
	"errors"

	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

// Anchor stands for a tuple that a bolt holds. The zero Anchor is an untracked tuple.
type Anchor anchorFields

type anchorFields = struct {
	ticket *ticket
	ref    held.Ref
	root   ledger.Root // the first, which outlives the entry
}

// Output is one stream of a task whose bolt acks by hand.
type Output[T any] struct {
	port port[T]
	*unackedTuples
}

// AnyOutput is an Output of any type.
type AnyOutput interface {
	Handle
	unacked() *unackedTuples
}

func (h *unackedTuples) owner() *Task            { return &h.task.Task }
func (h *unackedTuples) unacked() *unackedTuples { return h }

// SideOutput returns the same task's output for another stream.
func SideOutput[T any](out AnyOutput, stream string) *Output[T] {
	h := out.unacked()
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	if known := knownHandle[Output[T]](h.owner(), stream); known != nil {
		return known
	}
	return handleFor(h.owner(), stream, func(p port[T]) *Output[T] { return &Output[T]{p, h} })
}

// OutputOf returns a bolt task's output for a stream. Only the task's goroutine may call it.
func OutputOf[T any](t *Task, stream string) *Output[T] {
	return SideOutput[T](t.loop.(*boltTask).driver.(AnyOutput), stream)
}

// To returns the output that sends this stream to one task.
func (o *Output[T]) To(task int) *Output[T] {
	h := o.unackedTuples
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return directHandle(h.owner(), &o.port, task, func(p port[T]) *Output[T] { return &Output[T]{p, h} })
}

// Emit sends v as a child of the anchors. If targets is set, it gets the ids of the receiving tasks.
func Emit[T any, A ~anchorFields](o *Output[T], v T, anchors []A, targets *[]int) error {
	if o.shared || len(anchors) != 1 || targets != nil || o.port.Refusal() != nil || !o.anchorQuickly(Anchor(anchors[0])) {
		var few [4]Anchor
		all := few[:0]
		for _, a := range anchors {
			all = append(all, Anchor(a))
		}
		return o.emit(v, all, targets)
	}
	o.port.Emit(v)
	return nil
}

func (o *Output[T]) emit(v T, anchors []Anchor, targets *[]int) (err error) {
	h := o.unackedTuples
	if h.shared {
		h.mu.Lock()
		defer h.leaveAfterEmit()
		// A grouping's panic on one of the bolt's own goroutines would end the process.
		defer func() {
			if value := recover(); value != nil {
				err = h.emitFailed(anchors, h.task.recovered(value))
			}
		}()
	}
	if h.closed {
		return ErrStopped
	}
	if err := o.port.Refusal(); err != nil {
		return h.emitFailed(anchors, err)
	}
	live, err := h.anchor(anchors)
	if !live {
		return err
	}
	if targets != nil {
		*targets = o.port.EmitTargets(v)
	} else {
		o.port.Emit(v)
	}
	return nil
}

// emitFailed deals with a mistake in the wiring, or a panic in a grouping's function.
func (h *unackedTuples) emitFailed(anchors []Anchor, cause error) error {
	if _, mistake := errors.AsType[wiringError](cause); mistake {
		h.task.run.abort(h.task.errorIn(new("Emit"), cause))
	} else {
		h.task.ReportError(cause)
	}
	h.failAll(anchors, cause)
	return cause
}

// Ack takes a tuple out of its messages' trees.
func (o *Output[T]) Ack(a Anchor) {
	if o.shared {
		o.mu.Lock()
		defer o.leave()
	}
	o.ack(a)
}

// Fail fails a tuple.
func (o *Output[T]) Fail(a Anchor, cause error) {
	if o.shared {
		o.mu.Lock()
		defer o.leave()
	}
	o.fail(a, cmp.Or(cause, errNoCause))
}

// Extend restarts the timeouts of a tuple's messages.
func (o *Output[T]) Extend(a Anchor) { o.exclusively(func() { o.extend(a) }) }

// Expired reports whether no message waits for a tuple any more.
func (o *Output[T]) Expired(a Anchor) (expired bool) {
	o.exclusively(func() { expired = o.expired(a) })
	return expired
}

// Flush sends what the task has emitted and acked.
func (o *Output[T]) Flush() { o.exclusively(o.task.box.Flush) }

// Async makes the task's outputs safe for any goroutine, and limits the tuples that it holds.
func (o *Output[T]) Async(limit int) { o.share(max(limit, 1)) }

// Emitter is one stream of a basic bolt's task.
type Emitter[T any] struct {
	port port[T]
	basicInput
}

// basicInput is the tuple that a basic bolt is executing.
type basicInput interface {
	Handle
	executing() basicInput
	source() Source
	sources() []Source
	currentRoots() []ledger.Root
}

// AnyEmitter is an Emitter of any type.
type AnyEmitter = basicInput

// SideEmitter returns the same task's emitter for another stream.
func SideEmitter[T any](out AnyEmitter, stream string) *Emitter[T] {
	t := out.owner()
	if known := knownHandle[Emitter[T]](t, stream); known != nil {
		return known
	}
	return handleFor(t, stream, func(p port[T]) *Emitter[T] { return &Emitter[T]{p, out.executing()} })
}

// Emit sends v as a child of the input.
func (e *Emitter[T]) Emit(v T) { e.port.Emit(v) }

// EmitTargets is Emit that also returns the ids of the receiving tasks.
func (e *Emitter[T]) EmitTargets(v T) []int { return e.port.EmitTargets(v) }

// To returns the emitter that sends this stream to one task.
func (e *Emitter[T]) To(task int) *Emitter[T] {
	return directHandle(e.owner(), &e.port, task, func(p port[T]) *Emitter[T] { return &Emitter[T]{p, e.basicInput} })
}

// Source says where the input came from.
func (e *Emitter[T]) Source() Source { return e.source() }

// Extend restarts the timeouts of the input's messages.
func (e *Emitter[T]) Extend() {
	e.owner().heartbeats.Add(1)
	e.owner().run.extend(e.currentRoots())
}

// Flush sends what the task has emitted and acked.
func (e *Emitter[T]) Flush() { e.owner().box.Flush() }
