package dashboard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestWhatHoldsTheWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := windowed()
		start(t, topology)
		lane := func() *laneTime { return decode[snapshot](t, New(topology)).Components[0].Lanes[0].Time }
		time.Sleep(time.Second)
		got := lane()
		want(t, "watermark", got.Watermark.Format(time.TimeOnly), "09:29:00")
		want(t, "behind", got.Behind, time.Since(*got.Watermark).Seconds())
		want(t, "held by", got.HeldBy, `clicks: partition "east"`)
		want(t, "lateness needed", got.Lateness[0].Max, 600)
		time.Sleep(2 * time.Minute)
		want(t, "later", lane().Text, "“clicks” is quiet, and time waits for its next record. With follow_clock, or txn.FollowClock, it would go on.")
	})
}

func TestExplainWatermark(t *testing.T) {
	nine := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	in, following := []gale.LatenessStats{{Spout: "in", Allowed: time.Minute}}, []gale.LatenessStats{{Spout: "in", Allowed: time.Hour, FollowsClock: true}}
	for text, l := range map[string]gale.LaneStats{
		"No window can close until a.log of “in” has had a record with a time.": {HeldBy: "in: a.log", Lateness: in},
		"Time waits for newer records in a.log of “in”, the input that is furthest behind. The next window or timer needs a record from 2026-01-31 10:01:00 UTC or later.": {
			HeldBy: "in: a.log", Lateness: in, Watermark: nine, NextDue: nine.Add(time.Hour),
		},
		"“in” is quiet, so time follows the clock, less the lateness of 1h.":     {HeldBy: "in", Quiet: []string{"in"}, Lateness: following},
		"Batch 4 has not committed, and the watermark moves only with a commit.": {HeldBy: "in", Lateness: in, Open: []gale.BatchStats{{TxID: 4, Since: nine}}},
		"Time comes from “ticks”.":                                               {HeldBy: "ticks", Lateness: in},
	} {
		want(t, "text", explainWatermark(l, gale.Stats{State: gale.StateRunning, Started: nine, Elapsed: time.Minute}), text)
	}
}
