package main

import (
	"context"
	"errors"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
)

func init() {
	register(suite{
		name:  "relay",
		about: "spout, relay, sink, one number a message; only gale tracks them",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			n := env.text.words
			return []contender{
				channelRelay("channels", n),
				trackedRelay("gale", n, work.AddBasicRelay),
				trackedRelay("gale, manual acks", n, addManualRelay),
			}, nil
		},
		targets: []target{{metric: messageRate, of: "gale", to: "channels", atLeast: 1}},
	})
}

func channelRelay(name string, n int64) contender {
	return contender{name, func(_ context.Context, s *sample) error {
		end := new(work.Sink)
		return s.measure(messageRate, n,
			func() error { relayOverChannels(n, end); return nil },
			func() error { return end.Verify(n) })
	}}
}

func relayOverChannels(n int64, end *work.Sink) {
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
		end.Take(v)
	}
}

// addRelay adds the relay and sink bolts.
type addRelay func(t *gale.Topology, numbers gale.Stream[int64], end *work.Sink)

// newRelay returns a topology that passes on value(0) to value(n-1), and the
// check of its result.
func newRelay(n int64, value func(int64) int64, add addRelay) (t *gale.Topology, verify func() error) {
	t = gale.New("relay")
	spout, end := &work.Sequence[int64]{N: n, Value: value}, new(work.Sink)
	add(t, gale.AddSpout(t, "numbers", work.Instance(spout)), end)
	return t, func() error { return errors.Join(spout.Verify(), end.Verify(n)) }
}

func trackedRelay(name string, n int64, add addRelay) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t, verify := newRelay(n, func(i int64) int64 { return i }, add)
		return s.measure(messageRate, n, func() error { return work.RunWatched(ctx, t) }, verify)
	}}
}

func addManualRelay(t *gale.Topology, numbers gale.Stream[int64], end *work.Sink) {
	relayed := gale.AddBolt(t, "relay", numbers.Shuffle(), work.Instance(manualRelay{}))
	gale.AddBolt(t, "sink", relayed.Shuffle(), work.Instance(manualSink{end}))
}

type manualRelay struct{}

func (manualRelay) Execute(_ context.Context, in gale.Tuple[int64], out *gale.Output[int64]) error {
	err := out.Emit(in.Value, in.Anchor)
	out.Ack(in.Anchor)
	return err
}

type manualSink struct{ *work.Sink }

func (s manualSink) Execute(_ context.Context, in gale.Tuple[int64], out *gale.Output[gale.None]) error {
	s.Take(in.Value)
	out.Ack(in.Anchor)
	return nil
}
