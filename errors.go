package gale

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	outage "github.com/gale/gale/internal/retry"
)

var (
	// ErrPermanent matches an error marked by [Permanent].
	ErrPermanent = errors.New("not worth retrying")
	// ErrOutage matches an error marked by [Outage], and every failure and
	// timeout caused by a bolt that has called [Task.SetOutage].
	ErrOutage = outage.ErrOutage
	// ErrStopped is the cause given for messages that are still open at the drain deadline.
	ErrStopped = errors.New("gale: the topology stopped")
	// ErrLost matches Run's error when a tuple that came from a [Drainer]'s Drain has failed for good.
	ErrLost = errors.New("gale: a result emitted from Drain was lost")
	// ErrDoubleAck is reported when a bolt acks or fails a tuple that it has already acked or failed.
	ErrDoubleAck = errors.New("acked or failed a tuple twice; do one or the other, once")
	// ErrEmitAfterAck is reported when a bolt anchors to a tuple that it has already acked or failed.
	ErrEmitAfterAck = errors.New("emitted with an anchor that was already acked or failed; emit first, then ack")
)

// Permanent marks err as not worth retrying: the message goes straight to the
// dead-letter handler. Permanent(nil) is nil.
func Permanent(err error) error { return mark(err, ErrPermanent) }

// Outage marks err as the fault of an outside system that is down: the message
// is retried for as long as that lasts, and uses up no attempts. Outage(nil) is nil.
func Outage(err error) error { return mark(err, ErrOutage) }

type marked struct {
	error
	as error
}

func mark(err, as error) error {
	if err == nil {
		return nil
	}
	return &marked{err, as}
}

func (m *marked) Unwrap() error        { return m.error }
func (m *marked) Is(target error) bool { return target == m.as }

// errBystander marks the failure of a tuple that was only held while another made the bolt panic.
var errBystander = errors.New("held during a panic")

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

// refusals is the cause of a message whose tuples were refused for good, unless
// that is a single permanent error.
type refusals []error

func (r refusals) Error() string {
	if len(r) == 1 {
		return r[0].Error()
	}
	return fmt.Sprintf("%v (and %d more refused)", r[0], len(r)-1)
}

func (r refusals) Unwrap() []error { return r }

// TimeoutError is the cause of a message that was not acked in time.
type TimeoutError struct {
	Timeout time.Duration
	// Holders are the bolts that had tuples of the message, queued or unacked, upstream first.
	Holders []string
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("timed out after %v, still held by %s", e.Timeout, quoteAll(e.Holders))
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

// wiringError is a mistake in the wiring that shows only at an emit. It would
// hit every message alike, so it ends the run.
type wiringError struct{ error }

func miswired(format string, args ...any) error { return wiringError{fmt.Errorf(format, args...)} }

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
