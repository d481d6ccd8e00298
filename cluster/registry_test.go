package cluster_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
)

func TestOneNameHasOneTopology(t *testing.T) {
	s := newSite(t)
	var seen tally[int64]
	var fails atomic.Bool
	start := func(tasks int, options ...cluster.Option) *running {
		topology := newTopology()
		gale.AddBasicBolt(topology, "bolt", byKey(s.numbers(topology)), each(func(n int64) error {
			if fails.Load() {
				return gale.Permanent(errors.New("left in the topic"))
			}
			seen.add(n)
			return nil
		}), gale.Parallelism(tasks))
		return s.start(topology, options...)
	}
	works := func(w *running) *running {
		s.feed(1)
		w.until("all is seen", func() bool { return seen.distinct() == s.fed })
		return w
	}
	other := cluster.Partitions(2)
	w := works(start(1))
	wantError(t, start(1, other).wait(), "belongs to a different topology", "only this one has: crossing of 2 partitions")
	wantError(t, start(1, other, cluster.Upgrade()).wait(), "stop them first")
	fails.Store(true)
	s.feed(1)
	wantError(t, w.wait(), "left in the topic")
	wantError(t, start(1, other, cluster.Upgrade()).wait(), "only the old topology can process")
	fails.Store(false)
	works(start(3)).stop() // parallelism is no difference
	works(start(1, other, cluster.Upgrade())).stop()
	wantError(t, start(1).wait(), "belongs to a different topology")
	seen.wantOnce(t, s.fed)
}

// The upgrade sees this worker no more than it would a frozen one.
func TestWorkerEndsWhenItsTopologyIsReplaced(t *testing.T) {
	s := newSite(t)
	start := func(bolt string) *running {
		var seen tally[int64]
		topology := newTopology()
		gale.AddBasicBolt(topology, bolt, s.numbers(topology).Shuffle(), each(func(n int64) error { seen.add(n); return nil }))
		w := s.start(topology, cluster.Upgrade())
		w.until("it has work", func() bool { return seen.distinct() > 0 })
		return w
	}
	s.feedMeanwhile()
	old, successor := start("old"), start("new")
	wantError(t, old.wait(), "a different topology has taken the name", `only that one has: basic bolt "new"`)
	s.Produce(&kgo.Record{Topic: s.app + ".plan", Value: []byte(`{"version":2}`)})
	wantError(t, successor.wait(), "version 2")
}
