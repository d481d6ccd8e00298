package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// failedTuple is a tuple that a bolt has failed.
type failedTuple struct {
	roots  []ledger.Root
	source *Source // nil if the engine no longer has the value
	value  any
	history
}

// tupleRetries holds the tuples that a task is to be given again. They stay
// counted in their messages' trees meanwhile. Any goroutine may add to it.
type tupleRetries struct {
	count atomic.Int64
	mu    sync.Mutex
	queue dueQueue[failedTuple]
}

func (b *boltTask) cause(err error, value any) error {
	if b.down.Load() != nil {
		err = Mark(err, ErrOutage)
	}
	return b.run.topology.errors.Bolt(b.Component, b.Index, err, value)
}

// failTuple decides what becomes of a failed tuple, and tells its messages. If
// the answer is flow.Refused, the caller must ack the tuple.
func (b *boltTask) failTuple(t failedTuple, err error) flow.Verdict {
	b.failed.Add(1)
	cause := b.cause(err, t.value)
	policy, retrying := b.policyFor(t.roots)
	if !retrying || t.source == nil || !b.retriesAlone(t, cause) || b.run.allFailed(t.roots) {
		return b.failMessages(t.roots, cause)
	}
	wait, again := t.add(cause, policy)
	if !again {
		b.run.post(t.roots, flow.Failure{Cause: cause, Verdict: flow.Refused, Bolt: b.node.column, Attempts: t.blamed})
		return flow.Refused
	}
	t.roots = slices.Clone(t.roots)
	b.run.post(t.roots, flow.Failure{Cause: cause, Verdict: flow.Retried, Wait: wait})
	b.retries.mu.Lock()
	defer b.retries.mu.Unlock()
	b.retries.queue.add(t, after(b.run.clock(), wait))
	b.countRetry(t, 1)
	return flow.Retried
}

// retriesAlone reports whether the bolt gets just this tuple again, in place of a
// replay of its message. A replay repeats all that the message has caused, so it
// is only for a bolt's own verdict on a message, on a path with no other branch.
func (b *boltTask) retriesAlone(t failedTuple, cause error) bool {
	if len(t.roots) == 0 {
		return isHang(cause) || t.isRetry()
	}
	_, panicked := b.run.topology.errors.AsPanic(cause)
	return b.node.besideOthers || t.isRetry() || slices.Contains(t.roots, ledger.FromDrain) ||
		panicked || isHang(cause) || errors.Is(cause, ErrOutage)
}

// failMessages fails the messages of a tuple that the bolt does not get again.
// Where no replay will follow, the rest of their trees must not be skipped.
func (b *boltTask) failMessages(roots []ledger.Root, cause error) flow.Verdict {
	failure := flow.Failure{Cause: cause, Bolt: b.node.column, Attempts: 1}
	_, retrying := b.policyFor(roots)
	if errors.Is(cause, ErrPermanent) && !errors.Is(cause, ErrOutage) && (retrying || b.node.besideOthers && !b.scoped) {
		failure.Verdict = flow.Refused
	}
	b.run.post(roots, failure)
	return failure.Verdict
}

// policyFor reports whether the engine retries for all of a tuple's messages, and
// how. A tuple that no spout answers for follows the spouts that feed the bolt.
func (b *boltTask) policyFor(roots []ledger.Root) (policy RetryPolicy, retrying bool) {
	policy = b.policy
	for _, root := range roots {
		if root == ledger.FromDrain {
			continue
		}
		own := b.run.owners[root.Owner()].retry
		if own == nil {
			return policy, false
		}
		policy = *own
	}
	return policy, !b.scoped
}

func (b *boltTask) countRetry(t failedTuple, n int64) {
	b.retries.count.Add(n)
	if len(t.roots) > 0 && t.roots[0] != ledger.FromDrain {
		b.run.owners[t.roots[0].Owner()].spout.tupleRetries.Add(n)
	}
}

// nextRetry returns when the first waiting tuple is due, and whether an outage made it wait.
func (b *boltTask) nextRetry() (due time.Duration, excused bool) {
	if b.retries.count.Load() == 0 {
		return never, false
	}
	b.retries.mu.Lock()
	defer b.retries.mu.Unlock()
	first, due := b.retries.queue.first()
	return due, first.excused > 0
}

func (b *boltTask) takeRetry() failedTuple {
	b.retries.mu.Lock()
	defer b.retries.mu.Unlock()
	t := b.retries.queue.take()
	b.countRetry(t, -1)
	return t
}

// dropCancelledRetries forgets the waiting tuples whose messages have all failed.
func (b *boltTask) dropCancelledRetries() {
	b.retries.mu.Lock()
	defer b.retries.mu.Unlock()
	b.retries.queue.drop(func(t failedTuple) bool {
		cancelled := b.run.allFailed(t.roots)
		if cancelled {
			b.countRetry(t, -1)
		}
		return cancelled
	})
}

// post tells a tuple's messages of its failure. What came from a Drain has no
// message to be replayed, so there Run must tell.
func (r *run) post(roots []ledger.Root, failure flow.Failure) {
	for _, failure.Root = range roots {
		if failure.Root != ledger.FromDrain {
			r.mailboxes[failure.Root.Owner()].Report(failure)
		} else if failure.Verdict != flow.Retried {
			r.record(fmt.Errorf("%w: %w", ErrLost, failure.Cause))
		}
	}
}
