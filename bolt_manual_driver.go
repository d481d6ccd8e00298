package gale

import (
	"context"

	"github.com/gale/gale/internal/held"
)

// manualDriver calls a Bolt.
type manualDriver[In, Out any] struct {
	cursor[In]
	holder
	bolt      Bolt[In, Out]
	out       *Output[Out]
	executing bool
	current   Anchor
}

type injectedBolt[In, Out any] struct {
	Bolt[In, Out]
	inject func(any) error
}

func (b injectedBolt[In, Out]) Execute(ctx context.Context, in Tuple[In], out *Output[Out]) error {
	if err := b.inject(in.Value); err != nil {
		return err
	}
	return b.Bolt.Execute(ctx, in, out)
}

func (d *manualDriver[In, Out]) adopt(instance any) (tick, drain func() error) {
	t := d.holder.task
	d.bolt, d.ctx = instance.(Bolt[In, Out]), t.ctx
	if inject := d.injection(); inject != nil {
		d.bolt = injectedBolt[In, Out]{d.bolt, inject}
	}
	d.exclusively(func() {
		d.out = handleFor(&t.task, DefaultStream, func(p port[Out]) *Output[Out] { return &Output[Out]{p, &d.holder} })
	})
	return optionalCalls(t, instance, d.out, func() {})
}

func (d *manualDriver[In, Out]) ready() bool { return d.fetch() && !d.atLimit() }

func (d *manualDriver[In, Out]) saturated() bool { return d.chunk != nil }

// execute runs to the end of the chunk, for one call if the task is slow, or
// until an asynchronous bolt has all that it takes.
func (d *manualDriver[In, Out]) execute() error {
	box, values, runs, sources := d.holder.task.box, d.chunk.Values, d.chunk.Runs, d.sources()
	d.executing = true
	for d.next < len(values) {
		if d.next == d.end && d.enterRun(runs) {
			d.gatherRoots()
		}
		if d.mayBeMoot() && d.moot() {
			d.skipRun()
			continue
		}
		if !d.admit(&d.current, d.currentRoots()) {
			break
		}
		in := Tuple[In]{values[d.next], d.current, &sources[d.edge]}
		d.next++
		if err := d.bolt.Execute(d.ctx, in, d.out); err != nil {
			d.exclusively(func() { d.failAfterError(d.current, err) })
		}
		if box.Slow() {
			break
		}
	}
	d.executing = false
	return nil
}

func (d *manualDriver[In, Out]) crashed(cause error) (reported bool) {
	if !d.executing {
		return false
	}
	d.executing = false
	d.exclusively(func() { d.failAfterError(d.current, cause) })
	// The tuple in hand takes the blame. Without this, one poison message would
	// drag all that are held with it into the dead letters.
	d.failHeld(mark(cause, errBystander))
	return true
}

// failAfterError fails the tuple of a call that went wrong, whatever the bolt had done with it.
func (h *holder) failAfterError(a Anchor, cause error) {
	if state, roots := h.find(a); state != held.Held {
		h.task.report(cause)
		h.task.run.fail(roots, h.task.cause(cause))
		return
	}
	h.fail(a, cause)
}
