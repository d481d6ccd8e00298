package engine

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

// unackedTuples keeps the tuples that a bolt's task holds, and carries out its acks.
//
// Until the bolt calls Async only the task's goroutine comes here. From then on
// shared is set, and mu guards all of this and the writing side of the outbox.
// Nobody waits for room while holding mu.
type unackedTuples struct {
	task   *boltTask
	shared bool
	mu     sync.Mutex

	table      held.Table
	keeper     tupleKeeper
	ticket     *ticket     // of every tuple, until shared
	unanchored ledger.Root // for what is emitted with no tracked anchor
	loose      bool        // the last untracked tuple that got no entry is not settled
	stray      Anchor      // stands for that tuple once shared
	acked      int         // since showCounts
	ending     bool
	closed     bool
	union      []ledger.Root
	one        [1]ledger.Root
	nextReview time.Duration

	// Once shared.
	limit          int // tuples at once
	places         []place
	vacated        int  // tuples that are held and take no place
	crowded        bool // an emit forced a flush
	overdueSince   time.Duration
	nextCollection time.Duration
	quietSince     time.Duration // see settledAt
	quietCount     uint64
	_              flow.Pad
}

func (h *unackedTuples) init(task *boltTask, keeper tupleKeeper) {
	h.task, h.keeper, h.ticket = task, keeper, &ticket{holder: h}
	h.nextReview, h.overdueSince = never, never
	task.box.OpenAckLog()
}

var errForeignAnchor = errors.New("used an anchor that another task was given; ack and anchor only a task's own tuples")

// changed publishes the counts, unless the task is fast: then its loop soon does.
func (h *unackedTuples) changed() {
	if h.shared || h.task.box.Slow() {
		h.showCounts()
	}
}

func (h *unackedTuples) publish() {
	if !h.shared {
		h.showCounts()
	}
}

func (h *unackedTuples) showCounts() {
	if h.acked > 0 {
		h.task.acked.Add(uint64(h.acked))
		h.acked = 0
	}
	h.task.pending.Store(uint64(h.table.Len()))
}

func (h *unackedTuples) setUnanchored(root ledger.Root) {
	h.exclusively(func() { h.unanchored = root })
}

// find treats an untracked tuple without an entry as held for ever.
func (h *unackedTuples) find(a Anchor) (held.State, []ledger.Root) {
	switch {
	case a.ticket == nil:
		return held.Held, nil
	case a.ticket.holder != h:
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
func (h *unackedTuples) anchorQuickly(a Anchor) bool {
	if a.ticket != h.ticket || h.closed {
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
func (h *unackedTuples) anchor(anchors []Anchor) (live bool, err error) {
	live, h.union = len(anchors) == 0, h.union[:0]
	for _, a := range anchors {
		switch state, roots := h.find(a); state {
		case held.Held:
			if live, h.union = true, append(h.union, roots...); h.shared && a.ticket != nil {
				h.place(a.ref).emitted = true
			}
		case held.Settled:
			h.task.ReportError(ErrEmitAfterAck)
			h.failAll(anchors, Mark(ErrEmitAfterAck, ErrPermanent))
			return false, ErrEmitAfterAck
		case held.Expired:
		}
	}
	if len(anchors) > 1 {
		slices.Sort(h.union)
		h.union = slices.Compact(h.union)
	}
	if h.task.box.SetRoots(h.union); len(h.union) == 0 {
		h.task.box.SetRoot(h.unanchored)
	}
	return live, nil
}

// failAll fails the messages of a child that was not sent.
func (h *unackedTuples) failAll(anchors []Anchor, cause error) {
	for _, a := range anchors {
		_, roots := h.find(a)
		h.task.failMessages(roots, h.task.cause(cause, nil))
	}
}

func (h *unackedTuples) ack(a Anchor) {
	state, roots := h.find(a)
	if state != held.Held {
		if state == held.Settled {
			h.task.ReportError(ErrDoubleAck)
		}
		return
	}
	h.acked++
	h.release(roots)
	h.settle(a)
}

// release takes a tuple out of its messages' trees.
func (h *unackedTuples) release(roots []ledger.Root) {
	box := h.task.box
	for _, root := range roots {
		box.Ack(root)
	}
	// Not sent at once, so that a wrong emit later in this call still fails the message.
	if box.Slow() {
		box.Guard()
	}
}

func (h *unackedTuples) settle(a Anchor) {
	if a.ticket == nil {
		a, h.stray, h.loose = h.stray, Anchor{}, false
		if state, _ := h.find(a); a.ticket == nil || state != held.Held {
			h.changed()
			return
		}
	}
	if h.task.keepsValues {
		h.keeper.drop(a.ref)
	}
	h.table.Settle(a.ref)
	h.changed()
}

// expire takes a tuple away from the bolt. Whatever the bolt then does with it is ignored.
func (h *unackedTuples) expire(ref held.Ref) {
	if h.shared && h.place(ref).vacated {
		*h.place(ref) = place{}
		h.vacated--
	}
	h.keeper.drop(ref)
	h.table.Expire(ref)
}

func (h *unackedTuples) fail(a Anchor, cause error) {
	switch state, roots := h.find(a); state {
	case held.Held:
		t := h.task
		if t.calls.cancelled.Load() || h.shared && a.ticket != nil && h.place(a.ref).ticket == nil && t.MessageTimeout > 0 {
			cause = t.hangError(cause)
		}
		if t.ReportError(cause); a.ticket == nil {
			t.failTuple(failedTuple{}, cause)
		} else {
			h.failEntry(a.ref, cause)
		}
		h.settle(a)
	case held.Settled:
		h.task.ReportError(ErrDoubleAck)
		h.task.failMessages(roots, h.task.cause(cause, nil))
	case held.Expired:
	}
}

func (h *unackedTuples) failEntry(ref held.Ref, cause error) {
	t := h.keeper.describe(ref)
	if _, t.roots = h.table.Find(ref); h.task.failTuple(t, cause) == flow.Refused {
		h.release(t.roots)
	}
}

// takeBack fails a tuple that the bolt may believe it still holds.
func (h *unackedTuples) takeBack(ref held.Ref, cause error) {
	h.failEntry(ref, cause)
	h.expire(ref)
	h.changed()
}

func (h *unackedTuples) extend(a Anchor) {
	h.task.heartbeats.Add(1)
	if state, roots := h.find(a); state == held.Held && a.ticket != nil {
		h.table.Renew(a.ref, h.task.run.clock())
		h.task.run.extend(roots)
	}
}

func (h *unackedTuples) expired(a Anchor) bool {
	state, roots := h.find(a)
	cancelled := h.task.run.allFailed(roots)
	if cancelled && state == held.Held { // the bolt may forget it now, so it must not keep its place
		h.expire(a.ref)
		h.changed()
		h.task.bell.Ring()
	}
	return cancelled || state == held.Expired
}

// failHeld fails every held tuple, and returns how many there were. Those of an
// asynchronous bolt keep their places, since their calls go on.
func (h *unackedTuples) failHeld(cause error) (n int) {
	h.exclusively(func() {
		n = h.table.Len()
		for ref := range h.table.All() {
			if _, roots := h.table.Find(ref); h.shared {
				h.task.failMessages(roots, h.task.cause(cause, nil))
			} else {
				h.takeBack(ref, cause)
			}
		}
	})
	return n
}
