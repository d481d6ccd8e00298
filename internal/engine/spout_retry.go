package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/internal/backoff"
)

// DeadLetter is a message that could not be processed.
type DeadLetter struct {
	Component, Stream, Origin string
	Value                     any
	Cause                     error
	Attempts                  int
}

// retry is a message that waits to be emitted again, or, if emit is nil, for the dead-letter handler.
type retry[ID any] struct {
	history
	id     ID
	value  any
	stream string
	emit   func(ID)
	cause  error
	outage bool
}

// retries is a spout task's state for Retry and DeadLetters.
type retries[ID any] struct {
	retrying    bool
	waiting     dueQueue[*retry[ID]]
	inOutage    int // of those waiting
	retriesOpen int
	givingUp    bool
}

func (b *pendingMessages[ID]) schedule(r *retry[ID]) {
	if b.givingUp || errors.Is(r.cause, ErrStopped) {
		b.giveUp(r)
		return
	}
	wait, again := r.add(r.cause, *b.retry)
	if r.outage = errors.Is(r.cause, ErrOutage); !again {
		r.emit = nil
	}
	b.wait(r, wait)
}

func (b *pendingMessages[ID]) wait(r *retry[ID], d time.Duration) {
	if r.outage {
		b.inOutage++
	}
	b.waiting.add(r, after(b.now, d))
}

func (b *pendingMessages[ID]) nextRetry() *retry[ID] {
	r := b.waiting.take()
	if r.outage {
		b.inOutage--
	}
	return r
}

func (b *pendingMessages[ID]) reject(value any, id ID, cause error) {
	b.ReportError(cause)
	b.wait(&retry[ID]{id: id, value: value, cause: cause}, 0)
}

// retryDue does what is due, and returns when more will be. Retries never wait
// for new messages to be acked; they only have a limit among themselves, so that
// a flood of them does not time out again.
func (b *pendingMessages[ID]) retryDue() time.Duration {
	for b.waiting.len() > 0 && !b.run.aborted() {
		first, due := b.waiting.first()
		switch {
		case due > b.now:
			return due
		case first.emit == nil:
			b.handOver(b.nextRetry())
			return b.now // the handler may be slow: look at the mail in between
		case b.box.Blocked(), b.probing.on && b.probeRoom() <= 0:
			return never
		case b.limiter != nil && b.retriesOpen >= b.limiter.Limit():
			b.limited = true
			return never
		}
		b.nextRetry()
		b.retriesOpen++
		b.tell(inNext, func() error {
			b.past = first.history
			first.emit(first.id)
			return nil
		})
	}
	return never
}

// handOver hands a message to the dead-letter handler.
func (b *pendingMessages[ID]) handOver(r *retry[ID]) {
	handler := b.settings.DeadLetters
	letter := DeadLetter{b.node.Name, r.stream, fmt.Sprint(r.id), Unwrapped(r.value), r.cause, int(r.blamed)}
	if handler == nil {
		b.run.stop(fmt.Errorf("gale: %v: message %.*s cannot be processed: %w; fix the cause, or set gale.DeadLetters to put such messages aside",
			b, longestID, letter.Origin, r.cause))
		b.tellFail(r.id, r.cause)
		return
	}
	_, err := b.call(inHandler, func() error {
		ctx := b.calls.ctx
		if b.givingUp {
			ctx = context.WithoutCancel(ctx)
		}
		b.run.handlerTurn <- struct{}{}
		defer func() { <-b.run.handlerTurn }()
		return handler(ctx, letter)
	})
	b.now = b.run.clock()
	switch {
	case err == nil:
		b.publishDeadLetter(letter)
		b.tell(inAck, func() error {
			if b.user.DeadLettered != nil {
				b.user.DeadLettered(r.id, letter)
			} else {
				b.user.Listener.Ack(r.id)
			}
			return nil
		})
	case (errors.Is(err, ErrOutage) || b.calls.cancelled.Load()) && !b.givingUp:
		b.ReportError(b.calls.explain(err))
		r.excused, r.outage = min(r.excused+1, 1<<20), true
		b.wait(r, backoff.Outage(int(r.excused)))
	default:
		b.ReportError(err)
		b.run.stop(b.errorIn(inHandler, err))
		b.tellFail(r.id, r.cause)
	}
}

// forgetful is a spout that cannot emit a message again in a later run.
type forgetful interface{ cannotReplay() bool }

func (b *pendingMessages[ID]) giveUp(r *retry[ID]) {
	if !errors.Is(r.cause, ErrStopped) {
		r.cause = fmt.Errorf("%w: %w", ErrStopped, r.cause)
	}
	if f, ok := b.instance.(forgetful); ok && f.cannotReplay() && b.settings.DeadLetters != nil {
		b.handOver(r)
	} else {
		b.tellFail(r.id, r.cause)
	}
}

func (b *pendingMessages[ID]) dropRetries() {
	for range b.waiting.len() {
		b.giveUp(b.nextRetry())
	}
}

func (b *pendingMessages[ID]) publishDeadLetter(letter DeadLetter) {
	refuser := cmp.Or(b.run.topology.errors.BoltOf(letter.Cause), b.node.Name)
	b.node.deadLetters.Add(1)
	b.reports.Lock()
	defer b.reports.Unlock()
	recent := append(b.spout.deadLetters, DeadLetterStats{
		Time: time.Now(), Origin: fmt.Sprintf("%.*s", longestID, letter.Origin), Cause: letter.Cause.Error(), Component: refuser,
	})
	b.spout.deadLetters = recent[max(len(recent)-recentErrors, 0):]
}
