package engine

import (
	"context"
	"fmt"
	"runtime"
	"time"
	"weak"

	"github.com/gale/gale/internal/held"
)

// ticket is what an Anchor points to. All of a task's tuples share one until
// the bolt calls Async; from then on each place has its own.
//
// An overdue tuple keeps its place, since its call may still be running. But the
// engine then lets go of the ticket. If the collector takes it, no Anchor is
// left, so no call can ever ack the tuple, and the place is free.
type ticket struct {
	holder *unackedTuples
	ctx    context.Context // nil in the shared one
	cancel context.CancelFunc
}

// place is an asynchronous bolt's state for one entry of its table. Tickets are
// reused, so a tuple costs no allocation.
type place struct {
	ticket   *ticket // nil once the tuple is overdue
	released weak.Pointer[ticket]
	emitted  bool // since the last review
	vacated  bool
}

func (h *unackedTuples) share(limit int) {
	if !h.shared {
		h.shared = true
		h.task.box.Crowded = func() { h.crowded = true }
		if h.loose { // it takes a place like those that follow
			h.stray = Anchor{ticket: h.ticket, ref: h.table.Add(nil, h.task.now)}
		}
		h.showCounts()
		for ref := range h.table.All() {
			h.place(ref).ticket = h.ticket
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

// retireTicket leaves the context of the calls so far to the tuples that they were
// given, so that ending it harms no later call. It comes between calls.
func (h *unackedTuples) retireTicket() {
	if h.ticket != nil {
		h.ticket.cancel, h.ticket = h.task.calls.renew(), nil
	}
}

func (h *unackedTuples) place(ref held.Ref) *place {
	for ref.Index() >= len(h.places) {
		h.places = append(h.places, place{})
	}
	return &h.places[ref.Index()]
}

func (h *unackedTuples) ticketFor(ref held.Ref) *ticket {
	p := h.place(ref)
	if t := p.ticket; t == nil || t.ctx == nil || t.ctx.Err() != nil {
		*p = place{ticket: &ticket{holder: h}}
		p.ticket.ctx, p.ticket.cancel = context.WithCancel(h.task.calls.ctx)
	}
	p.emitted = false
	return p.ticket
}

func (h *unackedTuples) isFull() bool { return h.shared && h.table.Len()-h.vacated >= h.limit }

func (h *unackedTuples) atLimit() (full bool) {
	h.exclusively(func() { full = h.isFull() })
	return full
}

// giveUpOn ends the context of a tuple's call. It reports false if that was done before.
func (h *unackedTuples) giveUpOn(p *place) bool {
	if p.ticket == nil {
		return false
	}
	if h.task.MessageTimeout > 0 {
		p.ticket.cancel()
	}
	p.released, p.ticket = weak.Make(p.ticket), nil
	return true
}

// isRunning reports whether anything can still ack an overdue tuple, and otherwise frees its place.
func (h *unackedTuples) isRunning(p *place) bool {
	if !p.vacated && p.released.Value() == nil {
		p.vacated = true
		h.vacated++
	}
	return !p.vacated
}

// noteOverdue takes the number of overdue calls that may still be running. It
// reports whether the task should look again after a collection, as it stands still.
func (h *unackedTuples) noteOverdue(calls int, now time.Duration) (collect bool) {
	t := h.task
	switch {
	case calls == 0:
		t.overdueCalls.Store(0)
		h.overdueSince = never
	case h.overdueSince == never:
		h.overdueSince = now
	case now-h.overdueSince >= t.patience/10 && t.MessageTimeout > 0 && t.overdueCalls.Swap(int64(calls)) == 0:
		t.ReportError(fmt.Errorf("%d asynchronous calls have made no progress for %v, and keep their places although their contexts have ended; ack or fail each tuple", calls, t.patience))
	}
	if calls == 0 || !h.isFull() || now < h.nextCollection {
		return false
	}
	h.nextCollection = after(now, t.patience)
	return true
}

func (h *unackedTuples) collect(now time.Duration) {
	runtime.GC()
	h.exclusively(func() { h.review(now, 0) })
}

// leave unlocks, and wakes the task to send what was written.
func (h *unackedTuples) leave() {
	h.mu.Unlock()
	h.task.bell.Ring()
}

func (h *unackedTuples) leaveAfterEmit() {
	crowded := h.crowded
	h.crowded = false
	h.leave()
	if crowded {
		h.task.box.WaitRoom()
	}
}

func (h *unackedTuples) exclusively(f func()) {
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	f()
}
