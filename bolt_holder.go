package gale

import (
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

// holder keeps the tuples that a Bolt's task holds, and carries out its acks.
//
// Until the bolt calls Async only the task's goroutine comes here. From then on
// shared is set, and mu guards the holder and the writing side of the outbox.
// Nobody waits for room while holding mu.
type holder struct {
	task   *boltTask
	shared bool
	mu     sync.Mutex

	table      held.Table
	limit      int    // tuples at once; 0 unless shared
	crowded    bool   // an emit forced a flush
	loose      bool   // the last untracked tuple that got no entry is not settled
	stray      Anchor // stands for that tuple once the holder is shared
	ending     bool
	closed     bool
	union      []ledger.Root
	one        [1]ledger.Root
	swept      uint64 // the run's failure count at the last sweep
	nextSweep  time.Duration
	quietSince time.Duration // see settledAt
	quietCount uint64
	_          flow.Pad
}

var errForeignAnchor = errors.New("used an anchor that another task was given; ack and anchor only a task's own tuples")

func (h *holder) share(limit int) {
	if !h.shared {
		h.shared = true
		h.task.box.Crowded = func() { h.crowded = true }
		if h.loose { // it takes a place like those that follow
			h.stray = Anchor{holder: h, ref: h.table.Add(nil, h.task.now)}
			h.publish()
		}
	}
	h.mu.Lock()
	raised := limit > h.limit
	h.limit = limit
	h.mu.Unlock()
	if raised {
		h.task.bell.Ring()
	}
}

// leave unlocks, and wakes the task to send what was written.
func (h *holder) leave() {
	h.mu.Unlock()
	h.task.bell.Ring()
}

func (h *holder) leaveAfterEmit() {
	crowded := h.crowded
	h.crowded = false
	h.leave()
	if crowded {
		h.task.box.WaitRoom()
	}
}

func (h *holder) exclusively(f func()) {
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	f()
}

func (h *holder) atLimit() (full bool) {
	h.exclusively(func() { full = h.limit > 0 && h.table.Len() >= h.limit })
	return full
}

// admit enters a tuple and sets *a, or reports false if the bolt has all that it takes.
func (h *holder) admit(a *Anchor, roots []ledger.Root) bool {
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.table.Len() >= h.limit {
			return false
		}
	} else if len(roots) == 0 {
		*a, h.loose = Anchor{}, true
		return true
	}
	if h.table.MustGrow() {
		h.expireMoot(h.task.now)
		h.table.Grow()
	}
	*a = Anchor{holder: h, ref: h.table.Add(roots, h.task.now)}
	if len(roots) > 0 {
		a.root = roots[0]
	}
	h.publish()
	return true
}

func (h *holder) publish() { h.task.pending.Store(uint64(h.table.Len())) }

// find treats an untracked tuple without an entry as held for ever.
func (h *holder) find(a Anchor) (held.State, []ledger.Root) {
	switch {
	case a.holder == nil:
		return held.Held, nil
	case a.holder != h:
		h.task.run.abort(h.task.errorIn(h.task.calling.Load(), errForeignAnchor))
		return held.Expired, nil
	case h.closed:
		return held.Expired, nil
	}
	state, roots := h.table.Find(a.ref)
	if state == held.Settled && roots == nil && a.root != 0 {
		h.one[0] = a.root
		roots = h.one[:]
	}
	return state, roots
}

// anchorQuickly handles the usual case of anchor: one held tuple.
func (h *holder) anchorQuickly(a Anchor) bool {
	if a.holder != h || h.closed {
		return false
	}
	state, roots := h.table.Find(a.ref)
	if state != held.Held || len(roots) != 1 {
		return false
	}
	h.task.box.SetRoot(a.root)
	return true
}

// anchor points the outbox at the anchors' messages, and reports whether to emit.
func (h *holder) anchor(anchors []Anchor) (live bool, err error) {
	live, h.union = len(anchors) == 0, h.union[:0]
	for _, a := range anchors {
		switch state, roots := h.find(a); state {
		case held.Held:
			live, h.union = true, append(h.union, roots...)
		case held.Settled:
			h.task.report(ErrEmitAfterAck)
			h.failAll(anchors, Permanent(ErrEmitAfterAck))
			return false, ErrEmitAfterAck
		case held.Expired:
		}
	}
	if len(anchors) > 1 {
		slices.Sort(h.union)
		h.union = slices.Compact(h.union)
	}
	h.task.box.SetRoots(h.union)
	return live, nil
}

// refuse ends the run for a mistake in the wiring.
func (h *holder) refuse(anchors []Anchor, mistake error) error {
	h.task.run.abort(h.task.errorIn(new("Emit"), mistake))
	h.failAll(anchors, mistake)
	return mistake
}

// emitPanicked deals with a panic in a key, conversion or custom grouping function.
func (h *holder) emitPanicked(anchors []Anchor, value any) error {
	if mistake, ok := value.(wiringError); ok {
		return h.refuse(anchors, mistake)
	}
	err := &PanicError{value, debug.Stack()}
	h.task.report(err)
	h.failAll(anchors, err)
	return err
}

// failAll fails the messages of a child that was not sent.
func (h *holder) failAll(anchors []Anchor, cause error) {
	for _, a := range anchors {
		_, roots := h.find(a)
		h.task.run.fail(roots, h.task.cause(cause))
	}
}

func (h *holder) ack(a Anchor) {
	state, roots := h.find(a)
	if state != held.Held {
		if state == held.Settled {
			h.task.report(ErrDoubleAck)
		}
		return
	}
	box := h.task.box
	for _, root := range roots {
		box.Ack(root, 1)
	}
	bump(&h.task.acked, 1)
	h.settle(a)
	// Not sent at once, so that a wrong emit later in this call still fails the message.
	if box.Slow() {
		box.Guard()
	}
}

func (h *holder) settle(a Anchor) {
	if a.holder == nil {
		a, h.stray, h.loose = h.stray, Anchor{}, false
		if state, _ := h.find(a); a.holder == nil || state != held.Held {
			return
		}
	}
	h.table.Settle(a.ref)
	h.publish()
}

func (h *holder) fail(a Anchor, cause error) {
	switch state, roots := h.find(a); state {
	case held.Held:
		h.task.report(cause)
		h.task.failTuple(roots, cause)
		h.settle(a)
	case held.Settled:
		h.task.report(ErrDoubleAck)
		h.task.run.fail(roots, h.task.cause(cause))
	case held.Expired:
	}
}

func (h *holder) extend(a Anchor) {
	h.task.signs.Add(1)
	if state, roots := h.find(a); state == held.Held && a.holder != nil {
		h.table.Renew(a.ref, h.task.run.clock())
		h.task.run.extend(roots)
	}
}

func (h *holder) expired(a Anchor) bool {
	state, roots := h.find(a)
	moot := h.task.run.allFailed(roots)
	if moot && state == held.Held { // the bolt may forget it now, so it must not keep its place
		h.table.Expire(a.ref)
		h.publish()
		h.task.bell.Ring()
	}
	return moot || state == held.Expired
}

// failHeld fails and takes away every held tuple, and returns how many there were.
func (h *holder) failHeld(cause error) (n int) {
	h.exclusively(func() {
		n = h.table.Len()
		for ref := range h.table.All() {
			_, roots := h.table.Find(ref)
			h.task.failTuple(roots, cause)
			h.table.Expire(ref)
		}
		h.publish()
	})
	return n
}

// sweep drops forgotten tuples, if it is time, and returns when to come again.
func (h *holder) sweep(now time.Duration, ending bool) time.Duration {
	if ending && !h.ending {
		h.ending, h.nextSweep = true, now
	}
	if h.task.pending.Load() == 0 {
		return never
	}
	if now >= h.nextSweep {
		h.nextSweep = now + h.task.patience/10
		h.exclusively(func() { h.expireMoot(now) })
	}
	return h.nextSweep
}

// expireMoot takes away the tuples that no message waits for. An asynchronous
// bolt is probably still working on them, so there they keep their place for
// one timeout, unless the run is ending.
func (h *holder) expireMoot(now time.Duration) {
	r := h.task.run
	failures := r.failures.Load()
	if !h.shared && failures == h.swept {
		return
	}
	h.swept = failures
	for ref, since := range h.table.All() {
		_, roots := h.table.Find(ref)
		overdue := now-since >= h.task.patience
		if len(roots) == 0 && overdue || r.allFailed(roots) && (overdue || h.ending || !h.shared) {
			h.table.Expire(ref)
		}
	}
	h.publish()
}

// settledAt returns the time from which the bolts downstream may be told that
// input is dry. An asynchronous bolt should finish its tuples first, but unless
// the run is ending, a forgotten one must not hold everything up.
func (h *holder) settledAt(now time.Duration) time.Duration {
	if !h.shared {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if settled := h.task.acked.Own() + h.task.failed.Own() + h.task.queue.Finished(); settled != h.quietCount {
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

func (h *holder) close() { h.exclusively(func() { h.closed = true }) }
