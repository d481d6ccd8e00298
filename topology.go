package gale

import (
	"context"
	"reflect"

	"github.com/gale/gale/internal/engine"
)

// Topology is a graph of spouts and bolts. Adding to it never fails: all
// mistakes are reported together by [Topology.Plan] and [Topology.Run]. Its
// methods are safe for concurrent use. What is added during a run takes effect
// in the next.
type Topology engine.Topology

func (t *Topology) engine() *engine.Topology { return (*engine.Topology)(t) }

// New returns an empty topology. The name labels its logs, stats and stored state.
func New(name string, options ...TopologyOption) *Topology {
	return (*Topology)(engine.New(name, engine.NewSettings(options), errorTypes{}))
}

// Name returns the name given to [New].
func (t *Topology) Name() string { return t.engine().Name() }

// Run checks the wiring, prepares every task, and processes messages. It
// returns nil when all spouts have returned [io.EOF], every message is settled,
// nothing that a Drain emitted was lost, and every task is cleaned up.
//
// When ctx ends, or a component ends the run with an error, Run stops the
// spouts and drains for up to the [DrainTimeout]. Then it ends the context of
// the calls in progress, fails what is left with [ErrStopped], and cleans up,
// upstream first. A call that still does not return within a second is
// abandoned and named in the error; no other goroutine outlives Run. If
// nothing but ctx stopped it and nothing was left, the error is ctx.Err().
//
// A topology can be run again once Run has returned.
func (t *Topology) Run(ctx context.Context) error { return t.engine().Run(ctx) }

// Pause stops the calls to the spouts' Next. Open messages go on to be acked,
// retried or failed. A topology paused before Run starts paused.
func (t *Topology) Pause() { t.engine().SetPaused(true) }

// Resume undoes [Topology.Pause].
func (t *Topology) Resume() { t.engine().SetPaused(false) }

func component[I any, O TopologyOption](name string, prepare func(Task) (I, error), options []O, methods optionalMethods) engine.Component {
	c := engine.Component{Name: name, Settings: engine.NewSettings(options), Declared: reflect.TypeFor[I](), Mistakes: methods.mistakes}
	if prepare != nil {
		c.Prepare = func(t *engine.Task) (any, error) { return prepare(newTask(t)) }
	}
	return c
}

// each converts the engine's form of a list to the public one.
func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, v := range list {
		converted = append(converted, convert(v))
	}
	return converted
}

// Generic code is compiled in the user's package, which can inline only those of
// the engine's helpers that this package has inlined too. Instantiating the loops
// here makes that all of them. The linker drops the copies.
var _ = []any{AddSpout[int, int, Spout[int, int]], AddBolt[int, int, Bolt[int, int]], AddBasicBolt[int, int, BasicBolt[int, int]]}
