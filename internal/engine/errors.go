package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	outage "github.com/gale/gale/internal/retry"
)

// The errors that package gale exports under the same names.
var (
	ErrPermanent    = errors.New("not worth retrying")
	ErrOutage       = outage.ErrOutage
	ErrStopped      = errors.New("gale: the topology stopped")
	ErrLost         = errors.New("gale: a result emitted from Drain was lost")
	ErrDoubleAck    = errors.New("acked or failed a tuple twice; do one or the other, once")
	ErrEmitAfterAck = errors.New("emitted with an anchor that was already acked or failed; emit first, then ack")
)

var (
	// errBystander marks the failure of a tuple that was only held while another made the bolt panic.
	errBystander = errors.New("held during a panic")
	errNoCause   = errors.New("failed a tuple and gave no cause")
)

// ErrorTypes makes the errors that users look for by type, which package gale declares.
type ErrorTypes interface {
	Bolt(bolt string, task int, err error, value any) error
	Timeout(timeout time.Duration, holders []string) error
	Panic(value any, stack []byte) error
	// AsPanic returns the stack of the panic that err is or wraps.
	AsPanic(err error) (stack []byte, ok bool)
	// BoltOf returns the bolt that err blames, or "".
	BoltOf(err error) string
}

// Mark returns an error that reads like err, and also matches as. Mark(nil) is nil.
func Mark(err, as error) error {
	if err == nil {
		return nil
	}
	return &marked{err, as}
}

type marked struct {
	error
	as error
}

func (m *marked) Unwrap() error        { return m.error }
func (m *marked) Is(target error) bool { return target == m.as }

// Refusals is the cause of a message whose tuples were refused for good, unless
// that is a single permanent error.
type Refusals []error

func (r Refusals) Error() string {
	if len(r) == 1 {
		return r[0].Error()
	}
	return fmt.Sprintf("%v (and %d more refused)", r[0], len(r)-1)
}

// Unwrap returns the bolts' errors.
func (r Refusals) Unwrap() []error { return r }

// wiringError is a mistake in the wiring that shows only at an emit. It would
// hit every message alike, so it ends the run.
type wiringError struct{ error }

func miswired(format string, args ...any) error { return wiringError{fmt.Errorf(format, args...)} }

// recovered turns the value of a panic into an error. Only a deferred call has the stack.
func (t *Task) recovered(value any) error {
	if mistake, ok := value.(wiringError); ok {
		return mistake
	}
	return t.run.topology.errors.Panic(value, debug.Stack())
}

// QuoteAll lists names for an error's text.
func QuoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
