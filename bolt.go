package gale

import (
	"context"

	"github.com/gale/gale/internal/engine"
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

// Ticker is a bolt that is called at the interval set by [TickEvery], between
// tuples. O is the bolt's output as Execute takes it: *Emitter[Out] or
// *Output[Out]. An error fails every tuple that the task holds.
type Ticker[O any] interface {
	Tick(ctx context.Context, out O) error
}

// Drainer is a bolt that is told when input has run dry: every spout that feeds
// it has returned [io.EOF] or is stopping, the bolts upstream have been told,
// and the task has executed all that they sent. A bolt that holds tuples
// finishes them here. It is told again whenever more came since, such as replays.
// Drain does not wait for retries that are in their backoff, so more may follow.
//
// What Drain emits without an anchor belongs to no message, and is not given up
// lightly: a bolt that fails such a tuple, or a descendant, gets it again as
// [Retry] says. If it fails for good, Run returns an error that matches [ErrLost].
//
// O is as for [Ticker]. An error fails every tuple that the task holds; if there
// are none, it is returned by Run.
type Drainer[O any] interface {
	Drain(ctx context.Context, out O) error
}

// AddBolt adds a [Bolt] and returns its default stream. Each task calls prepare
// before any tuple; an error from it ends the run.
func AddBolt[In, Out any, B Bolt[In, Out]](t *Topology, name string, in Input[In], prepare func(Task) (B, error), options ...BoltOption) Stream[Out] {
	c := component(name, prepare, options, boltMethods[*Output[Out]]())
	return Stream[Out](engine.AddBolt(t.engine(), c, engine.Input[In](in), bindBolt[In, Out]))
}

func bindBolt[In, Out any](instance any, output *engine.Output[Out]) engine.BoltCalls[In] {
	bolt, out := instance.(Bolt[In, Out]), (*Output[Out])(output)
	return engine.BoltCalls[In]{
		Execute: func(ctx context.Context, v In, a engine.Anchor, o tupleOrigin) error {
			return bolt.Execute(ctx, Tuple[In]{v, Anchor(a), o}, out)
		},
		OptionalCalls: bindOptional(instance, out),
	}
}

func bindOptional[O any](instance any, out O) (calls engine.OptionalCalls) {
	if t, ok := instance.(Ticker[O]); ok {
		calls.Tick = func(ctx context.Context) error { return t.Tick(ctx, out) }
	}
	if d, ok := instance.(Drainer[O]); ok {
		calls.Drain = func(ctx context.Context) error { return d.Drain(ctx, out) }
	}
	return calls
}

// Tuple is a value on its way through a [Bolt].
type Tuple[T any] struct {
	Value  T
	Anchor Anchor
	tupleOrigin
}

type tupleOrigin = engine.Origin

// Source says where the tuple came from.
func (t Tuple[T]) Source() Source { return Source(engine.SourceOf(t.tupleOrigin)) }

// Anchor stands for a tuple that a bolt has been given, whatever its type. It
// is good only on the task that got it. The zero Anchor is an untracked tuple.
type Anchor engine.Anchor

// Output is how a [Bolt] emits, acks and fails. It stays the same for the life
// of the task, and may be kept. Only the goroutine that is inside one of the
// bolt's methods may use it, unless it came from [Output.Async].
type Output[T any] engine.Output[T]

func (o *Output[T]) engine() *engine.Output[T] { return (*engine.Output[T])(o) }

// AnyOutput is an [Output] of any type.
type AnyOutput interface{ anyOutput }

type anyOutput = engine.AnyOutput

// Output returns the bolt's output for this stream.
func (s Side[T]) Output(out AnyOutput) *Output[T] {
	return (*Output[T])(engine.SideOutput[T](out, string(s)))
}

// To returns the output that sends this stream to one task, named by its
// [Task.ID], which subscribes with [Stream.Direct].
func (o *Output[T]) To(task int) *Output[T] { return (*Output[T])(o.engine().To(task)) }

// Emit sends v as a child of the anchors: it joins the tree of every message
// that they belong to. With no anchors it is untracked. If all anchors have
// expired, v is dropped. Emit waits while a subscriber's queue is full.
//
// Anchoring to a tuple already acked or failed sends nothing and returns
// [ErrEmitAfterAck]. That is reported, and the anchors' messages fail if they
// are still open, so the error need not be handled. Neither need [ErrStopped].
func (o *Output[T]) Emit(v T, anchors ...Anchor) error {
	return engine.Emit((*engine.Output[T])(o), v, anchors, nil)
}

// EmitTargets is [Output.Emit] that also returns the ids of the tasks that got the tuple.
func (o *Output[T]) EmitTargets(v T, anchors ...Anchor) (tasks []int, err error) {
	err = engine.Emit(o.engine(), v, anchors, &tasks)
	return tasks, err
}

// Ack says that the bolt is done with a tuple and has emitted all its children.
// A second Ack is ignored, and reported as [ErrDoubleAck].
func (o *Output[T]) Ack(tuple Anchor) { (*engine.Output[T])(o).Ack(engine.Anchor(tuple)) }

// Fail fails a tuple, and with it every message that it belongs to, unless [Retry] gives the bolt the tuple again.
func (o *Output[T]) Fail(tuple Anchor, cause error) { o.engine().Fail(engine.Anchor(tuple), cause) }

// Extend restarts the timeout of every open message that a tuple belongs to.
func (o *Output[T]) Extend(tuple Anchor) { o.engine().Extend(engine.Anchor(tuple)) }

// Expired reports whether every message that a held tuple belongs to has failed
// or timed out. The bolt may then forget it; acking it anyway does no harm.
func (o *Output[T]) Expired(tuple Anchor) bool { return o.engine().Expired(engine.Anchor(tuple)) }

// Flush sends what the task has emitted and acked, now. It is only for a call
// that waits on the effect of its own emits.
func (o *Output[T]) Flush() { o.engine().Flush() }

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
	o.engine().Async(limit)
	return o
}
