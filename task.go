package gale

import (
	"context"
	"log/slog"
	"time"

	"github.com/gale/gale/internal/engine"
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

	taskRef
}

type taskRef = engine.TaskRef

func newTask(t *engine.Task) Task {
	return Task{t.Topology, t.Component, t.Index, t.Count, t.ID, t.Logger, t.MessageTimeout, t.Ref()}
}

// Context ends when the instance has been closed, or earlier when the run gives
// up waiting: at the drain deadline, or if it is stopped while tasks are being
// prepared. It has the values of the context given to Run.
func (t Task) Context() context.Context { return engine.ContextOf(t.taskRef) }

// Plan describes the running topology.
func (t Task) Plan() Plan {
	if task := engine.TaskOf(t); task != nil {
		return newPlan(task.Plan())
	}
	return Plan{}
}

// Interrupted is nil until the run is stopped or meets an error that Run will
// return. In Drain and Close it tells the end of the input from a stop halfway.
func (t Task) Interrupted() error {
	if task := engine.TaskOf(t); task != nil {
		return task.Interrupted()
	}
	return nil
}

// SetDefault lets a component bring its own [Retry], [DeadLetters] or
// [TickEvery], used where neither it nor the topology has been given one. It
// works only inside prepare, where any other option is an error.
func (t Task) SetDefault(options ...TopologyOption) {
	if task := engine.TaskOf(t); task != nil {
		task.SetDefault(engine.NewSettings(options))
	}
}

// ReportError logs err and adds it to the component's recent errors. It fails nothing.
func (t Task) ReportError(err error) {
	if task := engine.TaskOf(t); task != nil && err != nil {
		task.ReportError(err)
	}
}

// SetOutage reports that the task's outside system is down, or with nil that it
// is back. Meanwhile the failures and timeouts that a bolt causes match
// [ErrOutage] and use up no attempts, and the stats show the cause.
func (t Task) SetOutage(cause error) {
	if task := engine.TaskOf(t); task != nil {
		task.SetOutage(cause)
	}
}

// SetGauge publishes a figure of the task's own in the stats.
func (t Task) SetGauge(name string, value float64) {
	if task := engine.TaskOf(t); task != nil {
		task.SetGauge(name, value)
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
