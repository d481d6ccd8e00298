package report

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/gale/gale"
)

func spout(name string, emitted int64, done, total float64) gale.ComponentStats {
	c := gale.ComponentStats{Name: name, Kind: gale.KindSpout}
	c.Emitted = emitted
	if total > 0 {
		c.Gauges = map[string]float64{gale.GaugeInputDone: done, gale.GaugeInputTotal: total}
	}
	return c
}

func at(second int, components ...gale.ComponentStats) gale.Stats {
	return gale.Stats{Topology: "job", State: gale.StateRunning, Elapsed: time.Duration(second) * time.Second, Components: components}
}

func status(t *testing.T, name string, r reading, width int) string {
	t.Helper()
	var b strings.Builder
	if err := drawStatus(&b, name, r, width, Style{}); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestStatusLine(t *testing.T) {
	for name, test := range map[string]struct {
		series []gale.Stats
		want   string
	}{
		"a resumed job's head start is not its pace": {
			[]gale.Stats{at(1, spout("a", 0, 500, 1000)), at(3, spout("a", 3000, 625, 1000))},
			"job  [=====>----]  62%  3,000 records  1.5k/s  0:06 left",
		},
		"the slowest spout decides": {
			[]gale.Stats{at(1, spout("a", 1, 9e6, 1e7), spout("b", 0, 1, 4))},
			"job  [=====>------------------]  25%  1 record  0/s",
		},
		"a pipe has no size": {
			[]gale.Stats{at(1, spout("a", 10, 90, 100)), at(2, spout("a", 20, 190, 200)), at(3, spout("a", 30, 195, 200))},
			"job  30 records  10/s  up 0:03",
		},
		"nor has a job with one endless spout": {
			[]gale.Stats{at(1, spout("a", 1, 1, 4), spout("b", 1, 0, 0))},
			"job  2 records  0/s  up 0:01",
		},
		"the rate forgets the distant past": {
			[]gale.Stats{at(1, spout("a", 0, 0, 0)), at(2, spout("a", 9000, 0, 0)), at(3602, spout("a", 9000, 0, 0))},
			"job  9,000 records  0/s  up 1:00:02",
		},
	} {
		var m meter
		var r reading
		for _, stats := range test.series {
			r = m.read(stats)
		}
		if got := status(t, "job", r, 56); got != test.want {
			t.Errorf("%s:\n got %q\nwant %q", name, got, test.want)
		}
	}
}

func TestStatusLineFitsEveryWidth(t *testing.T) {
	r := reading{
		totals: totals{records: 12_345_678, failed: 3, deadLetters: 2, waitingFor: "db\n"},
		state:  gale.StateRunning, rate: 2.5e6, sized: true, share: 0.5, left: time.Minute,
	}
	for width := range 200 {
		line := status(t, "集計\x1b[2J", r, width)
		if runewidth.StringWidth(line) > width || strings.ContainsAny(line, "\n\x1b") {
			t.Errorf("in %d columns: %q", width, line)
		}
	}
	r.waitingFor = ""
	if got, want := status(t, "job", r, 24), "50%  2.5M/s  1:00 left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLogProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		start := time.Now()
		stop := LogProgress(slog.New(slog.NewTextHandler(&log, nil)), func() gale.Stats {
			s := int(time.Since(start).Seconds())
			return at(s, spout("a", int64(s*10), float64(s), 120))
		})
		time.Sleep(45 * time.Second)
		stop()
		_, got, _ := strings.Cut(log.String(), " ")
		if want := "level=INFO msg=progress state=running records=300 per_second=10 failed=0 dead_letters=0 percent=25 left=1m30s\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestSummary(t *testing.T) {
	source := gale.ComponentStats{Kind: gale.KindBatchSpout}
	source.Emitted = 5000
	coordinator := gale.ComponentStats{
		Kind: gale.KindCoordinator, Lanes: []gale.LaneStats{{Commits: 2, Replays: 1}}, DeadLetters: 12,
		RecentDeadLetters: []gale.DeadLetterStats{
			{Origin: "in.csv:1", Cause: "old"},
			{Origin: "in.csv:2", Cause: "bad \x1b[2J\n"},
			{Origin: "in.csv:3", Cause: "in.csv:3: named once"},
			{Cause: "from nowhere"},
		},
	}
	coordinator.Emitted = 99
	got := Summary{Outcome: Finished, Stats: at(2, coordinator, source), Results: []string{"table a", "file b"}, DeadLetters: "table dead"}.Text(Style{})
	want := `job finished after 2s
  read          5,000 records (any retries included), 2.5k/s
  committed     2 batches
  failed        1 attempt
  results       table a
                file b
  dead letters  12 records in table dead
    in.csv:2: bad \x1b[2J\n
    in.csv:3: named once
    from nowhere
    and 9 more
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
