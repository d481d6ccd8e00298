package gale

import (
	"context"
	"reflect"
	"time"

	"github.com/gale/gale/internal/ledger"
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

// AddSpout adds a [Spout] and returns its default stream. Each task calls
// prepare once; an error from it ends the run. No spout emits until every task
// of the topology is prepared.
func AddSpout[T, ID any, S Spout[T, ID]](t *Topology, name string, prepare func(Task) (S, error), options ...SpoutOption) Stream[T] {
	return add[T](t, &component{
		name: name, kind: KindSpout, settings: newSettings(options),
		hasPrepare: prepare != nil, instance: reflect.TypeFor[S](), optional: spoutMethods[T, ID](),
		newTasks: func(n *node) {
			for i := range n.taskIDs {
				newSpoutTask[T, ID](n, i, erase(prepare))
			}
		},
	})
}

// SpoutOutput is how a [Spout] emits. It stays the same for the life of the
// task, and may be kept for use in Ack and Fail, but not on other goroutines.
type SpoutOutput[T, ID any] struct {
	port   port[T]
	book   *spoutBook[ID]
	values []T // by slot, for retries
}

// SpoutSide returns a spout's output for a further stream.
func SpoutSide[T, Main, ID any](out *SpoutOutput[Main, ID], side Side[T]) *SpoutOutput[T, ID] {
	book := out.book
	if known := knownHandle[SpoutOutput[T, ID]](&book.task, string(side)); known != nil {
		return known
	}
	return handleFor(&book.task, string(side), func(p port[T]) *SpoutOutput[T, ID] { return &SpoutOutput[T, ID]{port: p, book: book} })
}

// To returns the output that sends this stream to one task, named by its
// [Task.ID], which subscribes with [Stream.Direct].
func (o *SpoutOutput[T, ID]) To(task int) *SpoutOutput[T, ID] {
	return directHandle(&o.book.task, &o.port, task, func(p port[T]) *SpoutOutput[T, ID] { return &SpoutOutput[T, ID]{port: p, book: o.book} })
}

// Emit sends v as a tracked message.
func (o *SpoutOutput[T, ID]) Emit(v T, id ID) { o.emit(v, id, history{}) }

// EmitUntracked sends v with no guarantee: nothing comes back, and it does not count as pending.
func (o *SpoutOutput[T, ID]) EmitUntracked(v T) {
	o.book.box.SetRoot(0)
	o.port.Emit(v)
}

// Targets returns the ids of the tasks that got this output's last emit.
func (o *SpoutOutput[T, ID]) Targets() []int { return o.port.Targets() }

// Reject sends input that cannot become a message, such as a malformed record,
// straight to the [DeadLetters] handler. Like any message it gets one Ack, once
// the handler has it, or one Fail. With no handler it ends the run.
func (o *SpoutOutput[T, ID]) Reject(value any, id ID, cause error) {
	if cause == nil {
		cause = errNoCause
	}
	o.book.reject(value, id, cause)
}

// Room is how many more messages this call to Next should emit. It is at least
// 1 when the call starts. Emitting more is allowed; far more waits for the bolts.
func (o *SpoutOutput[T, ID]) Room() int {
	b := o.book
	return max(min(b.room(), maxRoom-int(b.box.Emitted()-b.callFrom)), 0)
}

// WakeAfter, called in Next, asks for the next call after d, or at once for 0.
// A Fail still brings it forward.
func (o *SpoutOutput[T, ID]) WakeAfter(d time.Duration) {
	o.book.asked = true
	o.book.wakeAt = 0
	if d > 0 {
		o.book.wakeAt = after(o.book.run.clock(), d)
	}
}

// WakeOn, called in Next, asks for the next call when signal delivers. Give the
// channel a buffer of one and send without blocking. Together with WakeAfter,
// whichever comes first wakes the spout.
func (o *SpoutOutput[T, ID]) WakeOn(signal <-chan struct{}) {
	o.book.asked = true
	o.book.signal = signal
}

func (o *SpoutOutput[T, ID]) emit(v T, id ID, past history) {
	book := o.book
	root := book.open(id, past)
	if slot := int(root.Slot()); book.retrying {
		for slot >= len(o.values) {
			o.values = append(o.values, *new(T))
		}
		o.values[slot], book.messages[slot].keeper = v, o
	} else if book.node.coordinator {
		book.scope(root, v)
	}
	o.port.Emit(v)
	book.opening = 0
	if bolt, ok := o.port.OnlyBolt(); ok {
		book.ledger.Add(root, bolt, 1)
	} else if !o.port.Count(book.ledger, root) {
		// A message that went nowhere is acked through the mail, never from inside Emit.
		book.mailbox.Post(ledger.Delta{Root: root})
	}
}

// keeper holds the values of messages that may be retried.
type keeper[ID any] interface {
	drop(slot uint32)
	take(slot uint32) (value any, stream string, emit func(ID, history))
}

//nolint:unused // called through the generic interface keeper
func (o *SpoutOutput[T, ID]) drop(slot uint32) { o.values[slot] = *new(T) }

//nolint:unused // called through the generic interface keeper
func (o *SpoutOutput[T, ID]) take(slot uint32) (any, string, func(ID, history)) {
	v, stream := o.values[slot], ""
	o.drop(slot)
	if o.port.outlet != nil {
		stream = o.port.outlet.Name
	}
	return v, stream, func(id ID, past history) { o.emit(v, id, past) }
}
