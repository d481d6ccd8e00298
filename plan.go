package gale

import (
	"reflect"
	"slices"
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
	g, err := t.resolve()
	if err != nil {
		return Plan{}, err
	}
	return g.plan(), nil
}

func (g *graph) plan() Plan {
	p := Plan{Name: g.topology.name}
	for _, n := range g.nodes {
		p.Components = append(p.Components, ComponentPlan{n.name, n.shownKind, slices.Clone(n.taskIDs), slices.Clone(n.streams)})
		for _, e := range n.inputs {
			p.Edges = append(p.Edges, e.plan())
		}
	}
	return p
}

func (e *edge) plan() EdgePlan {
	return EdgePlan{e.source.name, e.from.stream, e.target.name, e.grouping}
}
