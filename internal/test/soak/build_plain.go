package main

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
)

func (b *builder) buildPlain() {
	t, d := b.topology, b.dice
	b.records = gale.AddSpout(t, "input",
		file.Spout([]string{b.Input}, file.JSONLines[item](), append(b.reading(), file.Positions(b.path(positionsFile)))...),
		append(b.spoutOptions(), gale.MaxPending(pick(d, 0, 0, 200)), gale.DeadLetters(file.DeadLetterHandler(b.path(lettersFile))))...)
	for _, n := range b.nodes {
		in, at := b.input(n), b.stations(n)
		options := []gale.BoltOption{b.tasks()}
		if n.isSink() || n.kind == gatherBolt || n.kind == joinBolt {
			options = append(options, gale.TickEvery(d.millis(5, 50)))
		}
		switch n.kind {
		case jsonSink, csvSink:
			gale.AddBolt(t, n.name, in, file.Sink(b.path(n.name), fileFormat(n.kind)), options...)
		case insertSink:
			gale.AddBolt(t, n.name, in, sqldb.Sink(b.db, n.name, itemColumns, sqldb.BulkSize(pick(d, 100, 5000))), options...)
		case basicBolt:
			b.streams[n] = gale.AddBasicBolt(t, n.name, in, func(task gale.Task) (basic, error) { return basic{at(task)}, nil }, options...)
		case manualBolt:
			b.streams[n] = gale.AddBolt(t, n.name, in, func(task gale.Task) (manual, error) { return manual{at(task)}, nil }, options...)
		case asyncBolt:
			b.streams[n] = gale.AddBolt(t, n.name, in, func(task gale.Task) (*async, error) { return newAsync(at(task)), nil }, options...)
		case gatherBolt:
			b.streams[n] = gale.AddBolt(t, n.name, in, func(task gale.Task) (*gather, error) { return &gather{station: at(task)}, nil }, options...)
		case joinBolt:
			var halves []gale.Input[item]
			for i, name := range n.entries() {
				prepare := func(task gale.Task) (half, error) { return half{at(task), i == 1}, nil }
				halves = append(halves, gale.AddBolt(t, name, in, prepare, b.tasks()).ByKey(byID))
			}
			b.streams[n] = gale.AddBolt(t, n.name, gale.Merge(halves...), func(task gale.Task) (join, error) {
				return join{at(task), map[item]gale.Anchor{}}, nil
			}, options...)
		}
	}
}

type (
	tuple  = gale.Tuple[item]
	output = gale.Output[item]
)

var errPoisoned = gale.Permanent(errors.New("the record is poisoned"))

func (s *station) inspect(ctx context.Context, in item) error {
	if s.refuses(in) {
		return errPoisoned
	}
	return s.suffer(ctx)
}

func (s *station) emitAnchored(in item, out *output, anchors ...gale.Anchor) {
	s.route(in, func(stream gale.Side[item], task int, v item) {
		to := stream.Output(out)
		if task != 0 {
			to = to.To(task)
		}
		_ = to.Emit(v, anchors...) // the engine fails the messages
	})
}

func settle(in tuple, out *output, err error) {
	if err == nil {
		out.Ack(in.Anchor)
	} else if !errors.Is(err, errDropped) {
		out.Fail(in.Anchor, err)
	}
}

// basic meets the faults before it emits, and again after.
type basic struct{ *station }

func (b basic) Execute(ctx context.Context, in item, out *gale.Emitter[item]) error {
	if !b.owns(in) {
		return nil
	}
	if err := b.inspect(ctx, in); err != nil {
		return err
	}
	b.emit(in, out)
	return b.suffer(ctx)
}

type manual struct{ *station }

func (m manual) Execute(ctx context.Context, in tuple, out *output) error {
	err := m.inspect(ctx, in.Value)
	if err == nil && m.owns(in.Value) {
		m.emitAnchored(in.Value, out, in.Anchor)
	}
	settle(in, out, err)
	return nil
}

// async emits and acks on goroutines of its own.
type async struct {
	*station
	jobs    chan func()
	workers sync.WaitGroup
}

const asyncWorkers = 3

func newAsync(s *station) *async {
	a := &async{station: s, jobs: make(chan func())}
	for range asyncWorkers {
		a.workers.Go(func() {
			for job := range a.jobs {
				job()
			}
		})
	}
	return a
}

func (a *async) Execute(ctx context.Context, in tuple, out *output) error {
	out = out.Async(4 * asyncWorkers)
	err := a.inspect(ctx, in.Value) // here, since a panic on a worker would end the process
	a.jobs <- func() {
		if err == nil && a.owns(in.Value) {
			a.emitAnchored(in.Value, out, in.Anchor)
		}
		settle(in, out, err)
	}
	return nil
}

func (a *async) Close() error {
	close(a.jobs)
	a.workers.Wait()
	return nil
}

// gather holds a few tuples, and anchors what it makes of each to them all.
type gather struct {
	*station
	items   []item
	anchors []gale.Anchor
}

func (g *gather) Execute(ctx context.Context, in tuple, out *output) error {
	if err := g.suffer(ctx); err != nil || !g.owns(in.Value) {
		settle(in, out, err)
		return nil
	}
	if g.items, g.anchors = append(g.items, in.Value), append(g.anchors, in.Anchor); len(g.items) < 3 {
		return nil
	}
	return g.Drain(ctx, out)
}

func (g *gather) Tick(ctx context.Context, out *output) error {
	if err := g.sufferEnding(ctx); err != nil {
		g.items, g.anchors = nil, nil // the engine fails them
		return err
	}
	return g.Drain(ctx, out)
}

func (g *gather) Drain(_ context.Context, out *output) error {
	for _, in := range g.items {
		g.emitAnchored(in, out, g.anchors...)
	}
	for _, anchor := range g.anchors {
		out.Ack(anchor)
	}
	g.items, g.anchors = nil, nil
	return nil
}

// half passes its input on as one side of a join.
type half struct {
	*station
	right bool
}

func (h half) Execute(ctx context.Context, in tuple, out *output) error {
	err := h.inspect(ctx, in.Value)
	if err == nil && h.owns(in.Value) {
		err = out.Emit(item{ID: in.Value.ID, Path: in.Value.Path, right: h.right}, in.Anchor)
	}
	settle(in, out, err)
	return nil
}

type join struct {
	*station
	waiting map[item]gale.Anchor
}

func (j join) Execute(ctx context.Context, in tuple, out *output) error {
	if err := j.suffer(ctx); err != nil {
		settle(in, out, err)
		return nil
	}
	other := in.Value
	other.right = !other.right
	partner, found := j.waiting[other]
	if delete(j.waiting, other); found && !out.Expired(partner) {
		j.emitAnchored(in.Value, out, in.Anchor, partner)
		out.Ack(in.Anchor)
		out.Ack(partner)
	} else {
		j.waiting[in.Value] = in.Anchor
	}
	return nil
}

func (j join) Tick(_ context.Context, out *output) error {
	maps.DeleteFunc(j.waiting, func(_ item, anchor gale.Anchor) bool { return out.Expired(anchor) })
	return nil
}
