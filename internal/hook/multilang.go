package hook

import "time"

var (
	// OutputOf returns a gale.Task's output for a stream, of the same type as like:
	// a nil *gale.Output or *gale.SpoutOutput. Only the task's goroutine may call it.
	OutputOf func(task, like any, stream string) any
	// TickPeriod is how often the bolt of a gale.Task is ticked, or 0.
	TickPeriod func(task any) time.Duration
)
