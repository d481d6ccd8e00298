package redis

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func discard(context.Context, int, *gale.Emitter[gale.None]) error { return nil }

func (s *server) source(streams ...string) txn.Source[int] {
	return Source(s.URL(), streams, number, ReadToEnd())
}

func sourceStats(topology *gale.Topology) gale.ComponentStats {
	return topology.Stats().Component("in/coordinator")
}

func TestSourceCountsUnreadEntriesThatAreGone(t *testing.T) {
	testRemovals(t, func(s *server, stream string) reader {
		store := txn.NewMemoryStore()
		return func(options ...Option) (int, gale.ComponentStats, error) {
			s.do("DEL", s.key("times"))
			topology := s.counting(s.URL(), store, Source(s.URL(), []string{stream}, number, append(options, ReadToEnd())...), 1, txn.BatchSize(4))
			err := run(s.t, topology)
			return int(s.do("HLEN", s.key("times")).(int64)), sourceStats(topology), err
		}
	})
}

func TestSourceRereadsAnOpenBatch(t *testing.T) {
	t.Parallel()
	s, store := sharedServer(t), txn.NewMemoryStore()
	source := s.source(s.fill(s.key("a"), 0, 2500), s.fill(s.key("b"), 2500, 2600))
	stopping := hookedStore{store, func(txn.Commit) error { return gale.Permanent(errInjected) }}
	first := s.counting(s.URL(), stopping, source, 1, txn.BatchSize(2000))
	if wantError(t, run(t, first), "injected"); sourceStats(first).Gauges[gale.GaugeLag] != 2600 {
		t.Fatalf("gauges %v, want a lag of 2600", sourceStats(first).Gauges)
	}
	second := s.counting(s.URL(), store, source, 2, txn.BatchSize(500))
	galetest.Run(t, second)
	s.wantCounted(2600, true)
	if lag, ok := sourceStats(second).Gauges[gale.GaugeLag]; !ok || lag != 0 {
		t.Fatalf("gauges %v, want a lag of 0", sourceStats(second).Gauges)
	}
}

func TestAPausedSourceSeesItsStreamsGrow(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream, mistyped := s.fill(s.key("a"), 0, 10), s.key("mistyped")
	topology := s.counting(s.URL(), txn.NewMemoryStore(), Source(s.URL(), []string{stream, mistyped}, number), 1)
	running := galetest.Start(t, topology)
	running.Until(func() bool { return sourceStats(topology).Records.Committed == 10 })
	topology.Pause()
	running.Until(func() bool { return slices.Equal(sourceStats(topology).Missing, []string{"redis stream " + mistyped}) })
	s.fill(stream, 10, 35)
	running.Until(func() bool { return sourceStats(topology).Gauges[gale.GaugeLag] == 25 })
}

func TestSourceRefusesAnOpenBatchThatLostEntries(t *testing.T) {
	t.Parallel()
	s, store := sharedServer(t), txn.NewMemoryStore()
	stream := s.fill(s.key("s"), 0, 10)
	stopping := hookedStore{store, func(txn.Commit) error { return gale.Permanent(errInjected) }}
	wantError(t, run(t, s.counting(s.URL(), stopping, s.source(stream), 1)), "injected")
	s.do("XTRIM", stream, "MAXLEN", 8)
	wantError(t, run(t, s.counting(s.URL(), store, s.source(stream), 1)), "now has 8")
	galetest.Run(t, s.counting(s.URL(), store, Source(s.URL(), []string{stream}, number, ReadToEnd(), AllowLoss()), 1))
	s.want("44", "GET", s.key("sum"))
}

func TestSourceReportsAStreamThatWentBack(t *testing.T) {
	t.Parallel()
	s, store := sharedServer(t), txn.NewMemoryStore()
	stream := s.fill(s.key("s"), 0, 10)
	galetest.Run(t, s.counting(s.URL(), store, s.source(stream), 1))
	s.do("DEL", stream)
	wantLost(t, run(t, s.counting(s.URL(), store, Source(s.URL(), []string{stream}, number), 1)), "has gone back")
	wantLost(t, run(t, s.counting(s.URL(), store, s.source(s.fill(stream, 10, 15)), 1)), "has gone back")
	topology := s.counting(s.URL(), store, Source(s.URL(), []string{stream}, number, ReadToEnd(), AllowLoss()), 1)
	galetest.Run(t, topology)
	wantReported(t, sourceStats(topology), "has gone back")
	s.wantCounted(15, true)
}

func TestSourceTakesOverFromAGroup(t *testing.T) {
	t.Parallel()
	s, store := sharedServer(t), txn.NewMemoryStore()
	stream := s.fill(s.key("s"), 0, 5)
	source := Source(s.URL(), []string{stream, s.fill(s.key("other"), 100, 101)}, number, ReadToEnd(), StartAtGroup("g"))
	s.leavePending(stream, "old", 3)
	wantError(t, run(t, s.counting(s.URL(), txn.NewMemoryStore(), Source(s.URL(), []string{stream}, number, StartAtGroup("g")), 1)), "3 pending entries")
	s.do("XACK", stream, "g", idOf(0), idOf(1), idOf(2))
	for range 2 {
		galetest.Run(t, s.counting(s.URL(), store, source, 1))
		s.want("107", "GET", s.key("sum"))
	}
}

func TestSourceRejectsAnUndecodableEntry(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 2)
	s.do("XADD", stream, "7-0", "n", "seven")
	topology := s.counting(s.URL(), txn.NewMemoryStore(), s.source(stream), 1)
	letters := txn.DeadLetters.Of(gale.StreamNamed[int](topology, "in", gale.DefaultStream))
	txn.AddCommitter(topology, "letters", letters.Global(), Committer(s.URL(), func(l gale.DeadLetter, c *Changes) error {
		c.SetField(s.key("letters"), l.Origin, l.Value.(Entry).Fields["n"])
		return nil
	}))
	galetest.Run(t, topology)
	s.wantCounted(2, true)
	s.want("seven", "HGET", s.key("letters"), stream+"/7-0")
}

func TestPositionFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/position-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := position{1, "4-0", 4}
	var got position
	if err := json.Unmarshal(fixture, &got); err != nil {
		t.Fatal(err)
	}
	if got, err = got.resolved("s"); err != nil || got != want {
		t.Fatalf("read %v, %v", got, err)
	}
	if written, _ := json.Marshal(want); string(written) != strings.TrimSpace(string(fixture)) {
		t.Fatalf("wrote %s", written)
	}
	_, err = position{2, "4-0", 4}.resolved("s")
	wantError(t, err, "format version 2")
	_, err = position{1, "4", 4}.resolved("s")
	wantError(t, err, "damaged")
}

func TestSourceConformance(t *testing.T) {
	for name, options := range map[string][]Option{"Endless": nil, "ReadToEnd": {ReadToEnd()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := sharedServer(t).URL()
			galetest.TestSource(t, galetest.SourceFixture[int]{
				Load: func(t *testing.T, n int) string {
					s := sharedServer(t)
					s.fill(s.key("a"), 0, n/2)
					s.fill(s.key("b"), n/2, n)
					return s.prefix
				},
				Source: func(_ *testing.T, prefix string) txn.Source[int] {
					return Source(url, []string{prefix + "a", prefix + "b"}, number, options...)
				},
				Append: func(t *testing.T, prefix string, n int) { sharedServer(t).fill(prefix+"b", n, n+1) },
				Record: func(n int) int { return n },
				Finite: options != nil,
			})
		})
	}
}
