package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Effect is what is stored of one thing to deliver. A nil field stays nil, and an empty one empty.
type Effect struct {
	// Key orders it: effects with equal keys are delivered one after another. An empty key orders nothing.
	Key   []byte
	Value []byte
	Meta  []byte // whatever else its destination needs
}

func (e *Effect) size() int { return len(e.Key) + len(e.Value) + len(e.Meta) }

// Delivery is one try at an effect.
type Delivery struct {
	Effect
	// ID is the same on every try, in any run, and no other effect has it. It is of letters, digits and a hyphen.
	ID  string
	Try int // from 1 in each run
}

// Destination is where effects go. It has either Call or Connect.
type Destination struct {
	// Name is shown in errors and stats, so it must hold no secret. Nor must the errors of the functions.
	Name string

	// Call delivers one effect at least once. Several calls run at a time. An error marked
	// with [gale.Permanent] makes a dead letter. Any other is tried again without limit.
	Call func(context.Context, Delivery) error
	// Connect starts to deliver an outbox exactly once, and shuts out the outbox's earlier sessions, in any process.
	// After an error marked with [gale.Outage] or [txn.ErrFenced], its own or the session's, it is called again.
	// Any other ends the run.
	Connect func(ctx context.Context, outbox string) (Session, error)

	// Letter, if set, makes the value of a dead letter. Where it gives none, that is the effect's Value, as JSON or else as text.
	Letter func(Effect) any
}

// Session delivers effects in transactions. One goroutine uses it.
type Session interface {
	// Mark is that of the outbox's last transaction before this session, or "".
	Mark() string
	// Deliver commits the effects, in order, together with the mark. If the receiver
	// refuses some for good it commits nothing, and returns the causes by index.
	Deliver(ctx context.Context, effects []Effect, mark string) (refused map[int]error, err error)
	Close()
}

// RetryAfter marks the error of a call, so that no call to its destination starts for a time, of at most an hour.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return &retryAfter{err, min(wait, time.Hour)}
}

type retryAfter struct {
	error
	wait time.Duration
}

func (e *retryAfter) Unwrap() error { return e.error }

// LeftError is Run's error when the input has ended and effects are still not delivered.
// All else is committed. The next run goes on with them, unless the store is in memory.
type LeftError struct {
	Destination string
	Effects     int64
	Cause       error // of the last failure
}

func (e *LeftError) Error() string {
	return fmt.Sprintf("outbox: not delivered to %s: %d left, which the next run on the same state will send; the last failure: %v", e.Destination, e.Effects, e.Cause)
}

// Option is a setting of an outbox.
type Option func(*settings)

type settings struct {
	limit             int64
	inFlight          int
	timeout, patience time.Duration
}

// Limit sets the backlog, in effects, at which a lane reads no more input until
// some are delivered. Its open batches still add theirs. The default is 1,000,000.
func Limit(effects int) Option { return func(s *settings) { s.limit = int64(effects) } }

// InFlight sets how many calls a lane makes at a time. The default is 8.
func InFlight(calls int) Option { return func(s *settings) { s.inFlight = calls } }

// Timeout ends the context of a call or a transaction, which is then tried again.
// The default is 10 seconds for a call, and 30 for a transaction.
func Timeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// Patience sets how long a run whose input has ended waits for a destination
// that takes nothing, before it ends with a [*LeftError]. The default is 30 seconds.
func Patience(d time.Duration) Option { return func(s *settings) { s.patience = d } }

func newSettings(to Destination, options []Option) (settings, error) {
	s := settings{limit: 1_000_000, inFlight: 8, timeout: 10 * time.Second, patience: 30 * time.Second}
	if to.Connect != nil {
		s.timeout = 30 * time.Second
	}
	var mistakes []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf("outbox: "+format, args...))
		}
	}
	for _, set := range options {
		if check(set != nil, "an option is nil; leave it out"); set != nil {
			set(&s)
		}
	}
	check((to.Call == nil) != (to.Connect == nil), "the destination needs one of Call and Connect")
	check(s.limit >= 1, "the limit is %d, want 1 or more", s.limit)
	check(s.inFlight >= 1 && s.inFlight <= maxInFlight, "calls in flight is %d, want 1 to %d", s.inFlight, maxInFlight)
	check(s.timeout > 0, "the timeout is %v, want more than 0", s.timeout)
	check(s.patience >= 0, "the patience is %v, want 0 or more", s.patience)
	return s, errors.Join(mistakes...)
}

const maxInFlight = 1024
