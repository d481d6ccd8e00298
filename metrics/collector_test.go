package metrics

import (
	"math"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/testservice"
)

// everything has a different value in each field, and what would spoil a
// scrape: a repeated edge, names that are not UTF-8, and NaN.
func everything() gale.Stats {
	started := time.Unix(1700000000, 0)
	edge := gale.EdgePlan{From: "in", Stream: "default", To: "b"}
	return gale.Stats{
		State: gale.StateStopped, Started: started, Elapsed: time.Minute,
		Edges: []gale.EdgeStats{{EdgePlan: edge, Sent: 20}, {EdgePlan: edge, Sent: 1}, {EdgePlan: gale.EdgePlan{Grouping: gale.GroupingControl}}},
		Components: []gale.ComponentStats{{
			Name: "in/coordinator", Kind: gale.KindCoordinator, TimedOut: 22, DeadLetters: 23, Missing: []string{"a.log"},
			Latency: gale.Latency{P50: time.Millisecond, P90: 2 * time.Millisecond, P99: 3 * time.Millisecond, Max: time.Second},
			Oldest:  []gale.PendingMessage{{Emitted: started.Add(36 * time.Second)}},
			Records: gale.RecordStats{Committed: 3, Failed: 4, Open: 5},
			Lanes: []gale.LaneStats{{
				Name: "t/in", Committed: 25, Commits: 26, Replays: 27, Open: make([]gale.BatchStats, 28),
				Watermark: started.Add(-time.Hour), HeldBy: "in: b.log", Quiet: []string{"in"}, Late: 29,
				Lateness: []gale.LatenessStats{{Spout: "in", Allowed: 30 * time.Second, Max: 310 * time.Second, Steps: []gale.LateStep{{Lateness: time.Minute, Records: 14}}}},
			}},
			Tasks: []gale.TaskStats{{
				Emitted: 1000, Acked: 1000, // signals
				Gauges: map[string]float64{gale.GaugeLag: 8, gale.GaugeLagBytes: 9, "\xff": math.NaN(), "\xfe": 10},
			}},
		}, {
			Name: "in", Kind: gale.KindBatchSpout, Tasks: []gale.TaskStats{{Emitted: 2, Busy: 0.25}},
		}, {
			Name: "plain", Kind: gale.KindSpout, Tasks: []gale.TaskStats{{PendingLimit: 6, Retrying: 7}},
		}, {
			Name: "b", Kind: gale.KindBolt,
			Tasks:    []gale.TaskStats{{Skipped: 11, Queued: 12, QueueFill: 0.5, Outage: "refused"}, {Acked: 13}},
			State:    &gale.StateStats{Keys: 31, Bytes: 32, Windows: 33, Timers: 34, CacheBytes: 35, CacheHits: 36, CacheMisses: 37},
			Outboxes: []gale.OutboxStats{{Name: "hook", Lane: "t/in", Backlog: 38, Limit: 39, Oldest: started.Add(20 * time.Second), Delivered: 41, Failing: true}},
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

func TestEveryMetricIsScraped(t *testing.T) {
	for _, f := range families {
		if name := "gale_" + f.name; testutil.CollectAndCount(newCollector("t", everything), name) == 0 {
			t.Errorf("%s is never scraped", name)
		}
	}
}

func TestAlerts(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`\bgale_\w+`).FindAllString(string(rules), -1) {
		if testutil.CollectAndCount(newCollector("t", everything), name) == 0 {
			t.Errorf("a rule has %s, which is no metric", name)
		}
	}
	if _, err := exec.LookPath("promtool"); err != nil {
		testservice.Require(t, testservice.NotInstalled("promtool"))
	}
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "alerts.yml"}, {"test", "rules", "testdata/alerts_test.yml"}} {
		if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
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
