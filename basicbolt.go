package gale

import (
	"context"

	"github.com/gale/gale/internal/engine"
)

// BasicBolt is a bolt that finishes each tuple within Execute. What it emits is
// anchored to the input. Returning nil acks the input, and an error fails it.
//
// A panic fails the input too, and the instance goes on. The context ends when
// the call has neither emitted nor extended for the [MessageTimeout]. Return its
// error then, and the tuple is retried.
type BasicBolt[In, Out any] interface {
	Execute(ctx context.Context, in In, out *Emitter[Out]) error
}

// AddBasicBolt adds a [BasicBolt] and returns its default stream. Each task
// calls prepare before any tuple; an error from it ends the run.
func AddBasicBolt[In, Out any, B BasicBolt[In, Out]](t *Topology, name string, in Input[In], prepare func(Task) (B, error), options ...BoltOption) Stream[Out] {
	c := component(name, prepare, options, boltMethods[*Emitter[Out]]())
	return Stream[Out](engine.AddBasicBolt(t.engine(), c, engine.Input[In](in), bindBasicBolt[In, Out]))
}

func bindBasicBolt[In, Out any](instance any, emitter *engine.Emitter[Out]) engine.BasicCalls[In, *Emitter[Out]] {
	out := (*Emitter[Out])(emitter)
	function, _ := instance.(funcBolt[In, Out]) // calling it directly saves a hop
	callee := engine.Callee[In, *Emitter[Out]]{Bolt: instance.(BasicBolt[In, Out]), Func: function}
	return engine.BasicCalls[In, *Emitter[Out]]{Callee: callee, Out: out, OptionalCalls: bindOptional(instance, out)}
}

// Func makes a function a [BasicBolt]. All the bolt's tasks call it, concurrently.
func Func[In, Out any](execute func(ctx context.Context, in In, out *Emitter[Out]) error) func(Task) (BasicBolt[In, Out], error) {
	if execute == nil {
		return nil
	}
	return func(Task) (BasicBolt[In, Out], error) { return funcBolt[In, Out](execute), nil }
}

type funcBolt[In, Out any] func(context.Context, In, *Emitter[Out]) error

func (f funcBolt[In, Out]) Execute(ctx context.Context, in In, out *Emitter[Out]) error {
	return f(ctx, in, out)
}

// Emitter is how a [BasicBolt] emits. It may be used only during a call to the
// bolt, on that call's goroutine.
type Emitter[T any] engine.Emitter[T]

func (e *Emitter[T]) engine() *engine.Emitter[T] { return (*engine.Emitter[T])(e) }

// AnyEmitter is an [Emitter] of any type.
type AnyEmitter interface{ anyEmitter }

type anyEmitter = engine.AnyEmitter

// Emitter returns the bolt's emitter for this stream.
func (s Side[T]) Emitter(out AnyEmitter) *Emitter[T] {
	return (*Emitter[T])(engine.SideEmitter[T](out, string(s)))
}

// Emit sends v as a child of the input; from Tick or Drain it has no message. It
// waits while a subscriber's queue is full.
func (e *Emitter[T]) Emit(v T) { (*engine.Emitter[T])(e).Emit(v) }

// EmitTargets is [Emitter.Emit] that also returns the ids of the tasks that got the tuple.
func (e *Emitter[T]) EmitTargets(v T) (tasks []int) { return e.engine().EmitTargets(v) }

// To returns the emitter that sends this stream to one task, named by its
// [Task.ID], which subscribes with [Stream.Direct].
func (e *Emitter[T]) To(task int) *Emitter[T] { return (*Emitter[T])(e.engine().To(task)) }

// Source says where the input came from. In Tick and Drain it is the zero Source.
func (e *Emitter[T]) Source() Source { return Source(e.engine().Source()) }

// Extend restarts the timeout of every open message that the input belongs to.
func (e *Emitter[T]) Extend() { e.engine().Extend() }

// Flush sends what the task has emitted and acked, now. It is only for a call
// that waits on the effect of its own emits.
func (e *Emitter[T]) Flush() { e.engine().Flush() }
