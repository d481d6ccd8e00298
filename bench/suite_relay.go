package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale/gale"
)

func init() {
	register(suite{
		name:  "relay",
		about: "spout, relay, sink, one number a message; only gale tracks them",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			n := env.text.words
			return []contender{
				channelRelay("channels", n),
				trackedRelay("gale", n, addBasicRelay),
				trackedRelay("gale, manual acks", n, addManualRelay),
			}, nil
		},
		targets: []target{{metric: messageRate, of: "gale", to: "channels", atLeast: 1}},
	})
}

// sink checks that it gets 0, 1, 2 and so on. It is padded so that it shares no
// cache line with the spout.
type sink struct {
	_              [128]byte
	got, misplaced int64
	_              [128]byte
}

func (s *sink) take(v int64) {
	if v != s.got {
		s.misplaced++
	}
	s.got++
}

func (s *sink) verify(n int64) error {
	if s.got != n || s.misplaced > 0 {
		return fmt.Errorf("the sink got %d messages, %d out of place; want %d in order", s.got, s.misplaced, n)
	}
	return nil
}

func channelRelay(name string, n int64) contender {
	return contender{name, func(_ context.Context, s *sample) error {
		end := new(sink)
		return s.measure(messageRate, n,
			func() error { relayOverChannels(n, end); return nil },
			func() error { return end.verify(n) })
	}}
}

func relayOverChannels(n int64, end *sink) {
	first, second := make(chan int64, channelBuffer), make(chan int64, channelBuffer)
	go func() {
		defer close(first)
		for v := range n {
			first <- v
		}
	}()
	go func() {
		defer close(second)
		for v := range first {
			second <- v
		}
	}()
	for v := range second {
		end.take(v)
	}
}

// addRelay adds the relay and sink bolts.
type addRelay func(t *gale.Topology, numbers gale.Stream[int64], end *sink)

// newRelay returns a topology that passes on value(0) to value(n-1), and the
// check of its result.
func newRelay(n int64, value func(int64) int64, add addRelay) (t *gale.Topology, verify func() error) {
	t = gale.New("relay")
	spout, end := &sequenceSpout[int64]{n: n, value: value}, new(sink)
	add(t, gale.AddSpout(t, "numbers", instance(spout)), end)
	return t, func() error { return errors.Join(spout.verify(), end.verify(n)) }
}

func trackedRelay(name string, n int64, add addRelay) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t, verify := newRelay(n, func(i int64) int64 { return i }, add)
		return s.measure(messageRate, n, func() error { return runWatched(ctx, t) }, verify)
	}}
}

func addBasicRelay(t *gale.Topology, numbers gale.Stream[int64], end *sink) {
	relayed := gale.AddBasicBolt(t, "relay", numbers.Shuffle(), gale.Func(
		func(_ context.Context, v int64, out *gale.Emitter[int64]) error {
			out.Emit(v)
			return nil
		}))
	gale.AddBasicBolt(t, "sink", relayed.Shuffle(), gale.Func(
		func(_ context.Context, v int64, _ *gale.Emitter[gale.None]) error {
			end.take(v)
			return nil
		}))
}

func addManualRelay(t *gale.Topology, numbers gale.Stream[int64], end *sink) {
	relayed := gale.AddBolt(t, "relay", numbers.Shuffle(), instance(manualRelay{}))
	gale.AddBolt(t, "sink", relayed.Shuffle(), instance(manualSink{end}))
}

type manualRelay struct{}

func (manualRelay) Execute(_ context.Context, in gale.Tuple[int64], out *gale.Output[int64]) error {
	err := out.Emit(in.Value, in.Anchor)
	out.Ack(in.Anchor)
	return err
}

type manualSink struct{ *sink }

func (s manualSink) Execute(_ context.Context, in gale.Tuple[int64], out *gale.Output[gale.None]) error {
	s.take(in.Value)
	out.Ack(in.Anchor)
	return nil
}
