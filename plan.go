package gale

import (
	"reflect"

	"github.com/gale/gale/internal/engine"
)

// Kind is the sort of a component.
type Kind string

// The kinds of component. The last four are package txn's.
const (
	KindSpout       Kind = "spout"
	KindBolt        Kind = "bolt"
	KindBasicBolt   Kind = "basic bolt"
	KindCoordinator Kind = "coordinator"
	KindBatchSpout  Kind = "batch spout"
	KindBatchBolt   Kind = "batch bolt"
	KindCommitter   Kind = "committer"
)

// Plan describes a topology's wiring.
type Plan struct {
	Name       string
	Components []ComponentPlan // spouts first, and each bolt after all its sources
	Edges      []EdgePlan
}

// ComponentPlan describes one spout or bolt.
type ComponentPlan struct {
	Name string
	Kind Kind
	// Tasks are the ids of its tasks. As in Storm, ids count from 1 across the
	// topology, in the order of the components' names.
	Tasks   []int
	Streams []StreamPlan // the default stream first
}

// StreamPlan describes one output stream.
type StreamPlan struct {
	Name string
	Type reflect.Type
}

// EdgePlan describes one subscription.
type EdgePlan struct {
	From     string
	Stream   string
	To       string
	Grouping Grouping
}

// Component returns the component with the given name.
func (p Plan) Component(name string) (ComponentPlan, bool) {
	for _, c := range p.Components {
		if c.Name == name {
			return c, true
		}
	}
	return ComponentPlan{}, false
}

// Plan checks the wiring and describes it, without preparing any task. The
// error joins one error for each mistake.
func (t *Topology) Plan() (Plan, error) {
	p, err := t.engine().Plan()
	return newPlan(p), err
}

func newPlan(p engine.Plan) Plan {
	return Plan{p.Name, each(p.Components, newComponentPlan), each(p.Edges, newEdgePlan)}
}

func newComponentPlan(c engine.ComponentPlan) ComponentPlan {
	return ComponentPlan{c.Name, Kind(c.Kind), c.Tasks, each(c.Streams, func(s engine.StreamPlan) StreamPlan { return StreamPlan(s) })}
}

func newEdgePlan(e engine.EdgePlan) EdgePlan {
	return EdgePlan{e.From, e.Stream, e.To, Grouping(e.Grouping)}
}
