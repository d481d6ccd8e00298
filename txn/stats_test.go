package txn_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func TestFiguresCountRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, release := newJob(), make(chan struct{})
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(100)), txn.BatchSize(10), txn.MaxOpen(1))
		relayed := gale.AddBasicBolt(job, "relay", in.Shuffle(), gale.Func(func(_ context.Context, n int, out *gale.Emitter[int]) error {
			out.Emit(n)
			return nil
		}))
		failed := false
		txn.AddCommitter(job, "out", relayed.Global(), txn.PerAttempt(func(a txn.Attempt) *keeper[int] {
			return &keeper[int]{finish: func(context.Context, []int) error {
				if a.TxID == 3 && !failed {
					failed = true
					return errBoom
				} else if a.TxID == 4 {
					<-release
				}
				return nil
			}}
		}))
		stop := start(t, job)
		time.Sleep(time.Second)
		stats := job.Stats()
		want(t, "the spout, in the fourth commit", stats.Component("in/coordinator").Records, gale.RecordStats{Committed: 30, Failed: 10, Open: 10})
		want(t, "queued", stats.Component("out").Queued, 0)
		close(release)
		time.Sleep(time.Second)
		want(t, "the run", stop(), nil)
		stats = job.Stats()
		want(t, "the spout, at the end", stats.Component("in/coordinator").Records, gale.RecordStats{Committed: 100, Failed: 10})
		want(t, "executed, with one batch twice", []int64{stats.Component("relay").Acked, stats.Component("out").Acked}, []int64{110, 110})
	})
}

// slowStore is slow to load.
type slowStore struct{ txn.Store }

func (s slowStore) Load(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	time.Sleep(10 * time.Second)
	return s.Store.Load(ctx, lane)
}

func TestLagIsUnknownUntilThePositionsAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob()
		in := txn.AddSpout(job, "in", slowStore{txn.NewMemoryStore()}, txn.Partitioned(func(task gale.Task) (*consumer, error) {
			task.SetGauge(gale.GaugeLag, 9)
			return &consumer{topic: endlessTopicOf(map[string][]int{"": nil})}, nil
		}))
		galetest.Collect(job, "out", in)
		start(t, job)
		time.Sleep(time.Second)
		want(t, "before", job.Stats().Component("in/coordinator").Gauges, map[string]float64{})
		time.Sleep(time.Minute)
		want(t, "after", job.Stats().Component("in/coordinator").Gauges, map[string]float64{gale.GaugeLag: 9})
	})
}

func TestLatenessStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := timed(txn.FromSlice([]int{100, 96, 94, 85, 84, 10, 101}))
		job := newDiary().joined(host, "guest", timed(txn.FromSlice([]int{100, 70})))
		mustRun(t, job)
		lane := laneStats(job)[0]
		saved := map[time.Duration]int64{}
		for _, step := range lane.Lateness[0].Steps {
			saved[step.Lateness] = step.Records
		}
		want(t, "saved", saved, map[time.Duration]int64{
			15 * time.Minute: 2, 30 * time.Minute: 3, time.Hour: 3, 2 * time.Hour: 4, 6 * time.Hour: 4, 24 * time.Hour: 4, 7 * 24 * time.Hour: 4,
		})
		for i := range lane.Lateness {
			lane.Lateness[i].Steps = nil
		}
		want(t, "lateness", lane.Lateness, []gale.LatenessStats{
			{Spout: "in", Allowed: 5 * time.Minute, Records: 4, Max: 90 * time.Minute, Sum: (6 + 15 + 16 + 90) * time.Minute},
			{Spout: "guest", Allowed: 5 * time.Minute, Records: 1, Max: 30 * time.Minute, Sum: 30 * time.Minute},
		})
		want(t, "the guest's records", job.Stats().Component("guest/coordinator").Records, gale.RecordStats{Committed: 2})
	})
}
