package health_test

import (
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/health"
)

func TestWatchGoesByTheLatestRecords(t *testing.T) {
	var w health.Watch
	spout := gale.ComponentStats{Name: "in", Kind: gale.KindSpout}
	for i, minute := range []struct {
		good, bad int64
		failing   bool
	}{
		{0, 3, false}, // too few to tell
		{1_000_000, 10, false},
		{0, 200, true},
		{0, 0, true}, // no news
		{5, 0, true},
		{100, 2, false},
	} {
		spout.Acked, spout.DeadLetters = spout.Acked+minute.good, spout.DeadLetters+minute.bad
		got := w.Failing(gale.Stats{Elapsed: time.Duration(i+1) * time.Minute, Components: []gale.ComponentStats{spout}})
		if len(got) > 0 != minute.failing {
			t.Errorf("minute %d: failing are %v", i, got)
		}
	}
}

func TestLanesThatHaveMovedStillCount(t *testing.T) {
	spout := gale.ComponentStats{Name: "in", Kind: gale.KindBatchSpout}
	spout.Emitted = 3000
	shares := health.Shares(gale.Stats{Components: []gale.ComponentStats{
		{Name: "in/coordinator", Kind: gale.KindCoordinator, DeadLetters: 70, Lanes: []gale.LaneStats{{Records: 20}}},
		spout,
	}})
	if len(shares) != 1 || shares[0].Most() {
		t.Errorf("the shares are %+v", shares)
	}
}
