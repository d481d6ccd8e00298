package state_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

func TestStatsCountWhatEarlierRunsStoredToo(t *testing.T) {
	store, records := txn.NewMemoryStore(), []string{"a1", "b2", "a3", "a61", "c62", "a63", "d64"}
	for _, run := range []struct {
		records int
		want    string
	}{{4, "2 3 2 [{a 3} {b 1}]"}, {7, "4 5 4 [{a 1} {c 1} {d 1}]"}} {
		topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
		in := txn.AddSpout(topology, "in", store, txn.Timed(txn.FromSlice(records[:run.records]), timeOf, time.Minute), txn.BatchSize(2))
		state.Add(topology, "f", state.ByKey(in, keyOf), window.Tumbling(time.Minute, window.Count[string]()))
		wantError(t, topology.Run(t.Context()), "")
		stats := topology.Stats().Component("f")
		s := stats.State
		equal(t, fmt.Sprint(s.Keys, s.Windows, s.Timers, s.Hottest), run.want)
		sum, err := state.Summarize(t.Context(), store.(txn.KeyedStore), "t", "f")
		if err != nil || sum != (state.Summary{Keys: s.Keys, Bytes: s.Bytes, Windows: s.Windows, Timers: s.Timers, Due: 60e6}) || s.Bytes == 0 || s.CacheHits == 0 || s.CacheBytes == 0 {
			t.Errorf("the stats have %+v, and the store %+v and %v", s, sum, err)
		}
	}
}

func TestANumberIsTheKeyOfItsDigits(t *testing.T) {
	store, topology := txn.NewMemoryStore(), gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
	in := txn.AddSpout(topology, "in", store, txn.Clocked(txn.FromSlice([]string{"-9223372036854775808", "7", "7"})))
	byNumber := state.ByInt(in, func(s string) (n int64) { _, _ = fmt.Sscan(s, &n); return n })
	state.Add(topology, "f", byNumber, fun{OnEvent: count}, gale.Parallelism(5))
	wantError(t, topology.Run(t.Context()), "")
	for key, want := range map[string]string{"-9223372036854775808": "1 <nil>", "7": "2 <nil>"} {
		value, _, err := state.Read[memory](t.Context(), store, "t", "f", key)
		equal(t, fmt.Sprint(value.Count, err), want)
	}
}
