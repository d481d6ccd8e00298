package engine

import (
	"cmp"
	"time"

	"github.com/gale/gale/internal/ledger"
)

// SpoutOutput is one stream of a spout's task.
type SpoutOutput[T, ID any] struct {
	port    port[T]
	pending *pendingMessages[ID]
	values  []T // by slot, for retries
}

func spoutOutput[T, ID any](p *pendingMessages[ID], stream string) *SpoutOutput[T, ID] {
	if known := knownHandle[SpoutOutput[T, ID]](&p.Task, stream); known != nil {
		return known
	}
	return handleFor(&p.Task, stream, func(port port[T]) *SpoutOutput[T, ID] { return &SpoutOutput[T, ID]{port: port, pending: p} })
}

// SpoutSide returns the same task's output for another stream.
func SpoutSide[T, Main, ID any](out *SpoutOutput[Main, ID], stream string) *SpoutOutput[T, ID] {
	return spoutOutput[T](out.pending, stream)
}

// SpoutOutputOf returns a spout task's output for a stream. Only the task's goroutine may call it.
func SpoutOutputOf[T, ID any](t *Task, stream string) *SpoutOutput[T, ID] {
	return spoutOutput[T](t.loop.(interface{ self() *pendingMessages[ID] }).self(), stream)
}

//nolint:unused // called through a generic interface
func (b *pendingMessages[ID]) self() *pendingMessages[ID] { return b }

// To returns the output that sends this stream to one task.
func (o *SpoutOutput[T, ID]) To(task int) *SpoutOutput[T, ID] {
	return directHandle(&o.pending.Task, &o.port, task, func(p port[T]) *SpoutOutput[T, ID] { return &SpoutOutput[T, ID]{port: p, pending: o.pending} })
}

// Emit opens a message, and sends v as its first tuple.
func (o *SpoutOutput[T, ID]) Emit(v T, id ID) {
	p := o.pending
	root := p.open(id)
	if slot := int(root.Slot()); p.retrying {
		for slot >= len(o.values) {
			o.values = append(o.values, *new(T))
		}
		o.values[slot], p.messages[slot].keeper = v, o
	}
	o.port.Emit(v)
	p.opening = 0
	if bolt, ok := o.port.OnlyBolt(); ok {
		p.ledger.Add(root, bolt, 1)
	} else if !o.port.Count(p.ledger, root) {
		// A message that went nowhere is acked through the mail, never from inside Emit.
		p.mailbox.Post(ledger.Delta{Root: root})
	}
}

// EmitUntracked sends v with no message.
func (o *SpoutOutput[T, ID]) EmitUntracked(v T) {
	o.pending.box.SetRoot(0)
	o.port.Emit(v)
}

// Targets returns the ids of the tasks that got the last emit.
func (o *SpoutOutput[T, ID]) Targets() []int { return o.port.Targets() }

// Reject queues input for the dead-letter handler.
func (o *SpoutOutput[T, ID]) Reject(value any, id ID, cause error) {
	o.pending.reject(value, id, cmp.Or(cause, errNoCause))
}

// Room is how many more messages this call to Next should emit.
func (o *SpoutOutput[T, ID]) Room() int {
	p := o.pending
	return max(min(p.room(), maxRoom-int(p.box.Emitted()-p.callFrom)), 0)
}

// WakeAfter asks for the next call to Next after d.
func (o *SpoutOutput[T, ID]) WakeAfter(d time.Duration) {
	p := o.pending
	if p.asked, p.wakeAt = true, 0; d > 0 {
		p.wakeAt = after(p.run.clock(), d)
	}
}

// WakeOn asks for the next call to Next when signal delivers.
func (o *SpoutOutput[T, ID]) WakeOn(signal <-chan struct{}) {
	o.pending.asked, o.pending.signal = true, signal
}

// messageKeeper holds the values of messages that may be retried.
type messageKeeper[ID any] interface {
	drop(slot uint32)
	take(slot uint32) (value any, stream string, emit func(ID))
}

//nolint:unused // called through the generic interface messageKeeper
func (o *SpoutOutput[T, ID]) drop(slot uint32) { o.values[slot] = *new(T) }

//nolint:unused // called through the generic interface messageKeeper
func (o *SpoutOutput[T, ID]) take(slot uint32) (any, string, func(ID)) {
	v, stream := o.values[slot], ""
	o.drop(slot)
	if o.port.outlet != nil {
		stream = o.port.outlet.Name
	}
	return v, stream, func(id ID) { o.Emit(v, id) }
}
