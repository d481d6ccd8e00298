package gale_test

import (
	"context"
	"io"
	"runtime"
	"testing"

	"github.com/gale/gale"
)

// counter is a spout that keeps no records. Having emitted until messages, if that is set, it calls atEnd.
type counter struct {
	sent, until int
	atEnd       func() error
	emit        func(out *spoutOut, v int)
}

func finite(n int) *counter { return &counter{until: n, atEnd: func() error { return io.EOF }} }

func (c *counter) Next(_ context.Context, out *spoutOut) error {
	for range out.Room() {
		if c.until > 0 && c.sent == c.until {
			return c.atEnd()
		}
		if c.sent++; c.emit == nil {
			out.Emit(c.sent, c.sent)
		} else {
			c.emit(out, c.sent)
		}
	}
	return nil
}

func (*counter) Ack(int)         {}
func (*counter) Fail(int, error) {}

func TestEmitAndAckAllocateNothing(t *testing.T) {
	const side gale.Side[int] = "side"
	type stream = gale.Stream[int]
	passOn := func(in tuple, out *output) error {
		err := out.Emit(in.Value, in.Anchor)
		out.Ack(in.Anchor)
		return err
	}
	for name, c := range map[string]struct {
		emit    func(*spoutOut, int)
		options []gale.SpoutOption
		middle  func(*gale.Topology, stream) gale.Input[int]
	}{
		"spout":     {},
		"untracked": {emit: func(out *spoutOut, v int) { out.EmitUntracked(v) }},
		"retry":     {options: []gale.SpoutOption{gale.Retry(gale.RetryPolicy{})}},
		"keyed":     {middle: func(_ *gale.Topology, in stream) gale.Input[int] { return in.ByKey(intKey) }},
		"partial":   {middle: func(_ *gale.Topology, in stream) gale.Input[int] { return in.PartialKey(intKey) }},
		"all":       {middle: func(_ *gale.Topology, in stream) gale.Input[int] { return in.All() }},
		"direct": {
			emit:   func(out *spoutOut, v int) { out.To(2+v%2).Emit(v, v) },
			middle: func(_ *gale.Topology, in stream) gale.Input[int] { return in.Direct() },
		},
		"spout side": {
			emit:   func(out *spoutOut, v int) { gale.SpoutSide(out, side).Emit(v, v) },
			middle: func(_ *gale.Topology, in stream) gale.Input[int] { return side.Of(in).Shuffle() },
		},
		"basic": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			return gale.AddBasicBolt(top, "x", in.Shuffle(), fanOut(3)).Shuffle()
		}},
		"basic side": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			return side.Of(gale.AddBasicBolt(top, "x", in.Shuffle(), basic(func(v int, out *emitter) error { side.Emitter(out).Emit(v); return nil }))).Shuffle()
		}},
		"manual": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			return gale.AddBolt(top, "x", in.Shuffle(), manual(passOn)).Shuffle()
		}},
		"manual side": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			return side.Of(gale.AddBolt(top, "x", in.Shuffle(), manual(func(in tuple, out *output) error { return passOn(in, side.Output(out)) }))).Shuffle()
		}},
		"async": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			return gale.AddBolt(top, "x", in.Shuffle(), manual(func(in tuple, out *output) error { return passOn(in, out.Async(10)) })).Shuffle()
		}},
		"join": {middle: func(top *gale.Topology, in stream) gale.Input[int] {
			var first gale.Anchor
			return gale.AddBolt(top, "x", in.Shuffle(), manual(func(in tuple, out *output) error {
				if in.Value%2 == 1 {
					first = in.Anchor
					return nil
				}
				err := out.Emit(in.Value, first, in.Anchor)
				out.Ack(first)
				out.Ack(in.Anchor)
				return err
			})).Shuffle()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			// Buffers still grow now and then after the warm-up, so the quietest stretch counts.
			const stretch, stretches = 10_000, 8
			var mem runtime.MemStats
			var before uint64
			least := int64(1 << 62)
			spout := &counter{until: stretch, emit: c.emit}
			spout.atEnd = func() error {
				runtime.ReadMemStats(&mem)
				if least, before = min(least, int64(mem.Mallocs-before)), mem.Mallocs; spout.until == stretch*stretches {
					return io.EOF
				}
				spout.until += stretch
				return nil
			}
			top := gale.New("t", gale.MaxPending(200), gale.MessageTimeout(0))
			in := gale.AddSpout(top, "in", just(spout), c.options...)
			input := in.Shuffle()
			if c.middle != nil {
				input = c.middle(top, in)
			}
			gale.AddBasicBolt(top, "out", input, discard, gale.Parallelism(2))
			run(t, top)
			wantBetween(t, "tuples out", top.Stats().Component("out").Acked, stretch*stretches/2, stretch*stretches*3)
			wantBetween(t, "allocations for 10,000 messages", least, 0, 10)
		})
	}
}
