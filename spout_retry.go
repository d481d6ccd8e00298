package gale

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/hook"
)

// RetryPolicy says how a failed message is retried. The zero value is the
// default: 6 attempts over about 3 seconds.
//
// Failures that match [ErrOutage] use up no attempts. Neither does being held
// by a task while another tuple makes it panic.
type RetryPolicy struct {
	// Attempts is how often a message is tried in all. 1 means no retry, and a negative number no limit.
	Attempts int
	// Backoff is the wait before the first retry, 100 ms by default. It doubles each time.
	Backoff time.Duration
	// MaxBackoff is the longest wait, 10 seconds by default. During an outage it is at most 2 seconds.
	MaxBackoff time.Duration
}

const maxOutageBackoff = 2 * time.Second

func (p RetryPolicy) withDefaults() RetryPolicy {
	p.Attempts, p.Backoff = cmp.Or(p.Attempts, 6), cmp.Or(p.Backoff, 100*time.Millisecond)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(p.Backoff, 10*time.Second))
	return p
}

// DeadLetter is a message that could not be processed.
type DeadLetter struct {
	Component string // the spout; in a transactional topology, whoever rejected the record
	Stream    string // empty for input that never became a message
	Origin    string // the message's id as fmt.Sprint shows it, such as a file and line
	Value     any
	Cause     error
	Attempts  int
}

// history counts a message's failures so far.
type history struct {
	blamed  int32 // those that used up an attempt
	excused int32
}

func (h history) isRetry() bool { return h.blamed|h.excused != 0 }

// retry is a message that waits to be emitted again, or, if emit is nil, for the dead-letter handler.
type retry[ID any] struct {
	history
	id     ID
	value  any
	stream string
	emit   func(ID, history)
	cause  error
	outage bool
	due    time.Duration
	order  uint64 // keeps those due together in the order they failed
}

type retryHeap[ID any] []*retry[ID]

func (h retryHeap[ID]) Len() int      { return len(h) }
func (h retryHeap[ID]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h retryHeap[ID]) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].due, h[j].due), cmp.Compare(h[i].order, h[j].order)) < 0
}
func (h *retryHeap[ID]) Push(r any) { *h = append(*h, r.(*retry[ID])) }
func (h *retryHeap[ID]) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return r
}

// retries is a spout task's state for Retry and DeadLetters.
type retries[ID any] struct {
	retrying    bool
	policy      RetryPolicy
	waiting     retryHeap[ID]
	scheduled   uint64
	inOutage    int // of those waiting
	retriesOpen int
	givingUp    bool
}

func (b *spoutBook[ID]) schedule(r *retry[ID]) {
	p := b.policy
	r.outage = errors.Is(r.cause, ErrOutage)
	switch {
	case b.givingUp || errors.Is(r.cause, ErrStopped):
		b.giveUp(r)
	case r.outage || errors.Is(r.cause, errBystander):
		r.excused = min(r.excused+1, 1<<20)
		b.wait(r, backoff.Delay(int(r.excused), p.Backoff, min(p.MaxBackoff, maxOutageBackoff)))
	default:
		r.blamed = min(r.blamed+1, 1<<30)
		if errors.Is(r.cause, ErrPermanent) || p.Attempts > 0 && int(r.blamed) >= p.Attempts {
			r.emit = nil
			b.wait(r, 0)
		} else {
			b.wait(r, backoff.Delay(int(r.blamed), p.Backoff, p.MaxBackoff))
		}
	}
}

func (b *spoutBook[ID]) wait(r *retry[ID], d time.Duration) {
	b.scheduled++
	r.due, r.order = after(b.now, d), b.scheduled
	if r.outage {
		b.inOutage++
	}
	heap.Push(&b.waiting, r)
}

func (b *spoutBook[ID]) nextRetry() *retry[ID] {
	r := heap.Pop(&b.waiting).(*retry[ID])
	if r.outage {
		b.inOutage--
	}
	return r
}

func (b *spoutBook[ID]) reject(value any, id ID, cause error) {
	b.report(cause)
	b.wait(&retry[ID]{id: id, value: value, cause: cause}, 0)
}

// retryDue does what is due, and returns when more will be. Retries never wait
// for new messages to be acked; they only have a limit among themselves, so that
// a flood of them does not time out again.
func (b *spoutBook[ID]) retryDue() time.Duration {
	for len(b.waiting) > 0 && !b.run.aborted() {
		first := b.waiting[0]
		switch {
		case first.due > b.now:
			return first.due
		case first.emit == nil:
			b.bury(b.nextRetry())
			return b.now // the handler may be slow: look at the mail in between
		case b.box.Blocked():
			return never
		case b.window != nil && b.retriesOpen >= b.window.Limit():
			b.limited = true
			return never
		}
		b.nextRetry()
		b.retriesOpen++
		b.tell(inNext, func() error {
			first.emit(first.id, first.history)
			return nil
		})
	}
	return never
}

// bury hands a message to the dead-letter handler.
func (b *spoutBook[ID]) bury(r *retry[ID]) {
	handler := b.settings.deadLetters
	letter := DeadLetter{b.node.name, r.stream, fmt.Sprint(r.id), r.value, r.cause, int(r.blamed)}
	if wrapper, ok := r.value.(hook.Wrapper); ok {
		letter.Value = wrapper.Wrapped()
	}
	if handler == nil {
		b.run.stop(fmt.Errorf("gale: %v: message %.*s cannot be processed: %w; fix the cause, or set gale.DeadLetters to put such messages aside",
			b, longestID, letter.Origin, r.cause))
		b.tellFail(r.id, r.cause)
		return
	}
	ctx := b.ctx
	if b.givingUp {
		ctx = context.WithoutCancel(ctx)
	}
	_, err := b.call(inHandler, func() error {
		b.run.handlerTurn <- struct{}{}
		defer func() { <-b.run.handlerTurn }()
		return handler(ctx, letter)
	})
	b.now = b.run.clock()
	switch {
	case err == nil:
		b.publishDeadLetter(letter)
		b.tell(inAck, func() error {
			b.listener.Ack(r.id)
			return nil
		})
	case errors.Is(err, ErrOutage) && !b.givingUp:
		b.report(err)
		r.excused, r.outage = min(r.excused+1, 1<<20), true
		b.wait(r, backoff.Outage(int(r.excused)))
	default:
		b.report(err)
		b.run.stop(b.errorIn(inHandler, err))
		b.tellFail(r.id, r.cause)
	}
}

// forgetful is a spout that cannot emit a message again in a later run.
type forgetful interface{ cannotReplay() bool }

func (b *spoutBook[ID]) giveUp(r *retry[ID]) {
	if !errors.Is(r.cause, ErrStopped) {
		r.cause = fmt.Errorf("%w: %w", ErrStopped, r.cause)
	}
	if f, ok := b.instance.(forgetful); ok && f.cannotReplay() && b.settings.deadLetters != nil {
		b.bury(r)
	} else {
		b.tellFail(r.id, r.cause)
	}
}

func (b *spoutBook[ID]) dropRetries() {
	for range len(b.waiting) {
		b.giveUp(b.nextRetry())
	}
}

func (b *spoutBook[ID]) publishDeadLetter(letter DeadLetter) {
	b.node.deadLetters.Add(1)
	b.reports.Lock()
	defer b.reports.Unlock()
	recent := append(b.spout.deadLetters, DeadLetterStats{
		Time: time.Now(), Origin: fmt.Sprintf("%.*s", longestID, letter.Origin), Cause: letter.Cause.Error(),
	})
	b.spout.deadLetters = recent[max(len(recent)-recentErrors, 0):]
}
