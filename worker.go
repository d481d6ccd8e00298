package gale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"reflect"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/histogram"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/ledger"
)

// never is a time on the run's clock that does not come.
const never time.Duration = math.MaxInt64

// after is the time d past now, or never if the clock does not reach that far.
func after(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// task is what the goroutines of spouts and bolts have in common.
type task struct {
	_     flow.Pad
	calls callWatch
	box   *flow.Outbox
	acked flow.Word
	// failed counts tuples for a bolt, and messages for a spout.
	failed  flow.Word
	skipped flow.Word

	run      *run
	node     *node
	info     Task
	settings settings
	life     life
	outlets  []*outlet
	bell     flow.Bell
	queue    *flow.Queue // bolts only

	instance  any             // nil when there is none to close
	ctx       context.Context // ends when it is closed
	cancel    context.CancelFunc
	alarm     *time.Timer
	lastFlush time.Duration

	turn     chan struct{} // closed when everything upstream has been cleaned up
	finished chan struct{}
	waves    chan chan<- struct{} // bolts only; see run.wave

	// Read by other goroutines.
	remote   atomic.Pointer[hook.Remote] // set if the rest of the topology is in another process
	calling  atomic.Pointer[string]      // the user's method that was called last
	signs    atomic.Uint64               // of life, where no other counter shows it: a Next with no emit, an Extend
	pending  flow.Word
	rests    flow.Stopwatch
	latency  histogram.Histogram
	dry      atomic.Bool // a spout that has no new input
	down     atomic.Pointer[error]
	lastDown atomic.Int64 // when the last outage ended
	reports  sync.Mutex   // guards gauges, spout and visits
	gauges   map[string]float64
	spout    spoutReport
	visits   []visit
	visited  atomic.Bool // there are visits

	retry        *RetryPolicy                          // a spout's, if the engine retries for it; set in prepare
	retries      tupleRetries                          // a bolt's
	overdue      atomic.Pointer[map[ledger.Root]int32] // the tuples that a bolt has held for too long, by message
	overdueCalls atomic.Int64                          // of an asynchronous bolt
	reading      atomic.Pointer[callWatch]             // a blocking spout's
	_            flow.Pad
}

// life is the body of a task's goroutine. However work ends, cleanUp follows.
type life interface {
	work()
	cleanUp()
}

// The user's methods, as named in errors.
var (
	inPrepare = new("prepare")
	inExecute = new("Execute")
	inTick    = new("Tick")
	inDrain   = new("Drain")
	inClose   = new("Close")
	inNext    = new("Next")
	inRead    = new("Read")
	inAck     = new("Ack")
	inFail    = new("Fail")
	inToggle  = new("Activate or Deactivate")
	inHandler = new("the dead-letter handler")
)

func (t *task) init(n *node, index int, box *flow.Outbox, bell flow.Bell, life life) {
	t.run, t.node, t.settings, t.box, t.bell, t.life = n.run, n, n.effective, box, bell, life
	t.turn, t.finished = make(chan struct{}), make(chan struct{})
	t.lastDown.Store(-1)
	name := n.run.topology.name
	t.info = Task{
		Topology: name, Component: n.name, Index: index, Count: len(n.taskIDs), ID: n.taskIDs[index],
		Logger:         cmp.Or(n.effective.logger, slog.Default()).With("topology", name, "component", n.name, "task", index),
		MessageTimeout: n.messageTimeout(),
		ctx:            n.run.ctx,
		task:           t,
	}
	n.tasks = append(n.tasks, t)
}

func (t *task) String() string {
	if t.info.Count == 1 {
		return t.node.String()
	}
	return fmt.Sprintf("%v, task %d", t.node, t.info.Index)
}

func (t *task) errorIn(method *string, err error) error {
	if t.node.coordinator && method != inPrepare { // the user wrote none of its methods
		return fmt.Errorf("gale: %v: %w", t, err)
	}
	return fmt.Errorf("gale: %v: %s: %w", t, *method, err)
}

// start runs the task on a goroutine of its own.
func (t *task) start() {
	go func() {
		defer func() {
			t.box.Stop()
			t.rests.Start()
			close(t.finished)
		}()
		defer t.calls.stop()
		defer t.abortOnGoexit(t.life.cleanUp)
		t.abortOnGoexit(t.life.work)
	}()
}

func (t *task) abortOnGoexit(f func()) {
	returned := false
	defer func() {
		if !returned {
			t.run.abort(t.errorIn(t.calling.Load(), errors.New("it called runtime.Goexit, as t.Fatal does; return an error instead")))
		}
	}()
	f()
	returned = true
}

// call runs user code that may be given t.calls.ctx, and turns a panic into a *PanicError.
func (t *task) call(method *string, f func() error) (panicked bool, err error) {
	t.calls.enter()
	defer t.calls.leave()
	return t.callUnwatched(method, f)
}

// progress changes whenever a call emits, acks, extends or waits for room.
func (t *task) progress() (uint64, *string) {
	return uint64(t.box.Waits.Total()) + t.box.Emitted() + t.acked.Load() + t.failed.Load() + t.skipped.Load() + t.signs.Load(), t.calling.Load()
}

// hasWork reports whether a bolt's task has tuples to execute, now or after a wait.
func (t *task) hasWork() bool { return t.queue.Backlog() > 0 || t.retries.count.Load() > 0 }

func (t *task) callUnwatched(method *string, f func() error) (panicked bool, err error) {
	if t.calling.Load() != method {
		t.calling.Store(method)
	}
	defer func() {
		if value := recover(); value != nil {
			panicked, err = true, &PanicError{value, debug.Stack()}
			if mistake, ok := value.(wiringError); ok {
				err = mistake
			}
		}
	}()
	return false, f()
}

// prepare gets the task its instance. If it cannot, it ends the run and reports false.
func (t *task) prepare(newInstance func(Task) (any, error)) bool {
	t.ctx, t.cancel = context.WithCancel(t.run.ctx)
	t.calls.init(t, t.ctx, t.progress)
	info := t.info
	info.ctx = t.ctx
	panicked, err := t.callUnwatched(inPrepare, func() error {
		instance, err := newInstance(info)
		if err != nil {
			return err
		}
		if v := reflect.ValueOf(instance); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
			return errors.New("it returned nil; return an instance or an error")
		}
		t.instance = instance
		if prepared := t.run.topology.hooks.Prepared; prepared != nil {
			if err := prepared(info, instance); err != nil {
				return err
			}
		}
		return errors.Join(append(methodMistakes(reflect.TypeOf(instance), t.node.optional), t.settings.mistakes()...)...)
	})
	if err == nil {
		return true
	}
	if panicked {
		t.report(err)
	}
	if !t.run.aborted() || !errors.Is(err, context.Canceled) {
		t.run.abort(t.errorIn(inPrepare, err))
	}
	return false
}

// closeInstance cleans up the instance, if there is one.
func (t *task) closeInstance() (err error) {
	if closer, ok := t.instance.(io.Closer); ok {
		if _, err = t.callUnwatched(inClose, closer.Close); err != nil {
			t.report(err)
			err = t.errorIn(inClose, err)
		}
	}
	t.instance = nil
	t.cancel()
	t.setOutage(nil)
	return err
}

// flushIfDue keeps a busy task's output moving.
func (t *task) flushIfDue(now time.Duration) {
	if t.box.Slow() || now-t.lastFlush >= flow.FlushEvery {
		t.lastFlush = now
		t.box.Pace()
	}
}

// alarmAt returns a channel that delivers at the given time on the run's clock.
func (t *task) alarmAt(when, now time.Duration) <-chan time.Time {
	switch {
	case when == never:
		return nil
	case t.alarm == nil:
		t.alarm = time.NewTimer(when - now)
	default:
		t.alarm.Reset(when - now)
	}
	return t.alarm.C
}

func (t *task) setOutage(cause error) {
	if cause != nil {
		if t.down.Swap(&cause) == nil {
			t.report(fmt.Errorf("outage: %w", cause))
		}
	} else if t.down.Load() != nil {
		t.lastDown.Store(int64(t.run.clock()))
		t.down.Store(nil)
		t.info.Logger.Info("the outage is over")
	}
}

// wasDownSince reports whether the task has had an outage at any time from then to now.
func (t *task) wasDownSince(then time.Duration) bool {
	return t.down.Load() != nil || time.Duration(t.lastDown.Load()) >= then
}

func (t *task) setGauge(name string, value float64) {
	t.reports.Lock()
	defer t.reports.Unlock()
	if t.gauges == nil {
		t.gauges = map[string]float64{}
	}
	t.gauges[name] = value
}

func bump(w *flow.Word, n int) { w.Store(w.Own() + uint64(n)) }

// delivers reports whether c is closed or has a value, which it takes.
func delivers(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// blockedIn names the user's method that the engine is about to wait for.
func (t *task) blockedIn(method *string) {
	if t != nil {
		t.calling.Store(method)
	}
}
