package gale

import (
	"context"
	"time"

	"github.com/gale/gale/internal/engine"
)

// Spout is a source of messages. T is their type, and ID what the spout knows
// them by. Each tracked message gets exactly one Ack or one Fail, on the task
// that emitted it. Emitting an id again starts an independent message.
//
// No method may block for long, since acks and timeouts wait meanwhile. Write a
// source that blocks as a [BlockingSpout].
type Spout[T, ID any] interface {
	// Next emits what is ready, one message or up to [SpoutOutput.Room], and
	// returns. After an emit it is called again at once; otherwise within 1 to 100
	// ms, unless it has asked with [SpoutOutput.WakeAfter] or [SpoutOutput.WakeOn].
	//
	// It returns [io.EOF] when there is no new input; it is called again after
	// each Fail, to replay. After an [Outage] error it is called again with
	// backoff. Any other error, or a panic in any method, ends the run.
	Next(ctx context.Context, out *SpoutOutput[T, ID]) error
	// Ack says that every tuple in the message's tree has been acked.
	Ack(id ID)
	// Fail says that the message was not fully processed. The cause is, or
	// wraps, a [*BoltError], a [*TimeoutError] or [ErrStopped].
	Fail(id ID, cause error)
}

// Activator is a spout that is told when calls to Next start and stop: at the
// beginning, around a pause, and when the run is stopping or its input is done.
// Acks and fails go on while it is inactive. An error ends the run.
type Activator[T, ID any] interface {
	Activate(ctx context.Context, out *SpoutOutput[T, ID]) error
	Deactivate(ctx context.Context, out *SpoutOutput[T, ID]) error
}

// AddSpout adds a [Spout] and returns its default stream. Each task calls
// prepare once; an error from it ends the run. No spout emits until every task
// of the topology is prepared.
func AddSpout[T, ID any, S Spout[T, ID]](t *Topology, name string, prepare func(Task) (S, error), options ...SpoutOption) Stream[T] {
	return Stream[T](engine.AddSpout(t.engine(), component(name, prepare, options, spoutMethods[T, ID]()), bindSpout[T, ID]))
}

func bindSpout[T, ID any](instance any, output *engine.SpoutOutput[T, ID]) engine.SpoutCalls[ID] {
	spout, out := instance.(Spout[T, ID]), (*SpoutOutput[T, ID])(output)
	calls := engine.SpoutCalls[ID]{Next: func(ctx context.Context) error { return spout.Next(ctx, out) }, Listener: spout}
	if a, ok := instance.(Activator[T, ID]); ok {
		calls.Activate = func(ctx context.Context) error { return a.Activate(ctx, out) }
		calls.Deactivate = func(ctx context.Context) error { return a.Deactivate(ctx, out) }
	}
	if l, ok := engine.Unwrapped(instance).(DeadLetterListener[ID]); ok {
		calls.DeadLettered = func(id ID, letter engine.DeadLetter) { l.DeadLettered(id, DeadLetter(letter)) }
	}
	return calls
}

// SpoutOutput is how a [Spout] emits. It stays the same for the life of the
// task, and may be kept for use in Ack and Fail, but not on other goroutines.
type SpoutOutput[T, ID any] engine.SpoutOutput[T, ID]

func (o *SpoutOutput[T, ID]) engine() *engine.SpoutOutput[T, ID] {
	return (*engine.SpoutOutput[T, ID])(o)
}

// SpoutSide returns a spout's output for a further stream.
func SpoutSide[T, Main, ID any](out *SpoutOutput[Main, ID], side Side[T]) *SpoutOutput[T, ID] {
	return (*SpoutOutput[T, ID])(engine.SpoutSide[T](out.engine(), string(side)))
}

// To returns the output that sends this stream to one task, named by its
// [Task.ID], which subscribes with [Stream.Direct].
func (o *SpoutOutput[T, ID]) To(task int) *SpoutOutput[T, ID] {
	return (*SpoutOutput[T, ID])(o.engine().To(task))
}

// Emit sends v as a tracked message.
func (o *SpoutOutput[T, ID]) Emit(v T, id ID) { (*engine.SpoutOutput[T, ID])(o).Emit(v, id) }

// EmitUntracked sends v with no guarantee: nothing comes back, and it does not count as pending.
func (o *SpoutOutput[T, ID]) EmitUntracked(v T) { o.engine().EmitUntracked(v) }

// Targets returns the ids of the tasks that got this output's last emit.
func (o *SpoutOutput[T, ID]) Targets() []int { return o.engine().Targets() }

// Reject sends input that cannot become a message, such as a malformed record,
// straight to the [DeadLetters] handler. Like any message it gets one Ack, once
// the handler has it, or one Fail. With no handler it ends the run.
func (o *SpoutOutput[T, ID]) Reject(value any, id ID, cause error) {
	o.engine().Reject(value, id, cause)
}

// Room is how many more messages this call to Next should emit. It is at least
// 1 when the call starts. Emitting more is allowed; far more waits for the bolts.
func (o *SpoutOutput[T, ID]) Room() int { return o.engine().Room() }

// WakeAfter, called in Next, asks for the next call after d, or at once for 0.
// A Fail still brings it forward.
func (o *SpoutOutput[T, ID]) WakeAfter(d time.Duration) { o.engine().WakeAfter(d) }

// WakeOn, called in Next, asks for the next call when signal delivers. Give the
// channel a buffer of one and send without blocking. Together with WakeAfter,
// whichever comes first wakes the spout.
func (o *SpoutOutput[T, ID]) WakeOn(signal <-chan struct{}) { o.engine().WakeOn(signal) }
