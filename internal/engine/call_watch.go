package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A watch counts looks and not time, so that a freeze of the whole process is no hang.
const (
	looksPerTimeout = 20
	looksToCancel   = 22 // a little more, so that a message's own timeout comes first
	looksToName     = 24
)

// callWatch ends the context of a call that makes no progress for the message
// timeout, and names the call if it goes on even so. One goroutine makes the
// calls. The timer runs only while there are some.
type callWatch struct {
	ctx       context.Context // for the calls
	calls     atomic.Uint64   // odd during one
	armed     atomic.Bool
	cancelled atomic.Bool
	hung      atomic.Pointer[string] // the call that goes on

	task   *Task
	parent context.Context
	// progress returns a number that changes when a call achieves something, and the call's name.
	progress func() (count uint64, method *string)

	mu      sync.Mutex
	cancel  context.CancelFunc
	also    context.CancelFunc
	timer   *time.Timer
	seen    uint64
	quiet   int // looks since seen changed
	stopped bool
}

func (w *callWatch) init(t *Task, parent context.Context, progress func() (uint64, *string)) {
	w.task, w.parent, w.progress = t, parent, progress
	w.armed.Store(t.MessageTimeout == 0) // for good
	w.renew()
}

// renew gives later calls a new context, and returns what ends the former.
func (w *callWatch) renew() (former context.CancelFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	former = w.cancel
	w.ctx, w.cancel = context.WithCancel(w.parent)
	w.cancelled.Store(false)
	return former
}

// alsoCancel names the context that calls get in place of w.ctx, until further notice.
func (w *callWatch) alsoCancel(cancel context.CancelFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.also = cancel
}

func (w *callWatch) enter() {
	if w.calls.Add(1); w.cancelled.Load() {
		w.renew()
	}
	if !w.armed.Load() && !w.armed.Swap(true) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.arm()
	}
}

func (w *callWatch) leave() {
	if w.calls.Add(1); w.cancelled.Load() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.hung.Store(nil)
	}
}

func (w *callWatch) arm() {
	period := max(w.task.MessageTimeout/looksPerTimeout, time.Microsecond)
	switch {
	case w.stopped:
	case w.timer == nil:
		w.timer = time.AfterFunc(period, w.look)
	default:
		w.timer.Reset(period)
	}
}

func (w *callWatch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Cleared before the count is read: a call that enters now either is seen, or arms the timer itself.
	w.armed.Store(false)
	calls := w.calls.Load()
	if calls%2 == 0 || w.stopped {
		return
	}
	count, method := w.progress()
	if w.quiet++; count+calls != w.seen {
		w.seen, w.quiet = count+calls, 0
	}
	switch w.quiet {
	case looksToCancel:
		w.cancelled.Store(true)
		if w.cancel(); w.also != nil {
			w.also()
		}
	case looksToName:
		w.hung.Store(method)
		w.task.ReportError(fmt.Errorf("%s has made no progress for %v, and has not returned although its context has ended", *method, w.task.MessageTimeout))
		return
	}
	if !w.armed.Swap(true) {
		w.arm()
	}
}

func (w *callWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped = true; w.timer != nil {
		w.timer.Stop()
	}
}

// explain replaces the error of a call whose context the watch has ended.
func (w *callWatch) explain(err error) error {
	if err == nil || !w.cancelled.Load() {
		return err
	}
	return w.task.hangError(err)
}

// hangError is the error of a call that was cancelled for making no progress. It
// hides the marks on the call's own error, which only answers the cancellation.
type hangError struct {
	after   time.Duration
	timeout error
	answer  error
}

func (t *Task) hangError(answer error) error {
	if errors.Is(answer, ErrOutage) {
		return answer
	}
	return &hangError{t.MessageTimeout, t.run.topology.errors.Timeout(t.MessageTimeout, []string{t.Component}), answer}
}

func (e *hangError) Error() string {
	return fmt.Sprintf("the call timed out after %v without progress: %v", e.after, e.answer)
}

func (e *hangError) Unwrap() error { return e.timeout }

func isHang(err error) bool {
	_, is := errors.AsType[*hangError](err)
	return is
}
