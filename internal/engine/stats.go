package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/histogram"
)

// Stats is a snapshot of a run. Package gale adds up the tasks' figures.
type Stats struct {
	State      string
	Started    time.Time
	Elapsed    time.Duration
	Err        error
	Components []ComponentStats
	Edges      []EdgeStats
}

// The parts of a snapshot.
type (
	ComponentStats struct {
		Name, Kind            string
		Tasks                 []TaskStats
		TimedOut, DeadLetters int64
		Latency               Latency
		Errors                []ErrorStats
		Oldest                []PendingMessage
		RecentDeadLetters     []DeadLetterStats
		Coordinator           Coordinator // the instance, if it is one
		Reports               []any       // by task, and then by key
	}
	TaskStats struct {
		Emitted, Acked, Failed, Skipped, Pending int64
		Retrying, PendingLimit, Queued           int64
		QueueFill, Busy                          float64
		Outage, Hung                             string
		Gauges                                   map[string]float64
	}
	Latency   struct{ P50, P90, P99, Max time.Duration }
	EdgeStats struct {
		EdgePlan
		Sent int64
	}
	ErrorStats struct {
		Time    time.Time
		Task    int
		Message string
	}
	PendingMessage struct {
		ID      string
		Task    int
		Emitted time.Time
		Holders []string
	}
	DeadLetterStats struct {
		Time                     time.Time
		Origin, Cause, Component string
	}
)

const recentPast = 5 * time.Second

// spoutReport is what only a spout task publishes.
type spoutReport struct {
	retrying, limit atomic.Uint64
	tupleRetries    atomic.Int64 // its messages' tuples that wait at bolts
	// Under Task.reports.
	oldest      []PendingMessage
	deadLetters []DeadLetterStats
}

// statsHistory holds two earlier readings. Recent figures are the change since the older.
type statsHistory struct{ older, newer reading }

// reading has the running totals behind the recent figures. Its zero value is the start of the run.
type reading struct {
	at      time.Duration
	busy    map[*Task]time.Duration
	latency map[*node]*histogram.Counts
}

// Stats returns a snapshot of the current run, or of the last. It does not disturb the tasks.
func (t *Topology) Stats() Stats {
	r := t.latest.Load()
	if r == nil {
		return Stats{State: "new"}
	}
	now, before := r.read()
	s := Stats{State: r.state(), Started: r.started, Elapsed: valueOr(r.ended.Load(), now.at)}
	if s.State == "stopped" {
		s.Err = r.result
	}
	for _, n := range r.nodes {
		s.Components = append(s.Components, n.stats(now, before, s.Elapsed))
		for _, e := range n.inputs {
			s.Edges = append(s.Edges, EdgeStats{e.plan(), int64(e.sent.Load())})
		}
	}
	return s
}

func (r *run) state() string {
	switch {
	case r.ended.Load() != nil:
		return "stopped"
	case delivers(r.stopping):
		return "draining"
	case !delivers(r.begin):
		return "starting"
	case r.topology.paused.Load():
		return "paused"
	}
	return "running"
}

func (r *run) read() (now, before reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now = reading{r.clock(), map[*Task]time.Duration{}, map[*node]*histogram.Counts{}}
	for _, n := range r.nodes {
		now.latency[n] = new(histogram.Counts)
		for _, t := range n.tasks {
			now.busy[t] = now.at - t.rests.Total() - t.box.Waits.Total()
			t.latency.AddTo(now.latency[n])
		}
	}
	if h := &r.history; now.at-h.newer.at >= recentPast && r.ended.Load() == nil {
		h.older, h.newer = h.newer, now
	}
	return now, r.history.older
}

func (n *node) stats(now, before reading, elapsed time.Duration) ComponentStats {
	latency := now.latency[n].Since(cmp.Or(before.latency[n], new(histogram.Counts)))
	c := ComponentStats{
		Name: n.Name, Kind: n.kind,
		TimedOut: int64(n.timedOut.Load()), DeadLetters: int64(n.deadLetters.Load()),
		Latency: Latency{latency.Quantile(0.5), latency.Quantile(0.9), latency.Quantile(0.99), latency.Quantile(1)},
		Errors:  n.errors.snapshot(),
	}
	signals := n.signalsSent()
	for _, t := range n.tasks {
		s := t.stats(&c)
		s.Queued = max(s.Queued-max(signals-t.signalsDone.Load(), 0), 0)
		if span := elapsed - before.at; span > 0 {
			s.Busy = min(max(float64(now.busy[t]-before.busy[t])/float64(span), 0), 1)
		}
		c.Tasks = append(c.Tasks, s)
	}
	slices.SortStableFunc(c.Oldest, func(a, b PendingMessage) int { return a.Emitted.Compare(b.Emitted) })
	c.Oldest = c.Oldest[:min(len(c.Oldest), oldestShown)]
	slices.SortStableFunc(c.RecentDeadLetters, func(a, b DeadLetterStats) int { return a.Time.Compare(b.Time) })
	c.RecentDeadLetters = c.RecentDeadLetters[max(len(c.RecentDeadLetters)-recentErrors, 0):]
	return c
}

// signalsSent counts the signals to each of the node's tasks. The stats count no signal as a tuple.
func (n *node) signalsSent() (each int64) {
	for _, e := range n.inputs {
		if e.urgent {
			each += int64(e.sent.Load()) / int64(len(n.tasks))
		}
	}
	return each
}

// stats also adds the task's share of the lists to c.
func (t *Task) stats(c *ComponentStats) TaskStats {
	s := TaskStats{
		Emitted: int64(t.box.Published()), Acked: int64(t.acked.Load()), Failed: int64(t.failed.Load()), Pending: int64(t.pending.Load()),
		Retrying: int64(t.spout.retrying.Load()), PendingLimit: int64(t.spout.limit.Load()),
	}
	s.Retrying, s.Hung = min(s.Retrying+t.spout.tupleRetries.Load(), s.Pending), t.hung()
	if t.queue != nil {
		s.Skipped = int64(t.skipped.Load())
		s.Queued, s.QueueFill = int64(t.queue.Backlog()), t.queue.Fill()
	}
	if cause := t.down.Load(); cause != nil {
		s.Outage = (*cause).Error()
	}
	t.reports.Lock()
	s.Gauges = maps.Clone(t.gauges)
	for _, key := range slices.Sorted(maps.Keys(t.reported)) {
		c.Reports = append(c.Reports, t.reported[key])
	}
	if s.Pending > 0 {
		c.Oldest = append(c.Oldest, t.spout.oldest...)
	}
	c.RecentDeadLetters = append(c.RecentDeadLetters, t.spout.deadLetters...)
	t.reports.Unlock()
	c.Coordinator = valueOr(t.coordinator.Load(), nil)
	return s
}

// Report publishes a gale.Report, or withdraws one.
func (t *Task) Report(key string, report any) {
	t.reports.Lock()
	defer t.reports.Unlock()
	if report == nil {
		delete(t.reported, key)
	} else {
		put(&t.reported, key, report)
	}
}

func (t *Task) hung() string {
	for _, w := range []*callWatch{&t.calls, t.reading.Load()} {
		if w != nil && w.hung.Load() != nil {
			return valueOr(w.hung.Load(), "")
		}
	}
	if n := t.overdueCalls.Load(); n > 0 {
		return fmt.Sprint(n, " asynchronous calls")
	}
	return ""
}
