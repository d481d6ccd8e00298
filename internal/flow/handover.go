package flow

import (
	"slices"

	"github.com/gale/gale/internal/ledger"
)

// Handover is a send buffer whose chunks the sender's goroutine may execute itself.
//
// Such a chunk is usually acked whole within microseconds, and its counts and acks
// would only cancel in the ledgers. So neither is posted. The receiver's outbox owes
// the counts, and carries the acks of the chunk's parents, which keep the trees open
// meanwhile. Any flush posts both, unless Repay has struck out the counts by then.
type Handover struct {
	from, to *Outbox
	buffer   buffer
	queue    *Queue
	rests    uint64 // the sender's, at the last Make
}

// HandoverTo returns the way from b to the task that has the given queue and outbox.
func (b *Outbox) HandoverTo(queue *Queue, to *Outbox) Handover {
	return Handover{from: b, to: to, buffer: b.buffers[slices.Index(b.targets, queue)], queue: queue}
}

// Waiting is how many tuples the buffer holds.
func (h *Handover) Waiting() int { return h.buffer.unsent() }

// Limit is the most that the buffer grows to hold.
func (h *Handover) Limit() int { return h.buffer.limit() }

// Make puts the buffer's chunk first in the receiver's queue, with no ring, and flushes
// and parks the sender. It reports false if it did nothing. The caller must keep the
// receiver from executing until Make returns, and then be its writer.
//
// Acked says that the parents of all the tuples are acked. A later ack could
// otherwise overtake the counts.
func (h *Handover) Make(acked bool) bool {
	b, to := h.from, h.to
	b.mu.Lock()
	defer b.mu.Unlock()
	var runs []Run
	if h.queue.Backlog() == 0 { // the chunk must not overtake the sender's earlier ones
		runs, _ = h.buffer.cut(true)
	}
	if runs == nil {
		return false
	}
	h.buffer.send(handed)
	var carried []ledger.Delta
	if acked = acked && b.owed == nil; acked {
		carried, b.carried = b.takeAckedRuns(b.carried, int(b.runsAcked.Load())), nil
	} else {
		b.deltas = appendDeltas(b.deltas, runs, to.bolt, 1)
	}
	b.collect(true)
	b.lookUp.Store(b.eager.Load())
	b.watchdog.idle = true

	to.mu.Lock()
	defer to.mu.Unlock()
	if acked {
		to.owed, to.carried, b.carried = runs, carried, to.carried
	}
	if h.rests != b.rests { // the receiver has been idle if the sender has
		h.rests = b.rests
		to.rests++
	}
	return true
}

// Repay is for a task that has acked all of the chunk that it was handed. It, or a
// flush, must come before the chunk goes back to the inbox.
func (b *Outbox) Repay() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owed != nil {
		b.owed, b.runsTaken = nil, int(b.runsAcked.Load())
	}
}
