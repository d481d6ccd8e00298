package work

import (
	"context"
	"fmt"

	"github.com/gale/gale"
)

// Sink checks that it gets 0, 1, 2 and so on. It is padded so that it shares no
// cache line with the spout.
type Sink struct {
	_              [128]byte
	got, misplaced int64
	_              [128]byte
}

func (s *Sink) Take(v int64) {
	if v != s.got {
		s.misplaced++
	}
	s.got++
}

// Digest has the count of the numbers, and of those that were out of place.
func (s *Sink) Digest() Digest { return Digest{s.got, s.misplaced} }

// AddRelays adds so many bolts that pass numbers on, and then the sink.
func AddRelays(t *gale.Topology, numbers gale.Stream[int64], relays int, end *Sink) {
	for i := range relays {
		numbers = gale.AddBasicBolt(t, fmt.Sprint("relay", i), numbers.Shuffle(), gale.Func(Pass[int64]))
	}
	gale.AddBasicBolt(t, "sink", numbers.Shuffle(), gale.Func(
		func(_ context.Context, v int64, _ *gale.Emitter[gale.None]) error {
			end.Take(v)
			return nil
		}))
}

// Pass emits its input.
func Pass[T any](_ context.Context, v T, out *gale.Emitter[T]) error {
	out.Emit(v)
	return nil
}
