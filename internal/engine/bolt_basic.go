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
	Bolt interface {
		Execute(context.Context, In, O) error
	}
	Func func(context.Context, In, O) error // if set, it is called in place of Bolt
	Out  O
	OptionalCalls
}

// AddBasicBolt adds a bolt whose tuples the engine acks. Each task calls bind once, with its instance.
func AddBasicBolt[In, Out, O any](t *Topology, c Component, in Input[In], bind func(instance any, out *Emitter[Out]) BasicCalls[In, O]) Stream[Out] {
	return addBolt[In, Out](t, c, KindBasicBolt, in, func(b *boltTask, inbox *flow.Inbox[In]) boltDriver {
		d := &basicDriver[In, O]{cursor: newCursor(b, inbox), from: -1}
		d.bind = func(instance any) BasicCalls[In, O] { return bind(instance, SideEmitter[Out](d, DefaultStream)) }
		return d
	})
}

// basicDriver calls a basic bolt. It acks once per run, not per tuple.
type basicDriver[In, O any] struct {
	cursor[In]
	user    BasicCalls[In, O]
	bind    func(instance any) BasicCalls[In, O]
	inCall  bool
	from    int    // next, when execute began; -1 once published
	unacked uint64 // tuples that were failed or skipped, as of publish
	retried int    // tuples of the current run that stay in their trees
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
	if t := d.task; t.scoped && t.node.kind == KindBasicBolt {
		d.user.Func = replay.Guard(execute, t.box.Emitted, func() [2]string { from := d.source(); return [2]string{from.Component, from.Stream} })
	}
	return d.user.OptionalCalls
}

func (d *basicDriver[In, O]) ready() bool { return d.fetch() }

// execute runs to the end of the chunk or of a stride, or for one call if the task is slow.
func (d *basicDriver[In, O]) execute() error {
	box, values, runs, user := d.task.box, d.chunk.Values, d.chunk.Runs, &d.user
	d.inCall, d.from, d.ctx = true, d.next, d.task.calls.ctx
	values = values[:d.task.strideEnd(d.next, len(values))]
	for d.next < len(values) {
		end := d.enterRun(runs)
		if d.mayBeCancelled() && d.cancelled() {
			d.skipRun()
			d.endRun()
			continue
		}
		first, alone := &runs[d.run], d.nextRun == d.run+1
		if alone {
			box.SetRoot(first.Root)
		} else {
			box.SetRoots(d.cursor.currentRoots())
		}
		for next := d.next; next < end; next = d.next {
			if next >= len(values) {
				d.inCall = false
				return nil
			}
			d.next = next + 1
			var err error
			if user.Func != nil {
				err = user.Func(d.ctx, values[next], user.Out)
			} else {
				err = user.Bolt.Execute(d.ctx, values[next], user.Out)
			}
			if err != nil {
				d.fail(err)
			}
			if box.Slow() {
				d.endSlowCall()
				return nil
			}
		}
		if !alone || d.retried > 0 || first.Root == 0 {
			d.endRun()
		} else if box.LogAck(first.Root, end-int(first.Start)) { // endRun, without the call
			box.Flush()
		}
	}
	d.inCall = false
	return nil
}

// endSlowCall also restarts the timeout of a coordinator's signal. A batch is
// replayed whole, so one that timed out while moving would do so for ever.
func (d *basicDriver[In, O]) endSlowCall() {
	if d.inCall = false; d.scoped {
		d.task.run.extend(d.cursor.currentRoots())
	}
	if d.next == d.end() {
		d.endRun()
	}
}

// endRun acks the whole run. A failure has been posted before, and so wins.
func (d *basicDriver[In, O]) endRun() {
	n := d.end() - int(d.first().Start) - d.retried
	if d.retried = 0; n > 0 {
		for _, root := range d.cursor.currentRoots() {
			d.task.box.Ack(root, n)
		}
	}
}

// fail fails the tuple just executed. If its messages fail with it, so does the rest of the run.
func (d *basicDriver[In, O]) fail(err error) {
	t := d.task
	if d.signal == nil || d.signal.Err() == nil { // a call cut short with its batch is no news
		err = t.calls.explain(err)
		t.ReportError(err)
	}
	roots := d.cursor.currentRoots()
	switch t.failTuple(failedTuple{roots, d.currentSource(), d.chunk.Values[d.next-1], d.past}, err) {
	case flow.Retried:
		d.retried++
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
	if d.next == d.end() {
		d.endRun()
	}
	return true
}

// A basic bolt holds nothing between calls and has no other goroutines.

func (*basicDriver[In, O]) exclusively(f func())                    { f() }
func (*basicDriver[In, O]) failHeld(error) int                      { return 0 }
func (*basicDriver[In, O]) saturated() bool                         { return false }
func (*basicDriver[In, O]) sweep(time.Duration, bool) time.Duration { return never }
func (*basicDriver[In, O]) settledAt(time.Duration) time.Duration   { return 0 }
func (*basicDriver[In, O]) close()                                  {}
