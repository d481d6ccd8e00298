package redis

import (
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

func TestAProvisionalBatchIsNoLostWrite(t *testing.T) {
	s, store := sharedServer(t), txn.NewMemoryStore()
	count := func(e event.Of[int], changes *Changes) error { return countInto(s.prefix)(e.Value, changes) }
	for _, n := range []int{10, 20} {
		topology := gale.New(s.key("job"), quiet)
		in := txn.AddSpout(topology, "in", store, txn.Timed(txn.FromSlice(numbers(0, n)), func(int) time.Time { return time.Unix(1, 0) }, 0))
		txn.AddCommitter(topology, "count", in.Shuffle(), Committer(s.URL(), count))
		if err := run(t, topology); err != nil {
			t.Fatal(err)
		}
		s.wantCounted(n, true)
	}
}
