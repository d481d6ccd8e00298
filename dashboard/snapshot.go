package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/health"
)

const coordinatorSuffix = "/coordinator"

func takeSnapshot(t *gale.Topology, letters *health.Watch) snapshot {
	stats := t.Stats()
	if stats.State != gale.StateNew {
		s := newSnapshot(stats)
		s.Findings = append(diagnoseLetters(letters.Failing(stats)), s.Findings...)
		return s
	}
	plan, err := t.Plan()
	for _, c := range plan.Components {
		stats.Components = append(stats.Components, gale.ComponentStats{Name: c.Name, Kind: c.Kind, Tasks: make([]gale.TaskStats, len(c.Tasks))})
	}
	for _, e := range plan.Edges {
		stats.Edges = append(stats.Edges, gale.EdgeStats{EdgePlan: e})
	}
	s := newSnapshot(stats)
	if err != nil {
		s.Findings = list[finding]{{problem, "wiring", "", "The topology cannot run as it is wired.", clip(err.Error())}}
	}
	return s
}

// newSnapshot describes the topology as its author wrote it: without
// coordinators and their control edges.
func newSnapshot(stats gale.Stats) snapshot {
	s := snapshot{Version: formatVersion, Topology: stats.Topology, State: stats.State, Elapsed: stats.Elapsed.Seconds()}
	if !stats.Started.IsZero() {
		s.Started = new(stats.Started.UTC())
	}
	for _, e := range stats.Edges {
		if e.Grouping != gale.GroupingControl {
			s.Edges = append(s.Edges, edge{e.From, e.Stream, e.To, e.Grouping, e.Sent})
		}
	}
	quoting := newQuoting(stats)
	for _, c := range stats.Components {
		switch c.Kind {
		case gale.KindCoordinator:
			continue
		case gale.KindBatchSpout:
			c = withCoordinator(c, stats.Component(c.Name+coordinatorSuffix))
		}
		shown := newComponent(c, stats.Started.Add(stats.Elapsed), quoting)
		shown.Skew = skew(shown, s.Edges)
		s.Components = append(s.Components, shown)
	}
	markBottlenecks(s)
	s.Findings = diagnose(s)
	return s
}

// withCoordinator makes one component of a batch spout's two. Its emits are
// records. The engine's other counts are of signals, and give way to batches.
func withCoordinator(spout, coordinator gale.ComponentStats) gale.ComponentStats {
	c := coordinator
	c.Name, c.Kind = spout.Name, spout.Kind
	c.TaskStats = gale.TaskStats{
		Emitted: spout.Emitted, Busy: spout.Busy,
		Outage: cmp.Or(coordinator.Outage, spout.Outage), Hung: spout.Hung, Gauges: map[string]float64{},
	}
	for _, gauges := range []map[string]float64{spout.Gauges, coordinator.Gauges} {
		for name, value := range gauges {
			c.Gauges[name] += value
		}
	}
	for _, l := range c.Lanes {
		c.Acked += l.Commits
		c.Failed += l.Replays
		c.Pending += int64(len(l.Open))
	}
	c.Tasks = nil
	for _, t := range spout.Tasks {
		c.Tasks = append(c.Tasks, gale.TaskStats{Emitted: t.Emitted, Busy: t.Busy, Outage: t.Outage, Gauges: t.Gauges})
	}
	c.Errors = slices.Concat(spout.Errors, coordinator.Errors)
	slices.SortStableFunc(c.Errors, func(a, b gale.ErrorStats) int { return a.Time.Compare(b.Time) })
	return c
}

func newComponent(c gale.ComponentStats, now time.Time, q quoting) component {
	age := func(since time.Time) float64 { return max(now.Sub(since).Seconds(), 0) }
	shown := component{
		Name: c.Name, Kind: c.Kind, figures: newFigures(c.TaskStats, q), TimedOut: c.TimedOut, DeadLetters: c.DeadLetters,
		Latency: latency{c.Latency.P50.Seconds(), c.Latency.P90.Seconds(), c.Latency.P99.Seconds(), c.Latency.Max.Seconds()},
	}
	for _, t := range c.Tasks {
		shown.Tasks = append(shown.Tasks, newFigures(t, q))
	}
	for _, e := range c.Errors {
		shown.Errors = append(shown.Errors, recentError{e.Time.UTC(), e.Task, q.shorten(e.Message)})
	}
	for _, m := range c.Oldest {
		shown.Oldest = append(shown.Oldest, pendingMessage{m.ID, m.Task, age(m.Emitted), m.Holders})
	}
	for _, d := range c.RecentDeadLetters {
		shown.RecentDeadLetters = append(shown.RecentDeadLetters, deadLetter{d.Time.UTC(), clip(d.Origin), q.shorten(d.Cause)})
	}
	for _, l := range c.Lanes {
		var open list[batch]
		for _, b := range l.Open {
			open = append(open, batch{b.TxID, b.Attempt, b.Phase, age(b.Since), q.shorten(b.Cause)})
		}
		shown.Lanes = append(shown.Lanes, lane{l.Name, l.Committed, l.Commits, l.Replays, open})
	}
	return shown
}

func newFigures(t gale.TaskStats, q quoting) figures {
	gauges := map[string]gauge{}
	for name, value := range t.Gauges {
		gauges[name] = gauge(value)
	}
	return figures{
		Emitted: t.Emitted, Acked: t.Acked, Failed: t.Failed, Skipped: t.Skipped,
		Pending: t.Pending, Retrying: t.Retrying, PendingLimit: t.PendingLimit,
		Queued: t.Queued, QueueFill: t.QueueFill, Busy: t.Busy, Outage: q.shorten(t.Outage), Gauges: gauges, hung: t.Hung,
	}
}

func (c component) isSpout() bool { return c.Kind == gale.KindSpout || c.Kind == gale.KindBatchSpout }
