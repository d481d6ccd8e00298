package gale

import (
	"context"
	"log/slog"
	"time"
)

// Task tells an instance of a component where it runs. It may be kept, and its
// methods are safe for concurrent use. They also work on a Task made by hand
// for a unit test, where they report to nobody.
type Task struct {
	Topology  string
	Component string
	Index     int // among the component's tasks, from 0
	Count     int // of the component's tasks
	ID        int // across the topology, from 1
	Logger    *slog.Logger

	// MessageTimeout is a spout's own, or for a bolt the shortest among the
	// spouts that feed it. It is 0 if timeouts are off.
	MessageTimeout time.Duration

	ctx  context.Context
	task *task
}

// Context ends when the instance has been closed, or earlier when the run gives
// up waiting: at the drain deadline, or if it is stopped while tasks are being
// prepared. It has the values of the context given to Run.
func (t Task) Context() context.Context {
	if t.ctx == nil {
		return context.Background()
	}
	return t.ctx
}

// Plan describes the running topology.
func (t Task) Plan() Plan {
	if t.task == nil {
		return Plan{}
	}
	if remote := t.task.remote.Load(); remote != nil {
		return remote.Plan.(Plan)
	}
	return t.task.run.plan()
}

// SetDefault lets a component bring its own [Retry], [DeadLetters] or
// [TickEvery], used where neither it nor the topology has been given one. It
// works only inside prepare, and other options have no effect.
func (t Task) SetDefault(options ...TopologyOption) {
	if t.task != nil {
		t.task.settings = t.task.settings.over(newSettings(options))
	}
}

// ReportError logs err and adds it to the component's recent errors. It fails nothing.
func (t Task) ReportError(err error) {
	if t.task != nil && err != nil {
		t.task.report(err)
	}
}

// SetOutage reports that the task's outside system is down, or with nil that it
// is back. Meanwhile the failures and timeouts that a bolt causes match
// [ErrOutage] and use up no attempts, and the stats show the cause.
func (t Task) SetOutage(cause error) {
	if t.task != nil {
		t.task.setOutage(cause)
	}
}

// SetGauge publishes a figure of the task's own in the stats.
func (t Task) SetGauge(name string, value float64) {
	if t.task != nil {
		t.task.setGauge(name, value)
	}
}

// Names for [Task.SetGauge] that tools understand. They add up over tasks.
const (
	// GaugeLag is how many records a spout's source has that are not finished.
	GaugeLag = "lag"
	// GaugeLagBytes is the same for a source that only knows its size in bytes.
	GaugeLagBytes = "lag_bytes"
	// GaugeInputDone and GaugeInputTotal give a finite spout's progress, in any one unit.
	GaugeInputDone  = "input_done"
	GaugeInputTotal = "input_total"
)
