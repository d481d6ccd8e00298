package dashboard

import (
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

// statsOf has the plan in place of the stats before the first run, and then what is wrong with the wiring.
func statsOf(t *gale.Topology) (_ gale.Stats, wiring error) {
	stats := t.Stats()
	if stats.State != gale.StateNew {
		return stats, nil
	}
	plan, err := t.Plan()
	for _, c := range plan.Components {
		stats.Components = append(stats.Components, gale.ComponentStats{Name: c.Name, Kind: c.Kind, Tasks: make([]gale.TaskStats, len(c.Tasks))})
	}
	for _, e := range plan.Edges {
		stats.Edges = append(stats.Edges, gale.EdgeStats{EdgePlan: e})
	}
	return stats, err
}

func (h *handler) takeSnapshot() snapshot {
	stats, err := statsOf(h.topology)
	s := newSnapshot(stats)
	s.CanPause, s.OpenLetters = h.canPause, h.open.current(stats)
	s.Findings = append(diagnoseLetters(h.health.Failing(stats), newQuoting(stats)), s.Findings...)
	if err != nil {
		s.Findings = list[finding]{{problem, "wiring", "", "The topology cannot run as it is wired.", clip(err.Error())}}
	}
	return s
}

func newSnapshot(stats gale.Stats) snapshot {
	quoting := newQuoting(stats)
	stats = overview.Of(stats)
	s := snapshot{
		Version: formatVersion, Topology: stats.Topology, State: stats.State, Outcome: overview.OutcomeOf(stats),
		Started: optionalTime(stats.Started), Elapsed: stats.Elapsed.Seconds(),
	}
	if s.Outcome == overview.Failed {
		s.failure = quoting.shorten(stats.Err.Error())
	}
	for _, e := range stats.Edges {
		s.Edges = append(s.Edges, edge{e.From, e.Stream, e.To, e.Grouping, e.Sent})
	}
	for _, c := range stats.Components {
		shown := newComponent(c, stats, quoting)
		shown.Skew = skew(shown, s.Edges)
		s.Components = append(s.Components, shown)
	}
	markBottlenecks(s)
	s.Findings = diagnose(s)
	return s
}

// age is as of the snapshot, or of the run's end. It is 0 for the zero time.
func age(stats gale.Stats, since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(stats.Started.Add(stats.Elapsed).Sub(since).Seconds(), 0)
}

func newComponent(c gale.ComponentStats, stats gale.Stats, q quoting) component {
	shown := component{
		Name: c.Name, Kind: c.Kind, figures: newFigures(c.TaskStats, q), TimedOut: c.TimedOut, DeadLetters: c.DeadLetters,
		Latency: latency{c.Latency.P50.Seconds(), c.Latency.P90.Seconds(), c.Latency.P99.Seconds(), c.Latency.Max.Seconds()},
		Missing: list[string](c.Missing), State: newState(c.State),
	}
	for _, t := range c.Tasks {
		shown.Tasks = append(shown.Tasks, newFigures(t, q))
	}
	for _, e := range c.Errors {
		shown.Errors = append(shown.Errors, recentError{e.Time.UTC(), e.Task, q.shorten(e.Message)})
	}
	for _, m := range c.Oldest {
		shown.Oldest = append(shown.Oldest, pendingMessage{m.ID, m.Task, age(stats, m.Emitted), m.Holders})
	}
	for _, d := range c.RecentDeadLetters {
		shown.RecentDeadLetters = append(shown.RecentDeadLetters, deadLetter{d.Time.UTC(), d.Component, clip(d.Origin), q.shorten(d.Cause)})
	}
	for _, l := range c.Lanes {
		var open list[batch]
		for _, b := range l.Open {
			open = append(open, batch{b.TxID, b.Attempt, b.Phase, age(stats, b.Since), q.shorten(b.Cause)})
		}
		shown.Lanes = append(shown.Lanes, lane{l.Name, l.Committed, l.Commits, l.Replays, open, newLaneTime(l, stats)})
	}
	for _, o := range c.Outboxes {
		shown.Outboxes = append(shown.Outboxes, outbox{
			o.Name, o.Lane, o.Backlog, o.Limit, age(stats, o.Oldest), o.Delivered, o.Failing, q.shorten(o.LastError), optionalTime(o.LastErrorAt),
		})
	}
	return shown
}

func newState(s *gale.StateStats) *keyedState {
	if s == nil {
		return nil
	}
	shown := &keyedState{s.Keys, s.Bytes, s.Windows, s.Timers, s.CacheBytes, s.CacheHits, s.CacheMisses, nil}
	for _, k := range s.Hottest {
		shown.Hottest = append(shown.Hottest, hotKey{clipAt(k.Key, longestWord), k.Records})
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
