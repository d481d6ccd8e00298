package main

import (
	"context"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
)

// pacedSpout emits a sequence at a steady rate, and times each message from emit to ack.
type pacedSpout struct {
	*work.Sequence[string]
	perSecond int

	emitted   []time.Time
	latencies []float64
}

func (s *pacedSpout) Next(_ context.Context, out *gale.SpoutOutput[string, int64]) error {
	next := int64(len(s.emitted))
	if next == s.N {
		return io.EOF
	}
	if next > 0 {
		due := s.emitted[0].Add(time.Duration(next) * time.Second / time.Duration(s.perSecond))
		if wait := time.Until(due); wait > 0 {
			out.WakeAfter(wait)
			return nil
		}
	}
	s.emitted = append(s.emitted, time.Now())
	out.Emit(s.Value(next), next)
	return nil
}

func (s *pacedSpout) Ack(id int64) {
	s.latencies = append(s.latencies, time.Since(s.emitted[id]).Seconds()*1e3)
	s.Sequence.Ack(id)
}
