package cluster_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/txn"
)

func TestHungWorkerGivesItsPartitionsUp(t *testing.T) {
	for _, where := range []string{"Execute", "Next", "its decoder"} {
		t.Run(where, func(t *testing.T) {
			s := newSite(t)
			s.feed(40)
			start := func(seen *tally[int64], hangs string, options ...cluster.Option) *running {
				at := func(place string) {
					if place == hangs {
						<-t.Context().Done()
					}
				}
				topology := newTopology()
				var numbers gale.Stream[int64]
				if decode := func(r kafka.Record) (int64, error) { at("Next"); at("its decoder"); return number(r) }; where == "its decoder" {
					numbers = txn.AddSpout(topology, "numbers", s.store(), kafka.Source(s.connection, []string{s.input}, decode))
				} else {
					numbers = gale.AddSpout(topology, "numbers", kafka.Spout(s.connection, s.app, []string{s.input}, decode))
				}
				gale.AddBasicBolt(topology, "bolt", byKey(numbers), each(func(n int64) error { at("Execute"); seen.add(n); return nil }))
				// Its partitions must move long before the group would notice.
				return s.start(topology, append(options, cluster.SessionTimeout(10*time.Minute))...)
			}
			err := start(new(tally[int64]), where, cluster.HangTimeout(4*time.Second)).wait()
			if wantError(t, err, "has been in "+where); !errors.Is(err, cluster.ErrHung) {
				t.Fatal(err)
			}
			var seen tally[int64]
			start(&seen, "").until("the next worker has done all", func() bool { return seen.distinct() == s.fed })
		})
	}
}

// skipper is never idle and never emits, as a spout is while its decoder skips a long stretch.
type skipper struct{ until time.Time }

func (s *skipper) Next(_ context.Context, out *gale.SpoutOutput[int64, int]) error {
	if s.until.IsZero() {
		s.until = time.Now().Add(longCall)
	}
	if time.Sleep(10 * time.Millisecond); time.Now().Before(s.until) {
		out.WakeAfter(0)
		return nil
	}
	out.Emit(1, 1)
	return io.EOF
}

func (*skipper) Ack(int)         {}
func (*skipper) Fail(int, error) {}

const longCall = 5 * time.Second

func TestSlowIsNotHung(t *testing.T) {
	s, topology := newSite(t), newTopology()
	numbers := gale.AddSpout(topology, "skipper", func(gale.Task) (*skipper, error) { return new(skipper), nil })
	gale.AddBasicBolt(topology, "extends", numbers.Shuffle(), gale.Func(func(_ context.Context, _ int64, out *gale.Emitter[gale.None]) error {
		for start := time.Now(); time.Since(start) < longCall; time.Sleep(10 * time.Millisecond) {
			out.Extend()
		}
		return nil
	}))
	if err := s.start(topology, cluster.OwnInput("skipper"), cluster.HangTimeout(longCall*2/3)).wait(); err != nil {
		t.Error(err)
	}
}
