package gale

import (
	"context"

	"github.com/gale/gale/internal/held"
	"github.com/gale/gale/internal/ledger"
)

// manualDriver calls a Bolt.
type manualDriver[In, Out any] struct {
	cursor[In]
	holder
	bolt      Bolt[In, Out]
	out       *Output[Out]
	executing bool
	current   Anchor
	values    []keptTuple[In] // by entry, if the task keeps values
}

type keptTuple[In any] struct {
	value  In
	source *Source
	history
}

// tupleKeeper has the values of the held tuples that may be retried.
type tupleKeeper interface {
	drop(held.Ref)
	describe(held.Ref) failedTuple
}

//nolint:unused // called through tupleKeeper
func (d *manualDriver[In, Out]) drop(ref held.Ref) {
	if i := ref.Index(); i < len(d.values) {
		d.values[i] = keptTuple[In]{}
	}
}

//nolint:unused // called through tupleKeeper
func (d *manualDriver[In, Out]) describe(ref held.Ref) failedTuple {
	if i := ref.Index(); i < len(d.values) && d.values[i].source != nil {
		return failedTuple{source: d.values[i].source, value: d.values[i].value, history: d.values[i].history}
	}
	return failedTuple{}
}

// admit enters a tuple and sets its anchor. It returns the context for its call,
// or nil if the bolt has all that it takes.
func (d *manualDriver[In, Out]) admit(in *Tuple[In]) context.Context {
	h, roots, ctx := &d.holder, d.currentRoots(), d.ctx
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.retireTicket(); h.isFull() {
			return nil
		}
	} else if len(roots) == 0 {
		h.loose = true
		return ctx
	}
	if h.table.MustGrow() {
		h.review(h.task.now, 0)
		h.table.Grow()
	}
	in.Anchor = Anchor{ticket: h.ticket, ref: h.table.Add(roots, h.task.now), root: d.root}
	if h.shared {
		in.Anchor.ticket = h.ticketFor(in.Anchor.ref)
		ctx = in.Anchor.ticket.ctx
	}
	if h.task.keepsValues {
		i := in.Anchor.ref.Index()
		for i >= len(d.values) {
			d.values = append(d.values, keptTuple[In]{})
		}
		d.values[i] = keptTuple[In]{in.Value, in.source, d.past}
	}
	h.publish()
	return ctx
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
	d.bolt = instance.(Bolt[In, Out])
	if inject := d.injection(); inject != nil {
		d.bolt = injectedBolt[In, Out]{d.bolt, inject}
	}
	d.exclusively(func() {
		d.out = handleFor(&t.task, DefaultStream, func(p port[Out]) *Output[Out] { return &Output[Out]{p, &d.holder} })
	})
	return optionalCalls(t, instance, d.out, func(root ledger.Root) { d.exclusively(func() { d.unanchored = root }) })
}

func (d *manualDriver[In, Out]) ready() bool { return d.fetch() && !d.atLimit() }

func (d *manualDriver[In, Out]) saturated() bool { return d.chunk != nil }

// execute runs to the end of the chunk, for one call if the task is slow, or
// until an asynchronous bolt has all that it takes.
func (d *manualDriver[In, Out]) execute() error {
	box, values, runs, sources := d.holder.task.box, d.chunk.Values, d.chunk.Runs, d.sources()
	d.executing, d.ctx = true, d.holder.task.calls.ctx
	for d.next < len(values) {
		if d.next == d.end && d.enterRun(runs) {
			d.gatherRoots()
		}
		if d.mayBeMoot() && d.moot() {
			d.skipRun()
			continue
		}
		in := Tuple[In]{Value: values[d.next], source: &sources[d.edge]}
		ctx := d.admit(&in)
		if ctx == nil {
			break
		}
		d.next++
		d.current = in.Anchor
		if err := d.bolt.Execute(ctx, in, d.out); err != nil {
			d.exclusively(func() { d.failAfterError(d.current, err) })
		}
		if box.Slow() {
			break
		}
	}
	d.executing, d.current = false, Anchor{}
	return nil
}

func (d *manualDriver[In, Out]) crashed(cause error) (reported bool) {
	if !d.executing {
		return false
	}
	current := d.current
	d.executing, d.current = false, Anchor{}
	d.exclusively(func() {
		if state, _ := d.find(current); state != held.Held || current.ticket == nil {
			d.failAfterError(current, cause)
			return
		}
		d.holder.task.report(cause)
		d.takeBack(current.ref, cause)
	})
	// The bolt may have lost track of the others, unless goroutines of its own have them. They
	// take no blame, or one poison message would drag all held with it into the dead letters.
	if !d.shared {
		d.failHeld(mark(cause, errBystander))
	}
	return true
}

// failAfterError fails the tuple of a call that went wrong, whatever the bolt had done with it.
func (h *holder) failAfterError(a Anchor, cause error) {
	if state, roots := h.find(a); state != held.Held {
		h.task.report(cause)
		h.task.failMessages(roots, h.task.cause(cause, nil))
		return
	}
	h.fail(a, cause)
}
