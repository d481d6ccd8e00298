package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/health"
	"github.com/gale/gale/internal/overview"
)

type level string

const (
	problem level = "problem" // work is held up, or set aside
	warning level = "warning" // work is slower than it could be, or is being repeated
	note    level = "note"    // part of normal running
)

var levels = []level{problem, warning, note}

const (
	saturated  = 0.8 // the busy share from which a task limits the rate
	fullQueue  = 0.9
	stuckAfter = 5.0 // seconds
	// Skew shows from skewedAt times an even share, once there are skewSample tuples per task.
	skewedAt   = 1.5
	skewSample = 100
)

// markBottlenecks marks the component, if any, that limits the rate of each separate part of the graph.
func markBottlenecks(s snapshot) {
	if s.State != gale.StateRunning && s.State != gale.StateDraining {
		return
	}
	for _, part := range parts(s) {
		var busiest, lastFull *component
		for _, c := range part {
			if c.Busy >= saturated && (busiest == nil || c.Busy > busiest.Busy) {
				busiest = c
			}
			// A bolt that works on other goroutines is never busy, but holds tuples, and queues
			// fill from it backwards. Any other idle bolt's queue is full only in passing.
			if c.Kind == gale.KindBolt && c.Pending > 0 && c.QueueFill >= fullQueue {
				lastFull = c
			}
		}
		if c := cmp.Or(busiest, lastFull); c != nil {
			c.Bottleneck = true
		}
	}
}

// parts groups the components that edges connect, keeping their order.
func parts(s snapshot) map[string][]*component {
	joined := map[string]string{} // leads from each name to the one that stands for its part
	root := func(name string) string {
		for joined[name] != "" {
			name = joined[name]
		}
		return name
	}
	for _, e := range s.Edges {
		if from, to := root(e.From), root(e.To); from != to {
			joined[to] = from
		}
	}
	all := map[string][]*component{}
	for i, c := range s.Components {
		all[root(c.Name)] = append(all[root(c.Name)], &s.Components[i])
	}
	return all
}

// skew is the load of a bolt's fullest task over an even share. It is 0 unless keys decide the load.
func skew(c component, edges []edge) float64 {
	keyed := slices.ContainsFunc(edges, func(e edge) bool {
		return e.To == c.Name && (e.Grouping == gale.GroupingByKey || e.Grouping == gale.GroupingPartialKey)
	})
	tasks := int64(len(c.Tasks))
	if !keyed || tasks < 2 || c.received() < skewSample*tasks {
		return 0
	}
	return float64(c.Tasks[c.fullestTask()].received()*tasks) / float64(c.received())
}

func (f figures) received() int64 { return f.Acked + f.Failed + f.Skipped + f.Pending + f.Queued }

func (c component) fullestTask() (fullest int) {
	for i, t := range c.Tasks {
		if t.received() > c.Tasks[fullest].received() {
			fullest = i
		}
	}
	return fullest
}

var stateTexts = map[gale.RunState]string{
	gale.StateNew:      "The topology has not been started.",
	gale.StateStarting: "Tasks are being prepared. Nothing is read until all are ready.",
	gale.StatePaused:   "The topology is paused. Open messages finish, and no new ones are read.",
	gale.StateDraining: "The topology is stopping, and waits for its open messages.",
}

var endings = map[overview.Outcome]finding{
	overview.Finished: {Level: note, Code: "state", Text: "The run has finished its input. These are its final figures."},
	overview.Stopped:  {Level: note, Code: "state", Text: "The run was stopped. These are its final figures."},
	overview.Failed:   {Level: problem, Code: "failed", Text: "The run has failed. These are its final figures."},
}

// diagnose says in plain words what holds the topology up, the worst first.
func diagnose(s snapshot) list[finding] {
	var all list[finding]
	if text := stateTexts[s.State]; text != "" {
		all = append(all, finding{Level: note, Code: "state", Text: text})
	}
	if ending, ended := endings[s.Outcome]; ended {
		ending.Detail = s.failure
		return append(all, ending)
	}
	for _, c := range s.Components {
		add := func(l level, code, detail, format string, args ...any) {
			all = append(all, finding{l, code, c.Name, fmt.Sprintf(format, args...), detail})
		}
		if c.Outage != "" {
			add(problem, "outage", c.Outage, "%s reports that an outside system is down. Its work is retried until that is back.", quote(c.Name))
		}
		if c.hung != "" {
			add(problem, "hung", c.hung, "A call to %s makes no progress, and has not returned although its context has ended.", quote(c.Name))
		}
		for _, input := range c.Missing {
			add(warning, "missing_input", input, "%s waits for input that is not there. Check the name.", quote(c.Name))
		}
		diagnoseOpenWork(c, add)
		diagnoseOutboxes(c, add)
		diagnoseLateness(c, add)
		diagnoseLoad(c, holdsStuckMessage(s, c.Name), add)
	}
	slices.SortStableFunc(all, func(a, b finding) int {
		return cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level))
	})
	return all
}

func diagnoseLetters(failing []health.Share, q quoting) (all list[finding]) {
	for _, s := range failing {
		text := fmt.Sprintf("Most records of %s become dead letters: %d of the last %d.", quote(s.Spout), s.Letters, s.Records)
		all = append(all, finding{problem, "dead_letters", s.Spout, text, q.shorten(s.Cause)})
	}
	return all
}

type addFinding func(l level, code, detail, format string, args ...any)

func diagnoseOpenWork(c component, add addFinding) {
	name := quote(c.Name)
	if c.isStuck() {
		m, what := c.Oldest[0], "A message"
		if c.Kind == gale.KindBatchSpout {
			what = "A batch"
		}
		add(problem, "stuck", m.ID, "%s from %s has been open for %v.%s", what, name, time.Duration(m.Age)*time.Second, heldBy(m.Holders))
	}
	for _, l := range c.Lanes {
		// No bolt holds a batch while the store commits it.
		if !c.isStuck() && len(l.Open) > 0 && l.Open[0].Age >= stuckAfter {
			b := l.Open[0]
			add(problem, "slow_batch", l.Name, "Batch %d of %s has been %s for %v.", b.TxID, name, b.Phase, time.Duration(b.Age)*time.Second)
		}
		if i := slices.IndexFunc(l.Open, func(b batch) bool { return b.Cause != "" }); i >= 0 {
			add(warning, "replay", l.Open[i].Cause, "Batch %d of %s failed and is being replayed. Later batches commit after it.", l.Open[i].TxID, name)
		}
	}
	if i := slices.IndexFunc(c.Tasks, func(t figures) bool { return t.PendingLimit > 0 && t.Pending >= t.PendingLimit }); i >= 0 {
		add(note, "pending_limit", "", "%s is at its pending limit of %d, and reads no more until a message finishes.", taskName(c, i), c.Tasks[i].PendingLimit)
	}
	if c.Retrying > 0 {
		add(note, "retrying", "", "%s has %s waiting for a retry.", name, counted(c.Retrying, "message"))
	}
	// With a short timeout no message gets old, and this is all that shows the holder.
	if c.TimedOut > 0 && !c.isSpout() {
		add(note, "timeouts", "", "In this run, %s timed out while held by %s.", counted(c.TimedOut, "message"), name)
	}
}

func diagnoseOutboxes(c component, add addFinding) {
	for _, o := range c.Outboxes {
		if o.Failing {
			add(problem, "outbox_failing", o.LastError, "%s cannot deliver to %s. Its backlog of %d is kept, and tried again.", quote(c.Name), o.Name, o.Backlog)
		}
		if o.Limit > 0 && o.Backlog >= o.Limit {
			add(warning, "outbox_full", o.Lane, "The backlog for %s is at its limit of %d, so nothing more commits until some is delivered.", o.Name, o.Limit)
		}
	}
}

func diagnoseLateness(c component, add addFinding) {
	var late int64
	for _, l := range c.Lanes {
		if l.Time != nil {
			late += l.Time.Late
		}
	}
	if late > 0 {
		add(warning, "late", "", "In this run, %s came late and went to the dead letters, not into windows.", counted(late, "record"))
	}
}

func (c component) isStuck() bool { return len(c.Oldest) > 0 && c.Oldest[0].Age >= stuckAfter }

func holdsStuckMessage(s snapshot, bolt string) bool {
	return slices.ContainsFunc(s.Components, func(c component) bool { return c.isStuck() && slices.Contains(c.Oldest[0].Holders, bolt) })
}

func diagnoseLoad(c component, mayHang bool, add addFinding) {
	name, skewed := quote(c.Name), c.Skew >= skewedAt
	if c.Bottleneck {
		reason := "its queue is full while it waits on the tuples that it holds"
		if c.Busy >= saturated {
			who := "its busiest task"
			if len(c.Tasks) == 1 {
				who = "it"
			}
			reason = fmt.Sprintf("%s works %.0f%% of the time", who, 100*c.Busy)
		}
		advice := " More tasks may help."
		if skewed || mayHang || c.isSpout() || c.Outage != "" {
			advice = ""
		}
		add(warning, "bottleneck", "", "%s is the bottleneck: %s.%s", name, reason, advice)
	}
	if skewed {
		l := note
		if c.Bottleneck {
			l = warning
		}
		advice := "; PartialKey does"
		if c.State != nil { // a key's state has one owner
			advice = ""
		}
		add(l, "skew", "", "Keys are uneven: task %d of %s gets %.0f%% of the tuples, where %.0f%% would be even. More tasks do not split a hot key%s.",
			c.fullestTask(), name, 100*c.Skew/float64(len(c.Tasks)), 100/float64(len(c.Tasks)), advice)
	}
	if i := slices.IndexFunc(c.Tasks, func(t figures) bool { return t.QueueFill >= fullQueue }); i >= 0 {
		add(note, "queue_full", "", "%s has a full queue, so whatever sends to it waits.", taskName(c, i))
	}
}

func heldBy(holders []string) string {
	var names []string
	for _, name := range holders {
		names = append(names, quote(name))
	}
	switch last := len(names) - 1; last {
	case -1:
		return ""
	case 0:
		return " " + names[0] + " holds it."
	default:
		return " " + strings.Join(names[:last], ", ") + " and " + names[last] + " hold it."
	}
}

// taskName starts a sentence about one task.
func taskName(c component, task int) string {
	if len(c.Tasks) == 1 {
		return quote(c.Name)
	}
	return fmt.Sprintf("Task %d of %s", task, quote(c.Name))
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func quote(name string) string { return "“" + name + "”" }
