// Package flow moves tuples between tasks, and their counts back to the spouts.
//
// A task writes tuples into one SendBuffer per receiving task, and acks into its
// Outbox. A flush turns both into ledger deltas, posts those to the spout
// tasks' Mailboxes, and only then pushes the chunks into the receivers'
// Inboxes. That order is what keeps a tree from ending early: a tuple is
// counted before anyone can ack it, and never after its parent's ack.
//
// Writing takes no lock. Buffers and the ack log only grow between flushes, and
// each publishes its length atomically, so a watchdog can copy out what a task
// wrote before it blocked in user code.
//
// Lock order: Outbox, then one Mailbox, Inbox or Outbox downstream. Nothing
// waits while it holds an Outbox.
package flow

// Pad keeps the fields around it on separate cache lines, including the pairs
// that processors prefetch together.
type Pad struct{ _ [128]byte }

// Bell wakes one goroutine. Rings that nobody has heard yet merge into one.
type Bell chan struct{}

// NewBell returns a silent bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
