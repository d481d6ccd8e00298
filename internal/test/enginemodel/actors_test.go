package enginemodel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
)

// actor is an instance of a component, or a goroutine of one, with dice of its own.
type actor struct {
	*component
	*rand.Rand
	world  *world
	task   gale.Task
	writer *writer
}

func (w *world) newActor(c *component, task gale.Task) *actor {
	return &actor{c, rand.New(rand.NewPCG(w.seed, uint64(task.ID))), w, task, new(writer)}
}

func (a *actor) fork() *actor {
	return &actor{a.component, rand.New(rand.NewPCG(a.Uint64(), 0)), a.world, a.task, new(writer)}
}

func (a *actor) chance(p float64) bool { return p > 0 && a.Float64() < p }

// emit enters a tuple in the model, and has send pass it to the engine.
func (a *actor) emit(roots []*message, send func(t *tuple, onSide bool, target int)) {
	s := pick(a.Rand, a.streams...)
	t, target := a.world.newTuple(a, a.writer, s, roots)
	t.droppable = a.kind == asyncKind
	send(t, s.name != gale.DefaultStream, target)
	t.sent.set(a.world.now())
}

func (a *actor) children() int {
	switch {
	case a.world.deliveries.Load() > 2*int64(a.world.budget):
		return 0
	case a.chance(a.odds.burst):
		return a.IntN(a.world.burst)
	}
	return pick(a.Rand, 0, 1, 1, 1, 2, 3)
}

// dawdle sometimes pauses long enough for the watchdog, or stalls for about a timeout.
func (a *actor) dawdle(ctx context.Context) {
	var d time.Duration
	switch {
	case a.chance(a.odds.pause):
		d = time.Duration(a.Int64N(int64(a.world.pause)))
	case a.chance(a.odds.stall):
		d = time.Duration(a.Int64N(int64(a.world.stall)))
	default:
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (a *actor) blame(d *delivery, err error) error {
	f := fault{a.name, a.task.Index, err, a.world.now()}
	tracked := false
	d.eachRoot(func(m *message) { m.faults, tracked = append(m.faults, f), true })
	d.mayReturn.Store(!tracked)
	return err
}

func (a *actor) extend(d *delivery) {
	now := a.world.now()
	d.eachRoot(func(m *message) { m.extended = append(m.extended, now) })
}

// newError is distinct each time, so that a cause given to the wrong message shows.
func newError() error { return errors.New("mishap") }

type spout struct {
	*actor
	emitted int
	replays []int // for each message to replay, how often it has been before
}

func (s *spout) Next(_ context.Context, out *gale.SpoutOutput[*tuple, *message]) error {
	w := s.world
	for range 1 + s.IntN(pick(s.Rand, 1, out.Room())) {
		replays := 0
		if len(s.replays) > 0 {
			replays, s.replays = s.replays[0]+1, s.replays[1:]
		} else if w.deliveries.Load() > int64(w.budget) {
			return io.EOF
		}
		s.emitted++
		var roots []*message
		if !s.chance(0.05) {
			roots = []*message{{number: s.emitted, owner: s, emitted: w.now(), replays: replays}}
			w.open.Add(1)
		}
		s.emit(roots, func(t *tuple, onSide bool, target int) {
			out := out
			if onSide {
				out = gale.SpoutSide(out, side)
			}
			if target != 0 {
				out = out.To(target)
			}
			if roots == nil {
				out.EmitUntracked(t)
			} else {
				out.Emit(t, roots[0])
			}
		})
	}
	if w.fakeTime && s.chance(0.2) {
		out.WakeAfter(time.Duration(s.Int64N(int64(w.pause))))
	}
	return nil
}

func (s *spout) Ack(m *message) { s.world.end(m, s, nil) }

func (s *spout) Fail(m *message, cause error) {
	s.world.end(m, s, cmp.Or(cause, errors.New("no cause")))
	if m.replays < 2 && s.chance(0.5) {
		s.replays = append(s.replays, m.replays)
	}
}

type basicBolt struct{ *actor }

func (b *basicBolt) Execute(ctx context.Context, in *tuple, out *gale.Emitter[*tuple]) error {
	d := b.world.arrive(b.actor, in, out.Source())
	b.dawdle(ctx)
	if b.chance(b.odds.stall) {
		b.extend(d)
		out.Extend()
	}
	for range b.children() {
		b.emit(in.roots, func(t *tuple, onSide bool, target int) {
			out := out
			if onSide {
				out = side.Emitter(out)
			}
			if target != 0 {
				out = out.To(target)
			}
			out.Emit(t)
		})
	}
	b.dawdle(ctx)
	switch {
	case b.chance(b.odds.fail):
		return b.blame(d, newError())
	case b.chance(b.odds.panic):
		b.world.count(sawPanic)
		panic(b.blame(d, newError()))
	}
	d.acked.set(b.world.now())
	return nil
}

type output = *gale.Output[*tuple]

type heldTuple struct {
	*delivery
	anchor gale.Anchor
}

// manualBolt plays the manual, join and asynchronous kinds.
type manualBolt struct {
	*actor
	held    []heldTuple
	workers sync.WaitGroup
	dropped []*delivery // the engine takes the task to hold them; not kept if asynchronous
}

func (b *manualBolt) Execute(ctx context.Context, in gale.Tuple[*tuple], out output) error {
	h := heldTuple{b.world.arrive(b.actor, in.Value, in.Source()), in.Anchor}
	if b.kind == asyncKind {
		out.Async(b.width)
	}
	switch {
	case b.chance(b.odds.panic):
		b.crash(h)
	case b.chance(b.odds.fail / 2):
		return b.blame(h.delivery, newError())
	case b.kind == asyncKind:
		worker := b.fork()
		b.workers.Go(func() { b.process(ctx, worker, out, h) })
		b.dawdle(ctx)
	case b.kind == joinKind:
		if b.held = append(b.held, h); len(b.held) >= b.width {
			b.Shuffle(len(b.held), func(i, j int) { b.held[i], b.held[j] = b.held[j], b.held[i] })
			keep := b.IntN(len(b.held))
			b.process(ctx, b.actor, out, b.held[keep:]...)
			b.held = b.held[:keep]
		}
	default:
		b.process(ctx, b.actor, out, h)
	}
	return nil
}

func (b *manualBolt) crash(current heldTuple) {
	b.world.count(sawPanic)
	err := newError()
	for _, h := range append(b.held, current) {
		_ = b.blame(h.delivery, err)
	}
	for _, d := range b.dropped {
		_ = b.blame(d, err)
	}
	b.held, b.dropped = nil, nil
	panic(err)
}

// process emits children of some tuples, and then settles or drops each.
func (b *manualBolt) process(ctx context.Context, a *actor, out output, tuples ...heldTuple) {
	a.dawdle(ctx)
	if h := tuples[0]; a.chance(a.odds.stall) {
		a.extend(h.delivery)
		out.Extend(h.anchor)
	}
	for range a.children() {
		emitChild(a, out, tuples)
	}
	a.dawdle(ctx)
	for _, h := range tuples {
		switch {
		case a.chance(a.odds.drop) && timesOut(h.roots):
			if b.kind != asyncKind {
				b.dropped = append(b.dropped, h.delivery)
			}
		case a.chance(a.odds.fail / 2):
			out.Fail(h.anchor, a.blame(h.delivery, newError()))
		default:
			h.acked.set(a.world.now())
			out.Ack(h.anchor)
			if a.chance(0.02) {
				out.Ack(h.anchor) // must change nothing
			}
		}
	}
}

func timesOut(roots []*message) bool {
	return len(roots) > 0 && !slices.ContainsFunc(roots, func(m *message) bool { return m.owner.timeout == 0 })
}

func emitChild(a *actor, out output, parents []heldTuple) {
	var anchors []gale.Anchor
	var roots []*message
	seen := map[*message]bool{}
	for _, h := range parents {
		if a.chance(0.1) {
			continue
		}
		anchors = append(anchors, h.anchor)
		for _, m := range h.roots {
			if !seen[m] {
				seen[m], roots = true, append(roots, m)
			}
		}
	}
	if slices.ContainsFunc(roots, func(m *message) bool { return m.owner.component != roots[0].owner.component }) {
		a.world.count(sawJoinAcrossSpouts)
	}
	a.emit(roots, func(t *tuple, onSide bool, target int) {
		if onSide {
			out = side.Output(out)
		}
		if target != 0 {
			out = out.To(target)
		}
		if err := out.Emit(t, anchors...); err != nil && a.world.stopAfter == 0 {
			a.world.violate("%s could not emit: %v", a.name, err)
		}
	})
}

func (b *manualBolt) Drain(ctx context.Context, out output) error { return b.Tick(ctx, out) }

func (b *manualBolt) Tick(ctx context.Context, out output) error {
	if len(b.held) > 0 {
		b.process(ctx, b.actor, out, b.held...)
		b.held = nil
	}
	return nil
}

func (b *manualBolt) Close() error {
	b.workers.Wait()
	return nil
}
