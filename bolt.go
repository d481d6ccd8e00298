package gale

import (
	"context"
	"errors"
	"reflect"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

// Bolt is a bolt that anchors, acks and fails by hand, as joins and batching
// writers must. It acks or fails each tuple once: in Execute, in a later call,
// or on another goroutine (see [Output.Async]).
//
// An error from Execute fails the tuple. A panic fails every tuple that the task
// holds, and the instance goes on. Execute's context is as for a [BasicBolt].
type Bolt[In, Out any] interface {
	Execute(ctx context.Context, in Tuple[In], out *Output[Out]) error
}

// AddBolt adds a [Bolt] and returns its default stream. Each task calls prepare
// before any tuple; an error from it ends the run.
func AddBolt[In, Out any, B Bolt[In, Out]](t *Topology, name string, in Input[In], prepare func(Task) (B, error), options ...BoltOption) Stream[Out] {
	c := newBoltComponent[In, *Output[Out]](t, name, KindBolt, in, prepare, options)
	c.newTasks = func(n *node) {
		newBoltTasks(n, func(b *boltTask, inbox *flow.Inbox[In]) boltDriver {
			d := &manualDriver[In, Out]{cursor: newCursor(b, inbox)}
			d.init(b, d)
			return d
		}, erase(prepare))
	}
	return add[Out](t, c)
}

func newBoltComponent[In, O, B any](t *Topology, name string, kind Kind, in Input[In], prepare func(Task) (B, error), options []BoltOption) *component {
	return &component{
		name: name, kind: kind, settings: newSettings(options), links: in.links,
		hasPrepare: prepare != nil, instance: reflect.TypeFor[B](), optional: boltMethods[O](),
		control: func(coordinator string) link { return controlLink[In](t, coordinator, name) },
	}
}

func erase[I any](prepare func(Task) (I, error)) func(Task) (any, error) {
	return func(t Task) (any, error) { return prepare(t) }
}

// Tuple is a value on its way through a [Bolt].
type Tuple[T any] struct {
	Value  T
	Anchor Anchor
	source *Source
}

// Source says where the tuple came from.
func (t Tuple[T]) Source() Source { return valueOr(t.source, Source{}) }

// Anchor stands for a tuple that a bolt has been given, whatever its type. It
// is good only on the task that got it. The zero Anchor is an untracked tuple.
type Anchor struct {
	ticket *ticket
	ref    held.Ref
	root   ledger.Root // the first, which outlives the entry
}

// Output is how a [Bolt] emits, acks and fails. It stays the same for the life
// of the task, and may be kept. Only the goroutine that is inside one of the
// bolt's methods may use it, unless it came from [Output.Async].
type Output[T any] struct {
	port   port[T]
	holder *holder
}

// AnyOutput is an [Output] of any type.
type AnyOutput interface{ holding() *holder }

func (o *Output[T]) holding() *holder { return o.holder }

// Output returns the bolt's output for this stream.
func (s Side[T]) Output(out AnyOutput) *Output[T] {
	h := out.holding()
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	if known := knownHandle[Output[T]](&h.task.task, string(s)); known != nil {
		return known
	}
	return handleFor(&h.task.task, string(s), func(p port[T]) *Output[T] { return &Output[T]{p, h} })
}

// To returns the output that sends this stream to one task, named by its
// [Task.ID], which subscribes with [Stream.Direct].
func (o *Output[T]) To(task int) *Output[T] {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return directHandle(&h.task.task, &o.port, task, func(p port[T]) *Output[T] { return &Output[T]{p, h} })
}

// Emit sends v as a child of the anchors: it joins the tree of every message
// that they belong to. With no anchors it is untracked. If all anchors have
// expired, v is dropped. Emit waits while a subscriber's queue is full.
//
// Anchoring to a tuple already acked or failed sends nothing and returns
// [ErrEmitAfterAck]. That is reported, and the anchors' messages fail if they
// are still open, so the error need not be handled. Neither need [ErrStopped].
func (o *Output[T]) Emit(v T, anchors ...Anchor) error {
	h := o.holder
	if h.shared || len(anchors) != 1 || o.port.Refusal() != nil || !h.anchorQuickly(anchors[0]) {
		return o.emit(v, anchors, nil)
	}
	o.port.Emit(v)
	return nil
}

// EmitTargets is [Output.Emit] that also returns the ids of the tasks that got the tuple.
func (o *Output[T]) EmitTargets(v T, anchors ...Anchor) (tasks []int, err error) {
	err = o.emit(v, anchors, &tasks)
	return tasks, err
}

func (o *Output[T]) emit(v T, anchors []Anchor, targets *[]int) (err error) {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.leaveAfterEmit()
		// A grouping's panic on one of the bolt's own goroutines would end the process.
		defer func() {
			if value := recover(); value != nil {
				err = h.emitPanicked(anchors, value)
			}
		}()
	}
	if h.closed {
		return ErrStopped
	}
	if err := o.port.Refusal(); err != nil {
		return h.refuse(anchors, err)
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

// Ack says that the bolt is done with a tuple and has emitted all its children.
// A second Ack is ignored, and reported as [ErrDoubleAck].
func (o *Output[T]) Ack(tuple Anchor) {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.leave()
	}
	h.ack(tuple)
}

// Fail fails every message that a tuple belongs to, at once.
func (o *Output[T]) Fail(tuple Anchor, cause error) {
	if cause == nil {
		cause = errNoCause
	}
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.leave()
	}
	h.fail(tuple, cause)
}

var errNoCause = errors.New("failed a tuple and gave no cause")

// Extend restarts the timeout of every open message that a tuple belongs to.
func (o *Output[T]) Extend(tuple Anchor) {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	h.extend(tuple)
}

// Expired reports whether every message that a held tuple belongs to has failed
// or timed out. The bolt may then forget it; acking it anyway does no harm.
func (o *Output[T]) Expired(tuple Anchor) bool {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return h.expired(tuple)
}

// Flush sends what the task has emitted and acked, now. It is only for a call
// that waits on the effect of its own emits.
func (o *Output[T]) Flush() {
	h := o.holder
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	h.task.box.Flush()
}

// Async returns an output that is safe for any goroutine, and declares how many
// tuples the task works on at once. Execute is not called while that many are
// unacked, tracked or not, and the pending limit counts them as work in
// progress. The limit is hard: a place is free when its tuple is acked, failed or
// found [Output.Expired], or its Anchor has been dropped. The context that Execute
// got with a tuple ends when that has made no progress for the message timeout.
//
// The first call must come from inside one of the bolt's methods; later calls
// may change the limit. Close must wait for the goroutines that the bolt started.
func (o *Output[T]) Async(limit int) *Output[T] {
	o.holder.share(max(limit, 1))
	return o
}
