package gale

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/internal/engine"
)

var (
	// ErrPermanent matches an error marked by [Permanent].
	ErrPermanent = engine.ErrPermanent
	// ErrOutage matches an error marked by [Outage], and every failure and
	// timeout caused by a bolt that has called [Task.SetOutage].
	ErrOutage = engine.ErrOutage
	// ErrStopped is the cause given for messages that are still open at the drain deadline.
	ErrStopped = engine.ErrStopped
	// ErrLost matches Run's error when a tuple that came from a [Drainer]'s Drain has failed for good.
	ErrLost = engine.ErrLost
	// ErrDoubleAck is reported when a bolt acks or fails a tuple that it has already acked or failed.
	ErrDoubleAck = engine.ErrDoubleAck
	// ErrEmitAfterAck is reported when a bolt anchors to a tuple that it has already acked or failed.
	ErrEmitAfterAck = engine.ErrEmitAfterAck
)

// Permanent marks err as not worth retrying: the message goes straight to the
// dead-letter handler. Permanent(nil) is nil.
func Permanent(err error) error { return engine.Mark(err, ErrPermanent) }

// Outage marks err as the fault of an outside system that is down: the message
// is retried for as long as that lasts, and uses up no attempts. Outage(nil) is nil.
func Outage(err error) error { return engine.Mark(err, ErrOutage) }

// BoltError is the cause of a message that a bolt failed.
type BoltError struct {
	Bolt string
	Task int // index among the bolt's tasks
	Err  error
	// Value is the tuple's value. It can be nil for a [Bolt] whose spout has no [Retry].
	Value any
}

func (e *BoltError) Error() string { return fmt.Sprintf("bolt %q: %v", e.Bolt, e.Err) }

// Unwrap returns the bolt's own error.
func (e *BoltError) Unwrap() error { return e.Err }

// TimeoutError is the cause of a message that was not acked in time.
type TimeoutError struct {
	Timeout time.Duration
	// Holders are the bolts that had tuples of the message, queued or unacked, upstream first.
	Holders []string
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("timed out after %v, still held by %s", e.Timeout, engine.QuoteAll(e.Holders))
}

// PanicError is a panic in a component, recovered by the engine.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// errorTypes lets the engine make the errors above.
type errorTypes struct{}

func (errorTypes) Bolt(bolt string, task int, err error, value any) error {
	return &BoltError{bolt, task, err, value}
}
func (errorTypes) Timeout(d time.Duration, holders []string) error { return &TimeoutError{d, holders} }
func (errorTypes) Panic(value any, stack []byte) error             { return &PanicError{value, stack} }

func (errorTypes) AsPanic(err error) (stack []byte, ok bool) {
	if p, ok := errors.AsType[*PanicError](err); ok {
		return p.Stack, true
	}
	return nil, false
}

func (errorTypes) BoltOf(err error) string {
	if b, ok := errors.AsType[*BoltError](err); ok {
		return b.Bolt
	}
	return ""
}
