package hook

import "context"

// OneOwnerKey is the key, in a clustered run's context, of a func(bolt string) error
// that says why a key's tuples may reach the bolt in more than one process.
type OneOwnerKey struct{}

// Wrapper is an instance that stands in for a user's, such as a batch spout's coordinator for its source.
type Wrapper interface{ Wrapped() any }

// Edge names one subscription.
type Edge struct{ From, Stream, To string }

// Package gale fills these in. They let a runner cut a topology's edges.
var (
	// Checkpoint returns a function that undoes all that is added to or changed
	// in a *gale.Topology from now on. The stats of a run in between remain.
	Checkpoint func(topology any) (restore func())
	// Tap returns a gale.Input[any] that shuffles the values on an edge, as they
	// are before any gale.Convert, and the edge's func(any) gale.Key, or nil.
	Tap func(topology any, edge Edge) (input, key any)
	// Splice feeds an edge's bolt from a gale.Input[any] with one stream, in
	// place of the edge's own. The values must have the type that Tap gave. The
	// plan keeps the edge's grouping, and the bolt still sees its gale.Source.
	Splice func(topology any, edge Edge, input any)
	// Visit has every task of a bolt call f with its index and instance, between
	// calls, once it has executed all that was sent to it so far; if drain is
	// set, a gale.Drainer is told first. An error is handled as one from Tick.
	// It takes any gale.Task of the run, and waits until all are done or ctx ends.
	Visit func(ctx context.Context, task any, bolt string, drain bool, f func(index int, instance any) error) error
)
