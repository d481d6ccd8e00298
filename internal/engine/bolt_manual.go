package engine

import (
	"context"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/held"
)

// BoltCalls are the methods of a bolt that acks by hand, with its output filled in.
type BoltCalls[In any] struct {
	Execute func(context.Context, In, Anchor, Origin) error
	OptionalCalls
}

// AddBolt adds a bolt that acks by hand. Each task calls bind once, with its instance.
func AddBolt[In, Out any](t *Topology, c Component, in Input[In], bind func(instance any, out *Output[Out]) BoltCalls[In]) Stream[Out] {
	return addBolt[In, Out](t, c, KindBolt, in, func(b *boltTask, inbox *flow.Inbox[In]) boltDriver {
		d := &manualDriver[In]{cursor: newCursor(b, inbox)}
		d.init(b, d)
		d.bind = func(instance any) BoltCalls[In] { return bind(instance, SideOutput[Out](d, DefaultStream)) }
		return d
	})
}

// manualDriver calls a bolt that acks by hand.
type manualDriver[In any] struct {
	cursor[In]
	unackedTuples
	user      BoltCalls[In]
	bind      func(instance any) BoltCalls[In]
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

func (d *manualDriver[In]) drop(ref held.Ref) {
	if i := ref.Index(); i < len(d.values) {
		d.values[i] = keptTuple[In]{}
	}
}

func (d *manualDriver[In]) describe(ref held.Ref) failedTuple {
	if i := ref.Index(); i < len(d.values) && d.values[i].source != nil {
		return failedTuple{source: d.values[i].source, value: d.values[i].value, history: d.values[i].history}
	}
	return failedTuple{}
}

// admit enters a tuple and sets d.current. It returns the context for its call,
// or nil if the bolt has all that it takes.
func (d *manualDriver[In]) admit(in In, source *Source) context.Context {
	h, roots, ctx := &d.unackedTuples, d.currentRoots(), d.ctx
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.retireTicket(); h.isFull() {
			return nil
		}
	} else if len(roots) == 0 {
		d.current, h.loose = Anchor{}, true
		return ctx
	}
	if h.table.MustGrow() {
		h.review(h.task.now, 0)
		h.table.Grow()
	}
	d.current = Anchor{ticket: h.ticket, ref: h.table.Add(roots, h.task.now), root: d.first().Root}
	if h.shared {
		d.current.ticket = h.ticketFor(d.current.ref)
		ctx = d.current.ticket.ctx
	}
	if h.task.keepsValues {
		i := d.current.ref.Index()
		for i >= len(d.values) {
			d.values = append(d.values, keptTuple[In]{})
		}
		d.values[i] = keptTuple[In]{in, source, d.past}
	}
	h.changed()
	return ctx
}

func (d *manualDriver[In]) adopt(instance any) OptionalCalls {
	d.user = d.bind(instance)
	if inject, plain := d.injection(), d.user.Execute; inject != nil {
		d.user.Execute = func(ctx context.Context, in In, a Anchor, o Origin) error {
			if err := inject(in); err != nil {
				return err
			}
			return plain(ctx, in, a, o)
		}
	}
	return d.user.OptionalCalls
}

func (d *manualDriver[In]) ready() bool { return d.fetch() && !d.atLimit() }

func (d *manualDriver[In]) saturated() bool { return d.chunk != nil }

// execute runs to the end of the chunk, for one call if the task is slow, or
// until an asynchronous bolt has all that it takes.
func (d *manualDriver[In]) execute() error {
	box, values, runs, sources := d.unackedTuples.task.box, d.chunk.Values, d.chunk.Runs, d.sources()
	d.executing, d.ctx = true, d.unackedTuples.task.calls.ctx
	for d.next < len(values) {
		d.enterRun(runs)
		if d.mayBeCancelled() && d.cancelled() {
			d.skipRun()
			continue
		}
		in, source := values[d.next], &sources[runs[d.run].Edge]
		ctx := d.admit(in, source)
		if ctx == nil {
			break
		}
		d.next++
		if err := d.user.Execute(ctx, in, d.current, Origin{source}); err != nil {
			d.exclusively(func() { d.failAfterError(d.current, err) })
		}
		if box.Slow() {
			break
		}
	}
	d.executing, d.current = false, Anchor{}
	return nil
}

func (d *manualDriver[In]) crashed(cause error) (reported bool) {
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
		d.unackedTuples.task.ReportError(cause)
		d.takeBack(current.ref, cause)
	})
	// The bolt may have lost track of the others, unless goroutines of its own have them. They
	// take no blame, or one poison message would drag all held with it into the dead letters.
	if !d.shared {
		d.failHeld(Mark(cause, errBystander))
	}
	return true
}

// failAfterError fails the tuple of a call that went wrong, whatever the bolt had done with it.
func (h *unackedTuples) failAfterError(a Anchor, cause error) {
	if state, roots := h.find(a); state != held.Held {
		h.task.ReportError(cause)
		h.task.failMessages(roots, h.task.cause(cause, nil))
		return
	}
	h.fail(a, cause)
}
