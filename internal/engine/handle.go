package engine

import (
	"context"
	"errors"
	"time"
)

// Handle is a value of package gale that belongs to a task: a Task, an Emitter or an Output.
type Handle interface{ owner() *Task }

// TaskOf returns the task behind a handle, or nil for a gale.Task made by hand.
func TaskOf(h Handle) *Task { return h.owner() }

// TaskRef is the part of a gale.Task that makes it a Handle.
type TaskRef struct {
	task *Task
	ctx  context.Context
}

func (r TaskRef) owner() *Task   { return r.task }
func (r *TaskRef) ref() *TaskRef { return r }

// Ref returns a reference to the task.
func (t *Task) Ref() TaskRef { return TaskRef{t, t.ctx} }

// ContextOf returns a gale.Task's context.
func ContextOf(r TaskRef) context.Context {
	if r.ctx == nil {
		return context.Background()
	}
	return r.ctx
}

// WithValue returns a copy of a gale.Task whose Context has a value.
func WithValue[T any, P interface {
	*T
	ref() *TaskRef
}](task T, key, value any) T {
	r := P(&task).ref()
	r.ctx = context.WithValue(ContextOf(*r), key, value)
	return task
}

// Context ends when the task's instance has been closed, or the run gives up waiting.
func (t *Task) Context() context.Context { return t.ctx }

// Plan describes the running topology.
func (t *Task) Plan() Plan {
	if remote := t.remote.Load(); remote != nil {
		return remote.Plan
	}
	return t.run.plan()
}

// Interrupted returns the run's errors so far, or ErrStopped if it was only told to stop.
func (t *Task) Interrupted() error {
	r := t.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.errs) == 0 && delivers(r.stopping) {
		return ErrStopped
	}
	return errors.Join(r.errs...)
}

var errNoDefault = errors.New("SetDefault takes only Retry, DeadLetters and TickEvery; give other options where the component is added")

// SetDefault fills the gaps in the task's settings. It works only in prepare.
func (t *Task) SetDefault(s Settings) {
	if s.Parallelism != nil || s.Logger != nil || s.MessageTimeout != nil || s.MaxPending != nil || s.DrainTimeout != nil {
		s.extras = append(s.extras, extraOption{mistake: errNoDefault})
	}
	t.settings = t.settings.over(s)
}

// RetryPolicy returns the task's, with the defaults filled in.
func (t *Task) RetryPolicy() RetryPolicy {
	return valueOr(t.settings.Retry, RetryPolicy{}).withDefaults()
}

// TickPeriod is how often a bolt is ticked, or 0.
func (t *Task) TickPeriod() time.Duration { return valueOr(t.settings.TickEvery, defaultTickEvery) }

// Extras returns the values of type V that the task got through [ExtraOption], the topology's first.
func Extras[V any](t *Task) (values []V) {
	for _, o := range t.settings.extras {
		if v, ok := o.value.(V); ok {
			values = append(values, v)
		}
	}
	return values
}

// Abort ends the run with an error, without a drain.
func (t *Task) Abort(cause error) { t.run.abort(cause) }

// StopWaiting lets a basic bolt's emits overfill queues instead of waiting, until resume.
func (t *Task) StopWaiting() (resume func()) {
	t.box.Crowded = func() {}
	return func() { t.box.Crowded = nil }
}

// Pulse changes while a task does anything but stay in one call.
type Pulse struct {
	Component string
	Index     int
	Call      string // the last one made
	Beat      uint64
	Outage    bool
}

// Pulses describes every task of the run, upstream first.
func (t *Task) Pulses() (all []Pulse) {
	for _, t := range t.run.allTasks() {
		progress, call := t.progress()
		all = append(all, Pulse{t.Component, t.Index, valueOr(call, ""), uint64(t.rests.Total()) + progress, t.down.Load() != nil})
	}
	return all
}

// Wrapper is an instance that stands in for a user's, such as a batch spout's
// coordinator for its source. A message that is one is unwrapped in its dead letter.
type Wrapper interface{ Wrapped() any }

// Unwrapped returns the user's own instance or value.
func Unwrapped(v any) any {
	if wrapper, ok := v.(Wrapper); ok {
		return wrapper.Wrapped()
	}
	return v
}
