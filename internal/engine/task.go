package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/histogram"
	"github.com/gale/gale/internal/ledger"
)

// never is a time on the run's clock that does not come.
const never time.Duration = math.MaxInt64

// after is the time d past now, or never if the clock does not reach that far.
func after(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// TaskInfo says where a task runs.
type TaskInfo struct {
	Topology, Component string
	Index, Count, ID    int
	Logger              *slog.Logger
	MessageTimeout      time.Duration
}

// Task is what the goroutines of spouts and bolts have in common.
type Task struct {
	_     flow.Pad
	calls callWatch
	box   *flow.Outbox
	acked atomic.Uint64
	// failed counts tuples for a bolt, and messages for a spout.
	failed  atomic.Uint64
	skipped atomic.Uint64

	run  *run
	node *node
	TaskInfo
	settings Settings
	loop     loop
	outlets  []*outlet
	bell     flow.Bell
	queue    *flow.Queue          // bolts only
	ledger   *ledger.Ledger       // spouts only
	signals  map[ledger.Root]bool // a coordinator's that have a context

	instance  any             // nil when there is none to close
	ctx       context.Context // ends when it is closed
	cancel    context.CancelFunc
	alarm     *time.Timer
	lastFlush time.Duration
	away      *bool // of the task's goroutine: it is running other tasks

	turn     chan struct{} // closed when everything upstream has been cleaned up
	finished chan struct{}
	passes   chan chan<- struct{} // bolts only; see run.drainPass

	// Read by other goroutines.
	remote       atomic.Pointer[Remote] // set if the rest of the topology is in another process
	calling      atomic.Pointer[string] // the user's method that was called last
	heartbeats   atomic.Uint64          // counts the calls to Next that emit nothing, and those to Extend
	pending      atomic.Uint64
	signalsDone  atomic.Int64
	rests        flow.Stopwatch
	latency      histogram.Histogram
	dry          atomic.Bool // a spout that has no new input
	down         atomic.Pointer[error]
	lastDown     atomic.Int64 // when the last outage ended
	reports      sync.Mutex   // guards gauges, reported, spout and taskCalls
	gauges       map[string]float64
	reported     map[string]any
	spout        spoutReport
	taskCalls    []taskCall
	hasTaskCalls atomic.Bool
	coordinator  atomic.Pointer[Coordinator]

	retry        *RetryPolicy                          // a spout's, if the engine retries for it; set in prepare
	retries      tupleRetries                          // a bolt's
	overdue      atomic.Pointer[map[ledger.Root]int32] // the tuples that a bolt has held for too long, by message
	overdueCalls atomic.Int64                          // of an asynchronous bolt
	reading      atomic.Pointer[callWatch]             // a blocking spout's
	_            flow.Pad
}

// loop is the body of a task's goroutine. However work ends, cleanUp follows.
type loop interface {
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

func (t *Task) init(n *node, index int, box *flow.Outbox, bell flow.Bell, loop loop) {
	t.run, t.node, t.settings, t.box, t.bell, t.loop = n.run, n, n.effective, box, bell, loop
	t.turn, t.finished = make(chan struct{}), make(chan struct{})
	t.lastDown.Store(-1)
	name := n.run.topology.name
	t.TaskInfo = TaskInfo{
		Topology: name, Component: n.Name, Index: index, Count: len(n.taskIDs), ID: n.taskIDs[index],
		Logger:         cmp.Or(n.effective.Logger, slog.Default()).With("topology", name, "component", n.Name, "task", index),
		MessageTimeout: n.messageTimeout(),
	}
	n.tasks = append(n.tasks, t)
}

func (t *Task) String() string {
	if t.Count == 1 {
		return t.node.String()
	}
	return fmt.Sprintf("%v, task %d", t.node, t.Index)
}

func (t *Task) errorIn(method *string, err error) error {
	if t.node.isCoordinator() && method != inPrepare { // the user wrote none of its methods
		return fmt.Errorf("gale: %v: %w", t, err)
	}
	return fmt.Errorf("gale: %v: %s: %w", t, *method, err)
}

// start runs the task on a goroutine of its own.
func (t *Task) start() { go t.live(t.loop.work) }

// live makes the calling goroutine the task's, and ends the task after work, unless
// the goroutine is then away on a trip.
func (t *Task) live(work func()) {
	var away, returned bool
	t.away = &away
	defer func() {
		if away {
			return
		}
		if !returned {
			t.abortForGoexit()
		}
		t.end()
	}()
	work()
	returned = true
}

func (t *Task) end() {
	returned := false
	defer func() {
		if !returned {
			t.abortForGoexit()
		}
		t.calls.stop()
		t.box.Stop()
		t.rests.Start()
		close(t.finished)
	}()
	t.loop.cleanUp()
	returned = true
}

func (t *Task) abortForGoexit() {
	t.run.abort(t.errorIn(t.calling.Load(), errors.New("it called runtime.Goexit, as t.Fatal does; return an error instead")))
}

// call runs user code that may be given t.calls.ctx, and turns a panic into a *PanicError.
func (t *Task) call(method *string, f func() error) (panicked bool, err error) {
	t.calls.enter()
	defer t.calls.leave()
	return t.callUnwatched(method, f)
}

// progress changes whenever a call emits, acks, extends or waits for room.
func (t *Task) progress() (uint64, *string) {
	return uint64(t.box.Waits.Total()) + t.box.Published() + t.acked.Load() + t.failed.Load() + t.skipped.Load() + t.heartbeats.Load(), t.calling.Load()
}

// hasWork reports whether a bolt's task has tuples to execute, now or after a wait.
func (t *Task) hasWork() bool { return t.queue.Backlog() > 0 || t.retries.count.Load() > 0 }

func (t *Task) callUnwatched(method *string, f func() error) (panicked bool, err error) {
	if t.calling.Load() != method {
		t.calling.Store(method)
	}
	defer func() {
		if value := recover(); value != nil {
			panicked, err = true, t.recovered(value)
		}
	}()
	return false, f()
}

// prepare gets the task its instance. If it cannot, it ends the run and reports false.
func (t *Task) prepare() bool {
	t.ctx, t.cancel = context.WithCancel(t.run.ctx)
	t.calls.init(t, t.ctx, t.progress)
	panicked, err := t.callUnwatched(inPrepare, func() error {
		instance, err := t.node.Prepare(t)
		if err != nil {
			return err
		}
		if v := reflect.ValueOf(instance); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
			return errors.New("it returned nil; return an instance or an error")
		}
		t.instance = instance
		for _, prepared := range t.run.onPrepared {
			if err := prepared(t, instance); err != nil {
				return err
			}
		}
		return errors.Join(append(t.node.Mistakes(reflect.TypeOf(instance)), t.settings.mistakes()...)...)
	})
	if err == nil {
		return true
	}
	if panicked {
		t.ReportError(err)
	}
	if !t.run.aborted() || !errors.Is(err, context.Canceled) {
		t.run.abort(t.errorIn(inPrepare, err))
	}
	return false
}

// closeInstance cleans up the instance, if there is one.
func (t *Task) closeInstance() (err error) {
	if closer, ok := t.instance.(io.Closer); ok {
		if _, err = t.callUnwatched(inClose, closer.Close); err != nil {
			t.ReportError(err)
			err = t.errorIn(inClose, err)
		}
	}
	t.instance = nil
	t.cancel()
	t.SetOutage(nil)
	return err
}

func (t *Task) isFlushDue(now time.Duration) bool {
	return t.box.Slow() || now-t.lastFlush >= flow.FlushEvery
}

// flushIfDue keeps a busy task's output moving.
func (t *Task) flushIfDue(now time.Duration) {
	if t.isFlushDue(now) {
		t.lastFlush = now
		t.box.Pace()
	}
}

// alarmAt returns a channel that delivers at the given time on the run's clock.
func (t *Task) alarmAt(when, now time.Duration) <-chan time.Time {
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

// SetOutage reports that the task's outside system is down, or with nil that it is back.
func (t *Task) SetOutage(cause error) {
	if cause != nil {
		if t.down.Swap(&cause) == nil {
			t.ReportError(fmt.Errorf("outage: %w", cause))
		}
	} else if t.down.Load() != nil {
		t.lastDown.Store(int64(t.run.clock()))
		t.down.Store(nil)
		t.Logger.Info("the outage is over")
	}
}

// wasDownSince reports whether the task has had an outage at any time from then to now.
func (t *Task) wasDownSince(then time.Duration) bool {
	return t.down.Load() != nil || time.Duration(t.lastDown.Load()) >= then
}

// SetGauge publishes a figure in the stats.
func (t *Task) SetGauge(name string, value float64) {
	t.reports.Lock()
	defer t.reports.Unlock()
	if t.gauges == nil {
		t.gauges = map[string]float64{}
	}
	t.gauges[name] = value
}

// delivers reports whether c is closed or has a value, which it takes.
func delivers(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
