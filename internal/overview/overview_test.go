package overview_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

func one(name string, kind gale.Kind, t gale.TaskStats) gale.ComponentStats {
	return gale.ComponentStats{Name: name, Kind: kind, TaskStats: t, Tasks: []gale.TaskStats{t}}
}

func TestOwners(t *testing.T) {
	want := overview.Owners{
		"a": "a", "a/coordinator": "a", "a/parse": "a", "a/errors/parse": "a", "x/y": "x/y",
		"a/spout": "a/spout", "a/send": "a/send", "a/receive": "a/receive", "a/receive/coordinator": "a/receive",
		"a/dead-letters": "a", "a/dead-letters/send": "a", "a/dead-letters/receive": "a", "a/receive/dead-letters": "a/receive",
	}
	var stats gale.Stats
	for name := range want {
		kind := gale.KindBasicBolt
		if strings.HasSuffix(name, "/spout") || strings.HasSuffix(name, "/receive") {
			kind = gale.KindBatchSpout
		}
		stats.Components = append(stats.Components, gale.ComponentStats{Name: name, Kind: kind})
	}
	if got := overview.OwnersOf(stats); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestPartsCountEachRecordOnce(t *testing.T) {
	coordinator := one("in/coordinator", gale.KindCoordinator, gale.TaskStats{Emitted: 9, Acked: 9, Pending: 1, Gauges: map[string]float64{"lag": 7}})
	coordinator.Records = gale.RecordStats{Committed: 90, Failed: 5, Open: 10}
	coordinator.Oldest = []gale.PendingMessage{{Holders: []string{"sums/left", "sums"}}}
	coordinator.RecentDeadLetters = []gale.DeadLetterStats{{Component: "sums/results"}}
	stats := gale.Stats{Components: []gale.ComponentStats{
		coordinator,
		one("in", gale.KindBatchSpout, gale.TaskStats{Emitted: 105}),
		one("in/parse", gale.KindBasicBolt, gale.TaskStats{Emitted: 103, Acked: 105, Busy: 0.9}),
		one("sums/left", gale.KindBasicBolt, gale.TaskStats{Emitted: 50, Acked: 103}),
		one("sums", gale.KindCommitter, gale.TaskStats{Emitted: 4, Acked: 50, Failed: 1}),
		one("sums/results", gale.KindBatchBolt, gale.TaskStats{Emitted: 3, Acked: 4}),
		one("in/dead-letters", gale.KindCommitter, gale.TaskStats{Acked: 2, Outage: "disk full"}),
	}}
	for _, e := range [][2]string{{"in", "in/parse"}, {"in/parse", "sums/left"}, {"sums/left", "sums"}, {"sums", "sums/results"}, {"sums/results", "in/dead-letters"}} {
		stats.Edges = append(stats.Edges, gale.EdgeStats{EdgePlan: gale.EdgePlan{From: e[0], To: e[1]}})
	}
	shown := overview.Of(stats)
	var got []string
	for _, c := range shown.Components {
		got = append(got, fmt.Sprintf("%s %d %d %d %d %v %q %v", c.Name, c.Emitted, c.Acked, c.Failed, c.Pending, c.Busy, c.Outage, c.Gauges))
		if !reflect.DeepEqual(c.Tasks, []gale.TaskStats{c.TaskStats}) {
			t.Errorf("%s: the task has %+v", c.Name, c.Tasks)
		}
	}
	for _, e := range shown.Edges {
		got = append(got, e.From+" to "+e.To)
	}
	in := shown.Components[0]
	got = append(got, fmt.Sprint(in.Oldest[0].Holders), in.RecentDeadLetters[0].Component)
	if want := []string{`in 105 90 5 10 0.9 "disk full" map[lag:7]`, `sums 3 103 1 0 0 "" map[]`, "in to sums", "[sums]", "sums"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestACrossingBetweenPartsCountsNoRecordTwice(t *testing.T) {
	stats := gale.Stats{Components: []gale.ComponentStats{
		one("days", gale.KindCommitter, gale.TaskStats{Acked: 1000, Emitted: 20}),
		one("days/top/send", gale.KindCommitter, gale.TaskStats{Acked: 20}),
		one("days/top/receive", gale.KindBatchSpout, gale.TaskStats{Emitted: 20}),
		one("days/top", gale.KindCommitter, gale.TaskStats{Acked: 20, Emitted: 10}),
	}, Edges: []gale.EdgeStats{
		{EdgePlan: gale.EdgePlan{From: "days", To: "days/top/send"}}, {EdgePlan: gale.EdgePlan{From: "days/top/receive", To: "days/top"}},
	}}
	if days := overview.Of(stats).Component("days"); days.Acked != 1000 || days.Emitted != 10 {
		t.Errorf("acked %d and emitted %d", days.Acked, days.Emitted)
	}
}
