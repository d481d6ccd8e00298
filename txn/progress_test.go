package txn_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestBatchBehindABlockedBoltIsNotReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology, shown := gale.New("t"), 0
		in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.FromSlice(make([]int, 30)), txn.BatchSize(10))
		gale.AddBasicBolt(topology, "pager", in.Shuffle(), gale.Func(func(context.Context, int, *gale.Emitter[gale.None]) error {
			if shown++; shown == 5 {
				time.Sleep(10 * time.Minute)
			}
			return nil
		}))
		if err := topology.Run(t.Context()); err != nil || shown != 30 {
			t.Errorf("Run returned %v with %d records shown, want 30", err, shown)
		}
	})
}
