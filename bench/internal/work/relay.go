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

// InPlace counts the numbers that came in their place.
func (s *Sink) InPlace() int64 { return s.got - s.misplaced }

func (s *Sink) Verify(n int64) error {
	if s.got != n || s.misplaced > 0 {
		return fmt.Errorf("the sink got %d messages, %d out of place; want %d in order", s.got, s.misplaced, n)
	}
	return nil
}

// AddBasicRelay adds the bolts "relay" and "sink".
func AddBasicRelay(t *gale.Topology, numbers gale.Stream[int64], end *Sink) {
	relayed := gale.AddBasicBolt(t, "relay", numbers.Shuffle(), gale.Func(Pass[int64]))
	gale.AddBasicBolt(t, "sink", relayed.Shuffle(), gale.Func(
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
