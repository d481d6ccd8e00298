package hook

import "context"

// OneOwnerKey is the key, in a clustered run's context, of a func(bolt string) error
// that says why a key's tuples may reach the bolt in more than one process.
type OneOwnerKey struct{}

// Wrapper is an instance that stands in for a user's, such as a batch spout's
// coordinator for its source. A message that is one is unwrapped in its dead letter.
type Wrapper interface{ Wrapped() any }

// Shared marks a source whose instances in several processes share its input out among them.
type Shared interface{ SharedByWorkers() }

// Pulse changes while a task does anything but stay in one call.
type Pulse struct {
	Component string
	Index     int
	Call      string // the last one made
	Beat      uint64
	Outage    bool
}

// Edge names one subscription.
type Edge struct{ From, Stream, To string }

// Package gale fills these in. They let a runner cut a topology's edges.
var (
	// Checkpoint returns a function that undoes all that is added to or changed
	// in a *gale.Topology from now on. The stats of a run in between remain.
	Checkpoint func(topology any) (restore func())
	// Tap returns a gale.Input[any] with the values on an edge, as they are before
	// any gale.Convert, and the edge's func(any) gale.Key, or nil. All that one
	// task sends goes to one task, and so stays in order.
	Tap func(topology any, edge Edge) (input, key any)
	// Splice feeds an edge's bolt from a gale.Input[any] with one stream, in
	// place of the edge's own. The values must have the type that Tap gave. The
	// plan keeps the edge's grouping, and the bolt still sees its gale.Source.
	Splice func(topology any, edge Edge, input any)
	// Heir returns a gale.SpoutOption with the settings given to some spouts, less
	// their parallelism and pending limit. Where they differ, the first wins.
	Heir func(topology any, spouts ...string) any
	// Pulses describes every task in the run of a gale.Task, upstream first.
	Pulses func(task any) []Pulse
	// Visit has every task of a bolt call f with its index and instance, between
	// calls, once it has executed all that was sent to it so far; if drain is
	// set, a gale.Drainer is told first. An error is handled as one from Tick.
	// It takes any gale.Task of the run, and waits until all are done or ctx ends.
	Visit func(ctx context.Context, task any, bolt string, drain bool, f func(index int, instance any) error) error
)
