package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

// sharedMemory is a store that the workers inside one test can share.
type sharedMemory struct{ txn.KeyedStore }

// A key is a partition of the input, so each number is its predecessor plus their count.
func TestStateKeepsSourceOrderAndTimersThroughHandOvers(t *testing.T) {
	s, store := newSite(t), sharedMemory{txn.NewMemoryStore().(txn.KeyedStore)}
	var woken tally[string]
	build := func() *gale.Topology {
		topology := newTopology()
		source := txn.Timed(kafka.Source(s.connection, []string{s.input}, number), func(n int64) time.Time { return time.Unix(n, 0) }, 0)
		mixed := gale.AddBasicBolt(topology, "mix", txn.AddSpout(topology, "numbers", store, source).Shuffle(), gale.Func(pass[event.Of[int64]]), gale.Parallelism(3))
		checked := state.Add(topology, "check", state.ByKey(mixed, func(n int64) string { return fmt.Sprint(n % inputPartitions) }), state.Func[int64, int64, string]{
			OnEvent: func(k *state.Key[int64, string], e event.Of[int64]) error {
				if e.Value/inputPartitions != k.Value {
					t.Errorf("%d follows %d others of its key", e.Value, k.Value)
				}
				k.Value = e.Value/inputPartitions + 1
				k.SetClockTimer(k.Clock().Add(300 * time.Millisecond))
				return nil
			},
			OnTimer: func(k *state.Key[int64, string], _ state.Timer) error {
				k.Emit(fmt.Sprint(k.Name, " has ", k.Value))
				return nil
			},
		}, gale.Parallelism(2))
		gale.AddBasicBolt(topology, "note", state.Values(checked), each(func(count string) error { woken.add(count); return nil }))
		return topology
	}
	caughtUp := func(r *running) {
		for key := range inputPartitions {
			r.until("each key's timer has seen all", func() bool { return t.Failed() || woken.of(fmt.Sprint(key, " has ", s.fed/inputPartitions)) > 0 })
		}
	}
	s.feed(8000)
	first := s.start(build())
	caughtUp(first)
	second := s.start(build())
	first.until("each worker counts its own keys", func() bool {
		s.feed(inputPartitions)
		one, two := first.Stats().Component("check").State, second.Stats().Component("check").State
		return one != nil && two != nil && two.Keys > 0 && one.Keys+two.Keys == inputPartitions
	})
	s.feed(8000)
	first.stop()
	s.feed(400)
	caughtUp(second)
	second.stop()
}

func TestStateCannotStayLocal(t *testing.T) {
	topology := newTopology()
	in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.Clocked(txn.FromSlice([]string{})))
	state.Add(topology, "bolt", state.ByKey(in, func(key string) string { return key }), state.Func[string, int, int]{})
	_, err := cluster.Plan(topology, "app", cluster.Local("bolt"))
	wantError(t, err, "keyed state", `drop Local("bolt")`)
}
