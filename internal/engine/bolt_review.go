package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

const reviewsPerTimeout = 40

var errNeverAcked = errors.New("it never acked the tuple; ack or fail each, in Drain at the latest")

// sweep reviews the held tuples, if it is time, and returns when to come again.
func (h *unackedTuples) sweep(now time.Duration, ending bool) time.Duration {
	t := h.task
	if h.shared {
		h.retireTicket()
	}
	if ending && !h.ending {
		h.ending, h.nextReview = true, min(h.nextReview, now)
	}
	if t.pending.Load() == 0 {
		if h.nextReview != never {
			h.nextReview = never
			h.exclusively(func() { h.review(now, 0) })
		}
		return never
	}
	period := max(t.patience/reviewsPerTimeout, time.Microsecond)
	if h.nextReview == never {
		h.nextReview = after(now, period)
	}
	if now < h.nextReview {
		return h.nextReview
	}
	// A bolt cannot ack while it is blocked, in a call or behind a full queue, so that time does not count.
	blocked := max(now-h.nextReview-t.patience/10, 0)
	if t.box.Waits.Running() {
		blocked += period
	}
	h.nextReview = after(now, period)
	collect := false
	h.exclusively(func() { collect = h.noteOverdue(h.review(now, blocked), now) })
	if collect {
		h.collect(now)
	}
	return h.nextReview
}

// review takes away the tuples that no message waits for, and shows the spouts
// those that are overdue. It returns how many of them a call may still work on.
func (h *unackedTuples) review(now, blocked time.Duration) (running int) {
	t := h.task
	var overdue map[ledger.Root]int32
	for ref, since := range h.table.All() {
		if h.shared && h.place(ref).emitted {
			h.place(ref).emitted, since = false, now
		}
		since = min(since+blocked, max(now, since))
		h.table.Renew(ref, since)
		_, roots := h.table.Find(ref)
		late, cancelled := now-since >= t.patience, t.run.allFailed(roots)
		if h.shared && (late || cancelled && h.ending) {
			if h.giveUpOn(h.place(ref)) && !h.ending {
				continue // its call gets a moment to fail the tuple, which spares the rest of the message
			}
			if h.isRunning(h.place(ref)) {
				running++
			}
		}
		switch {
		case h.mayDrop(ref, roots, cancelled, now-since):
			h.expire(ref)
		case late:
			if overdue == nil {
				overdue = map[ledger.Root]int32{}
			}
			for _, root := range roots {
				overdue[root]++
			}
		}
	}
	if overdue != nil || t.overdue.Load() != nil {
		t.overdue.Store(new(overdue))
	}
	if running == 0 {
		t.overdueCalls.Store(0)
	}
	h.showCounts()
	return running
}

func (h *unackedTuples) mayDrop(ref held.Ref, roots []ledger.Root, cancelled bool, age time.Duration) bool {
	t := h.task
	switch {
	case slices.Contains(roots, ledger.FromDrain):
		if lost := h.ending && age/2 >= t.patience && (!h.shared || t.MessageTimeout > 0 || h.place(ref).vacated); !lost {
			return false
		}
		t.failMessages(roots, t.cause(errNeverAcked, nil))
		return true
	case !h.shared:
		return cancelled
	case h.ending:
		return cancelled || len(roots) == 0 && age >= t.patience
	}
	return h.place(ref).vacated && (cancelled || len(roots) == 0)
}

// settledAt returns the time from which the bolts downstream may be told that
// input is dry. An asynchronous bolt should finish its tuples first, but unless
// the run is ending, a forgotten one must not hold everything up.
func (h *unackedTuples) settledAt(now time.Duration) time.Duration {
	if !h.shared {
		if h.ending && h.task.tick != nil && h.holdsFromDrain() { // a tick may yet finish it
			return never
		}
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if settled := h.task.acked.Load() + h.task.failed.Load() + h.task.queue.Finished(); settled != h.quietCount {
		h.quietCount, h.quietSince = settled, now
	}
	switch {
	case h.table.Len() == 0:
		return 0
	case h.ending:
		return never
	}
	return h.quietSince + h.task.patience/4
}

func (h *unackedTuples) holdsFromDrain() bool {
	for ref := range h.table.All() {
		if _, roots := h.table.Find(ref); slices.Contains(roots, ledger.FromDrain) {
			return true
		}
	}
	return false
}

func (h *unackedTuples) close() {
	h.exclusively(func() {
		if t := h.task; h.holdsFromDrain() && !t.run.aborted() {
			t.failMessages([]ledger.Root{ledger.FromDrain}, t.cause(errNeverAcked, nil))
		}
		h.closed = true
	})
}
