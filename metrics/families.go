package metrics

import (
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

// family is a metric. It is a counter if its name ends in _total, and otherwise a gauge.
type family struct {
	name, help string
	labels     []string
}

var families []*family

func define(name, help string, labels ...string) *family {
	f := &family{name, help, labels}
	families = append(families, f)
	return f
}

var (
	state     = define("state", "1 for the state that the topology is in, 0 for the others.", "state")
	outcome   = define("outcome", "1 for how the run has ended: finished, stopped or failed. Absent before.", "outcome")
	startTime = define("start_time_seconds", "Unix time at which the run started.")
	sent      = define("sent_total", "Tuples sent along an edge, counting each copy.", "from", "stream", "to")

	info        = define("component_info", "Always 1; the label gives the component's kind.", "component", "kind")
	timedOut    = define("timed_out_total", "A spout's messages that timed out, or those that a bolt held when they did.", "component")
	deadLetters = define("dead_letters_total", "A spout's records that were given up as dead letters in this run.", "component")
	latency     = define("latency_seconds", "Time from emit to ack for a spout, and per tuple for a bolt, over the last one or two scrapes.", "component", "percentile")
	oldest      = define("oldest_pending_seconds", "Age of a spout's oldest open message, or 0 if all are new.", "component")
	missing     = define("missing_inputs", "Paths or streams that a spout waits for and does not find.", "component")

	emitted      = define("emitted_total", "Calls to emit, retries included.", "component", "task")
	acked        = define("acked_total", "Records finished or committed for a spout, or executed by a bolt.", "component", "task")
	failed       = define("failed_total", "Failed attempts at records. A failed batch counts its records for the spout.", "component", "task")
	skipped      = define("skipped_total", "Tuples not executed because their messages had failed.", "component", "task")
	pending      = define("pending", "A spout's open records, or the tuples that a bolt holds.", "component", "task")
	pendingLimit = define("pending_limit", "Open messages at which a spout waits.", "component", "task")
	retrying     = define("retrying", "A spout's open messages that wait for a retry.", "component", "task")
	queued       = define("queued", "Tuples waiting for a bolt, or being executed.", "component", "task")
	queueFill    = define("queue_fill_ratio", "How full a bolt's queue is; at 1 senders wait.", "component", "task")
	busy         = define("busy_ratio", "Share of recent time spent working.", "component", "task")
	outage       = define("outage", "1 while the task reports that its outside system is down.", "component", "task")
	lagRecords   = define("lag_records", "Records in a spout's source that are not finished.", "component", "task")
	lagBytes     = define("lag_bytes", "Bytes in a spout's source that are not finished.", "component", "task")
	reported     = define("reported", "Any other figure that a task publishes with SetGauge.", "component", "task", "name")

	committed   = define("committed_txid", "The last txid committed in a lane.", "lane")
	commits     = define("commits_total", "Batches committed.", "lane")
	replays     = define("replays_total", "Batches replayed.", "lane")
	openBatches = define("open_batches", "Batches that are not committed yet.", "lane")
)

var states = []gale.RunState{gale.StateNew, gale.StateStarting, gale.StateRunning, gale.StatePaused, gale.StateDraining, gale.StateStopped}

func (s scrape) addTopology(stats gale.Stats) {
	for _, each := range states {
		s.add(state, oneIf(each == stats.State), string(each))
	}
	if ending := overview.OutcomeOf(stats); ending != "" {
		s.add(outcome, 1, string(ending))
	}
	if !stats.Started.IsZero() {
		s.add(startTime, unixTime(stats.Started))
	}
	for _, e := range stats.Edges {
		s.add(sent, float64(e.Sent), e.From, e.Stream, e.To)
	}
	for _, c := range stats.Components {
		s.addComponent(c, stats.Started.Add(stats.Elapsed))
	}
}

func (s scrape) addComponent(c gale.ComponentStats, now time.Time) {
	s.add(info, 1, c.Name, string(c.Kind))
	s.add(timedOut, float64(c.TimedOut), c.Name)
	for percentile, d := range map[string]time.Duration{"50": c.Latency.P50, "90": c.Latency.P90, "99": c.Latency.P99, "100": c.Latency.Max} {
		s.add(latency, d.Seconds(), c.Name, percentile)
	}
	if c.Kind == gale.KindSpout || c.Kind == gale.KindBatchSpout {
		var age time.Duration
		if len(c.Oldest) > 0 {
			age = now.Sub(c.Oldest[0].Emitted)
		}
		s.add(oldest, age.Seconds(), c.Name)
		s.add(deadLetters, float64(c.DeadLetters), c.Name)
		s.add(missing, float64(len(c.Missing)), c.Name)
	}
	for i, t := range c.Tasks {
		s.addTask(t, c.Kind, c.Name, strconv.Itoa(i))
	}
	for _, l := range c.Lanes {
		s.add(committed, float64(l.Committed), l.Name)
		s.add(commits, float64(l.Commits), l.Name)
		s.add(replays, float64(l.Replays), l.Name)
		s.add(openBatches, float64(len(l.Open)), l.Name)
		s.addTime(l)
	}
	s.addState(c)
	s.addOutboxes(c, now)
}

func (s scrape) addTask(t gale.TaskStats, kind gale.Kind, component, task string) {
	add := func(f *family, value float64) { s.add(f, value, component, task) }
	add(emitted, float64(t.Emitted))
	add(acked, float64(t.Acked))
	add(failed, float64(t.Failed))
	add(pending, float64(t.Pending))
	add(busy, t.Busy)
	add(outage, oneIf(t.Outage != ""))
	if kind == gale.KindSpout {
		add(pendingLimit, float64(t.PendingLimit))
		add(retrying, float64(t.Retrying))
	} else if kind != gale.KindBatchSpout {
		add(skipped, float64(t.Skipped))
		add(queued, float64(t.Queued))
		add(queueFill, t.QueueFill)
	}
	for name, value := range t.Gauges {
		switch name {
		case gale.GaugeLag:
			add(lagRecords, value)
		case gale.GaugeLagBytes:
			add(lagBytes, value)
		default:
			s.add(reported, value, component, task, name)
		}
	}
}

func unixTime(t time.Time) float64 { return float64(t.UnixMilli()) / 1e3 }

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
