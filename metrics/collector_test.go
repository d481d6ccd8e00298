package metrics

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gale/gale"
)

// everything has a different value in each field, and what would spoil a
// scrape: a repeated edge, names that are not UTF-8, and NaN.
func everything() gale.Stats {
	started := time.Unix(1700000000, 0)
	edge := gale.EdgePlan{From: "in", Stream: "default", To: "b"}
	return gale.Stats{
		State: gale.StateRunning, Started: started, Elapsed: time.Minute,
		Edges: []gale.EdgeStats{{EdgePlan: edge, Sent: 20}, {EdgePlan: edge, Sent: 1}, {EdgePlan: gale.EdgePlan{Grouping: gale.GroupingControl}}},
		Components: []gale.ComponentStats{{
			Name: "in", Kind: gale.KindCoordinator, TimedOut: 22, DeadLetters: 23,
			Latency: gale.Latency{P50: time.Millisecond, P90: 2 * time.Millisecond, P99: 3 * time.Millisecond, Max: time.Second},
			Oldest:  []gale.PendingMessage{{Emitted: started.Add(36 * time.Second)}},
			Lanes:   []gale.LaneStats{{Name: "t/in", Committed: 25, Commits: 26, Replays: 27, Open: make([]gale.BatchStats, 28)}},
			Tasks: []gale.TaskStats{{
				Emitted: 2, Acked: 3, Failed: 4, Pending: 5, PendingLimit: 6, Retrying: 7, Busy: 0.25,
				Gauges: map[string]float64{gale.GaugeLag: 8, gale.GaugeLagBytes: 9, "\xff": math.NaN(), "\xfe": 10},
			}},
		}, {
			Name: "b", Kind: gale.KindBolt,
			Tasks: []gale.TaskStats{{Skipped: 11, Queued: 12, QueueFill: 0.5, Outage: "refused"}, {Acked: 13}},
		}},
	}
}

func TestScrape(t *testing.T) {
	c := newCollector("t", everything)
	expected, err := os.Open("testdata/scrape.txt")
	if err != nil {
		t.Fatal(err)
	}
	defer expected.Close()
	if err := testutil.CollectAndCompare(c, expected); err != nil {
		t.Error(err)
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v, %v", problems, err)
	}
}

func TestEveryMetricIsScrapedAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../docs/dashboard.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families {
		name := "gale_" + f.name
		if testutil.CollectAndCount(newCollector("t", everything), name) == 0 {
			t.Errorf("%s is never scraped", name)
		}
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("%s is not in the manual", name)
		}
	}
}

func TestTopologiesShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(NewCollector(gale.New("a")), NewCollector(gale.New("b\xff")))
	if n, err := testutil.GatherAndCount(registry, "gale_state"); err != nil || n != 2*len(states) {
		t.Errorf("%d series, %v", n, err)
	}
}
