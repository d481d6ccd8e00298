package gale

import (
	"context"
	"errors"
	"fmt"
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

// DeadLetter is a message that could not be processed.
type DeadLetter struct {
	Component string // the spout; in a transactional topology, whoever rejected the record
	Stream    string // empty for input that never became a message
	Origin    string // the message's id as fmt.Sprint shows it, such as a file and line
	Value     any
	Cause     error
	Attempts  int
}

// Refusals lists the tuples of the message that bolts refused for good, each
// with its bolt and value. The rest of the message has been processed. It is empty
// if the message failed as a whole: its replays ran out, the run stopped, or it was
// rejected by the spout.
func (d DeadLetter) Refusals() (all []*BoltError) {
	causes, several := errors.AsType[refusals](d.Cause)
	if !several && errors.Is(d.Cause, ErrPermanent) {
		causes = refusals{d.Cause}
	}
	for _, cause := range causes {
		if refusal, ok := errors.AsType[*BoltError](cause); ok && !errors.Is(d.Cause, ErrStopped) {
			all = append(all, refusal)
		}
	}
	return all
}

// retry is a message that waits to be emitted again, or, if emit is nil, for the dead-letter handler.
type retry[ID any] struct {
	history
	id     ID
	value  any
	stream string
	emit   func(ID, history)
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

func (b *spoutBook[ID]) schedule(r *retry[ID]) {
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

func (b *spoutBook[ID]) wait(r *retry[ID], d time.Duration) {
	if r.outage {
		b.inOutage++
	}
	b.waiting.add(r, after(b.now, d))
}

func (b *spoutBook[ID]) nextRetry() *retry[ID] {
	r := b.waiting.take()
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
	for b.waiting.len() > 0 && !b.run.aborted() {
		first, due := b.waiting.first()
		switch {
		case due > b.now:
			return due
		case first.emit == nil:
			b.bury(b.nextRetry())
			return b.now // the handler may be slow: look at the mail in between
		case b.box.Blocked(), b.probing.on && b.probeRoom() <= 0:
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
			if listener, ok := unwrapped(b.instance).(DeadLetterListener[ID]); ok {
				listener.DeadLettered(r.id, letter)
			} else {
				b.listener.Ack(r.id)
			}
			return nil
		})
	case (errors.Is(err, ErrOutage) || b.calls.cancelled.Load()) && !b.givingUp:
		b.report(b.calls.explain(err))
		r.excused, r.outage = min(r.excused+1, 1<<20), true
		b.wait(r, backoff.Outage(int(r.excused)))
	default:
		b.report(err)
		b.run.stop(b.errorIn(inHandler, err))
		b.tellFail(r.id, r.cause)
	}
}

// unwrapped returns the user's own instance.
func unwrapped(instance any) any {
	if wrapper, ok := instance.(hook.Wrapper); ok {
		return wrapper.Wrapped()
	}
	return instance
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
	for range b.waiting.len() {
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
