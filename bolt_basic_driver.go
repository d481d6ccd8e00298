package gale

import (
	"context"
	"slices"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
	"github.com/gale/gale/internal/replay"
)

// basicDriver calls a BasicBolt. It acks once per run, not per tuple.
type basicDriver[In, Out any] struct {
	cursor[In]
	bolt BasicBolt[In, Out]
	// function, if set, is called in place of bolt; for a Func that saves a hop.
	function  funcBolt[In, Out]
	out       *Emitter[Out]
	executing bool
	unacked   int // tuples of the current run that were failed or skipped
	retried   int // those of them that stay in their trees
}

func (d *basicDriver[In, Out]) owner() *boltTask { return d.task }

func (d *basicDriver[In, Out]) source() Source {
	if !d.executing {
		return Source{}
	}
	return d.sources()[d.edge]
}

func (d *basicDriver[In, Out]) currentRoots() []ledger.Root {
	if !d.executing {
		return nil
	}
	return d.cursor.currentRoots()
}

func (d *basicDriver[In, Out]) adopt(instance any) (tick, drain func() error) {
	t := d.task
	bolt := instance.(BasicBolt[In, Out])
	d.bolt = bolt
	d.function, _ = instance.(funcBolt[In, Out])
	if inject := d.injection(); inject != nil {
		d.function = func(ctx context.Context, in In, out *Emitter[Out]) error {
			if err := inject(in); err != nil {
				return err
			}
			return bolt.Execute(ctx, in, out)
		}
	}
	if t.scoped && t.node.shownKind == KindBasicBolt {
		execute := d.function
		if execute == nil {
			execute = bolt.Execute
		}
		d.function = replay.Guard(execute, t.box.Emitted, func() [2]string { from := d.source(); return [2]string{from.Component, from.Stream} })
	}
	d.out = handleFor(&t.task, DefaultStream, func(p port[Out]) *Emitter[Out] { return &Emitter[Out]{p, d} })
	return optionalCalls(t, instance, d.out, t.box.SetRoot)
}

func (d *basicDriver[In, Out]) ready() bool { return d.fetch() }

// execute runs to the end of the chunk, or for one call if the task is slow.
func (d *basicDriver[In, Out]) execute() error {
	box, values, runs, out := d.task.box, d.chunk.Values, d.chunk.Runs, d.out
	d.executing, d.ctx = true, d.task.calls.ctx
	for d.next < len(values) {
		if d.next == d.end && d.enterRun(runs) {
			d.gatherRoots()
		}
		if d.mayBeMoot() && d.moot() {
			d.skip()
			d.endRun()
			continue
		}
		if len(d.roots) == 0 {
			box.SetRoot(d.root)
		} else {
			box.SetRoots(d.roots)
		}
		for ctx, end := d.ctx, d.end; d.next < end; {
			in := values[d.next]
			d.next++
			var err error
			if d.function != nil {
				err = d.function(ctx, in, out)
			} else {
				err = d.bolt.Execute(ctx, in, out)
			}
			if err != nil {
				d.fail(err)
			}
			if box.Slow() {
				d.noteProgress()
				break
			}
		}
		if d.next == d.end {
			d.endRun()
		}
		if box.Slow() {
			break
		}
	}
	d.executing = false
	return nil
}

// noteProgress restarts the timeout of a coordinator's signal. A batch is
// replayed whole, so one that timed out while moving would do so for ever.
func (d *basicDriver[In, Out]) noteProgress() {
	if d.task.scoped {
		d.task.run.extend(d.cursor.currentRoots())
	}
}

func (d *basicDriver[In, Out]) skip() {
	d.unacked += d.end - d.next
	d.skipRun()
}

// endRun acks the whole run. A failure has been posted before, and so wins.
func (d *basicDriver[In, Out]) endRun() {
	n := d.end - d.start
	bump(&d.task.acked, n-d.unacked)
	n -= d.retried
	if d.unacked, d.retried = 0, 0; n == 0 {
		return
	}
	if len(d.roots) > 0 {
		for _, root := range d.roots {
			d.task.box.Ack(root, n)
		}
	} else if d.root != 0 {
		d.task.box.Ack(d.root, n)
	}
}

// fail fails the tuple just executed. If its messages fail with it, so does the rest of the run.
func (d *basicDriver[In, Out]) fail(err error) {
	d.unacked++
	t := d.task
	if d.signal == nil || d.signal.Err() == nil { // a call cut short with its batch is no news
		err = t.calls.explain(err)
		t.report(err)
	}
	roots := d.cursor.currentRoots()
	switch t.failTuple(failedTuple{roots, &d.sources()[d.edge], d.chunk.Values[d.next-1], d.past}, err) {
	case flow.Retried:
		d.retried++
	case flow.Failed:
		if d.root != 0 && !slices.Contains(roots, ledger.FromDrain) {
			d.skip()
		}
	case flow.Refused:
	}
}

func (d *basicDriver[In, Out]) crashed(cause error) (reported bool) {
	if !d.executing {
		return false
	}
	d.executing = false
	d.fail(cause)
	if d.next == d.end {
		d.endRun()
	}
	return true
}

// A BasicBolt holds nothing between calls and has no other goroutines.

func (*basicDriver[In, Out]) exclusively(f func())                    { f() }
func (*basicDriver[In, Out]) failHeld(error) int                      { return 0 }
func (*basicDriver[In, Out]) saturated() bool                         { return false }
func (*basicDriver[In, Out]) sweep(time.Duration, bool) time.Duration { return never }
func (*basicDriver[In, Out]) settledAt(time.Duration) time.Duration   { return 0 }
func (*basicDriver[In, Out]) close()                                  {}
