package engine

import (
	"context"
	"slices"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
	"github.com/gale/gale/internal/replay"
)

// BasicCalls are the methods of a basic bolt's instance. O is the emitter as they
// take it, so that no adapter stands between the engine and Execute.
type BasicCalls[In, O any] struct {
	Callee[In, O]
	Out O
	OptionalCalls
}

// Executor is a basic bolt's instance.
type Executor[In, O any] interface {
	Execute(context.Context, In, O) error
}

// Callee is what gets a basic bolt's tuples.
type Callee[In, O any] struct {
	Bolt Executor[In, O]
	Func func(context.Context, In, O) error // if set, it is called in place of Bolt
}

// Host is an instance below a coordinator that keeps a guest for each batch.
type Host[In, O any] interface {
	// Guest returns what may be called in the host's place with this context, or nil.
	Guest(context.Context) Executor[In, O]
	// Failed sees the error of each call, the host's or a guest's.
	Failed(context.Context, error)
}

// AddBasicBolt adds a bolt whose tuples the engine acks. Each task calls bind once, with its instance.
func AddBasicBolt[In, Out, O any](t *Topology, c Component, in Input[In], bind func(instance any, out *Emitter[Out]) BasicCalls[In, O]) Stream[Out] {
	return addBolt[In, Out](t, c, KindBasicBolt, in, func(b *boltTask, inbox *flow.Inbox[In]) boltDriver {
		d := &basicDriver[In, O]{cursor: newCursor(b, inbox), box: b.box, from: -1}
		d.bind = func(instance any) BasicCalls[In, O] { return bind(instance, SideEmitter[Out](d, DefaultStream)) }
		return d
	})
}

// basicDriver calls a basic bolt. It acks once per run, not per tuple.
type basicDriver[In, O any] struct {
	cursor[In]
	box       *flow.Outbox // the task's
	values    []In         // the chunk's
	runs      []flow.Run   // likewise
	user      BasicCalls[In, O]
	bind      func(instance any) BasicCalls[In, O]
	host      Host[In, O]                         // the instance, if it is one
	calleeFor func(context.Context) Callee[In, O] // if set, it chooses user.Callee for each run
	until     int                                 // where the current run ends, or execute does
	quickTo   int                                 // runs that end by here need no startRun
	inCall    bool
	from      int    // next, when execute began; -1 once published
	unacked   uint64 // tuples that were failed or skipped, as of publish
}

func (d *basicDriver[In, O]) owner() *Task                   { return &d.task.Task }
func (d *basicDriver[In, O]) executing() basicInput          { return d }
func (d *basicDriver[In, O]) setUnanchored(root ledger.Root) { d.task.box.SetRoot(root) }

// publish counts as acked every tuple that execute has passed, less those failed or skipped.
func (d *basicDriver[In, O]) publish() {
	if t := d.task; d.from >= 0 {
		unacked := t.failed.Load() + t.skipped.Load()
		if d.hasSignals() {
			t.signalsDone.Add(int64(d.next - d.from))
		} else {
			t.acked.Add(uint64(d.next-d.from) - (unacked - d.unacked))
		}
		d.from, d.unacked = -1, unacked
	}
}

func (d *basicDriver[In, O]) source() Source {
	if !d.inCall {
		return Source{}
	}
	return *d.currentSource()
}

func (d *basicDriver[In, O]) currentRoots() []ledger.Root {
	if !d.inCall {
		return nil
	}
	return d.cursor.currentRoots()
}

func (d *basicDriver[In, O]) adopt(instance any) OptionalCalls {
	d.user = d.bind(instance)
	execute := d.user.Func
	if execute == nil {
		execute = d.user.Bolt.Execute
	}
	if inject, plain := d.injection(), execute; inject != nil {
		execute = func(ctx context.Context, in In, out O) error {
			if err := inject(in); err != nil {
				return err
			}
			return plain(ctx, in, out)
		}
		d.user.Func = execute
	}
	plain := d.user.Callee
	if d.host, _ = instance.(Host[In, O]); d.host != nil && plain.Func == nil {
		d.calleeFor = func(ctx context.Context) Callee[In, O] {
			if guest := d.host.Guest(ctx); guest != nil {
				return Callee[In, O]{Bolt: guest}
			}
			return plain
		}
	} else if d.scoped && d.task.node.kind == KindBasicBolt {
		guard := &replay.Guard[In, O, [2]string]{Bolt: execute, Emitted: d.box.Emitted, Source: func() [2]string {
			from := d.source()
			return [2]string{from.Component, from.Stream}
		}}
		d.calleeFor = func(ctx context.Context) Callee[In, O] {
			if guard.Watches(ctx) {
				return Callee[In, O]{Bolt: guard}
			}
			return plain
		}
	}
	return d.user.OptionalCalls
}

func (d *basicDriver[In, O]) ready() bool {
	if d.next < len(d.values) {
		return true
	}
	if d.values != nil {
		d.values, d.runs = nil, nil
		d.box.SetInput(nil)
	}
	if d.fetch() {
		d.values, d.runs = d.chunk.Values, d.chunk.Runs
		d.box.SetInput(d.runs)
	}
	return d.values != nil
}

// execute runs to the end of the chunk or of a stride, or for one call if the task is slow.
// It keeps its state in d, since every call would have local variables saved and loaded again.
func (d *basicDriver[In, O]) execute() error {
	d.inCall, d.from, d.ctx = true, d.next, d.task.calls.ctx
	stop := d.task.strideEnd(d.next, len(d.values))
	if d.quickTo = stop; d.mayBeCancelled() {
		d.quickTo = 0
	}
	for d.next < stop {
		if !d.startRun(stop) {
			continue
		}
		for {
			in := d.values[d.next]
			d.next++
			var err error
			if d.user.Func != nil {
				err = d.user.Func(d.ctx, in, d.user.Out)
			} else {
				err = d.user.Bolt.Execute(d.ctx, in, d.user.Out)
			}
			if err != nil {
				d.fail(err)
			}
			if d.box.Slow() {
				d.endSlowCall()
				return nil
			}
			if d.next < d.until {
				continue
			}
			if d.next >= d.quickTo {
				break
			}
			i, box := d.nextRun, d.box
			root, end := d.runs[i].Root, int(d.runs[i+1].Start)
			if end == d.next || end > d.quickTo { // it has several roots, or is cut short
				break
			}
			d.run, d.nextRun, d.until = i, i+1, end
			box.SetRoot(root)
			box.AckRuns(i)
		}
		d.ackEndedRun()
	}
	d.inCall = false
	return nil
}

// startRun reports false if it has skipped the run.
func (d *basicDriver[In, O]) startRun(stop int) bool {
	if d.until = min(d.enterRun(d.runs), stop); d.mayBeCancelled() && d.cancelled() {
		d.skipRun()
		d.ackEndedRun()
		return false
	}
	d.box.SetRoots(d.cursor.currentRoots())
	if d.calleeFor != nil {
		d.user.Callee = d.calleeFor(d.ctx)
	}
	return true
}

// endSlowCall also restarts the timeout of a coordinator's signal. A batch is
// replayed whole, so one that timed out while moving would do so for ever.
func (d *basicDriver[In, O]) endSlowCall() {
	if d.inCall = false; d.scoped {
		d.task.run.extend(d.cursor.currentRoots())
	}
	d.ackEndedRun()
}

// ackEndedRun acks failed tuples too. Their failures have been posted before, and so win.
func (d *basicDriver[In, O]) ackEndedRun() {
	if d.betweenRuns() {
		d.box.AckRuns(d.nextRun)
	}
}

// fail fails the tuple just executed. If its messages fail with it, so does the rest of the run.
func (d *basicDriver[In, O]) fail(err error) {
	t := d.task
	if d.host != nil {
		d.host.Failed(d.ctx, err)
	}
	if d.signal == nil || d.signal.Err() == nil { // a call cut short with its batch is no news
		err = t.calls.explain(err)
		t.ReportError(err)
	}
	roots := d.cursor.currentRoots()
	switch t.failTuple(failedTuple{roots, d.currentSource(), d.chunk.Values[d.next-1], d.past}, err) {
	case flow.Retried:
		for _, root := range roots { // it is acked with its run, and counts as sent again
			t.run.mailboxes[root.Owner()].Post(ledger.Delta{Root: root, Bolt: t.node.column, N: 1})
		}
	case flow.Failed:
		if len(roots) > 0 && !slices.Contains(roots, ledger.FromDrain) {
			d.skipRun()
		}
	case flow.Refused:
	}
}

func (d *basicDriver[In, O]) crashed(cause error) (reported bool) {
	if !d.inCall {
		return false
	}
	d.inCall = false
	d.fail(cause)
	d.ackEndedRun()
	return true
}

// A basic bolt holds nothing between calls and has no other goroutines.

func (*basicDriver[In, O]) exclusively(f func())                    { f() }
func (*basicDriver[In, O]) failHeld(error) int                      { return 0 }
func (*basicDriver[In, O]) saturated() bool                         { return false }
func (*basicDriver[In, O]) sweep(time.Duration, bool) time.Duration { return never }
func (*basicDriver[In, O]) settledAt(time.Duration) time.Duration   { return 0 }
func (*basicDriver[In, O]) close()                                  {}
