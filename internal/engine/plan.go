package engine

import (
	"reflect"
	"slices"
)

// The kinds of component, as gale.Kind has them.
const (
	KindSpout       = "spout"
	KindBolt        = "bolt"
	KindBasicBolt   = "basic bolt"
	KindCoordinator = "coordinator"
	KindBatchSpout  = "batch spout"
	KindBatchBolt   = "batch bolt"
	KindCommitter   = "committer"
)

// The groupings, as gale.Grouping has them.
const (
	GroupingShuffle    = "shuffle"
	GroupingByKey      = "key"
	GroupingPartialKey = "partial-key"
	GroupingGlobal     = "global"
	GroupingAll        = "all"
	GroupingDirect     = "direct"
	GroupingCustom     = "custom"
	GroupingControl    = "control"
)

// Plan describes a topology's wiring.
type Plan struct {
	Name       string
	Components []ComponentPlan
	Edges      []EdgePlan
}

// ComponentPlan describes one spout or bolt.
type ComponentPlan struct {
	Name, Kind string
	Tasks      []int
	Streams    []StreamPlan
}

// StreamPlan describes one output stream.
type StreamPlan struct {
	Name string
	Type reflect.Type
}

// EdgePlan describes one subscription.
type EdgePlan struct{ From, Stream, To, Grouping string }

// Plan checks the wiring and describes it.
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
		p.Components = append(p.Components, ComponentPlan{n.Name, n.kind, slices.Clone(n.taskIDs), slices.Clone(n.streams)})
		for _, e := range n.inputs {
			p.Edges = append(p.Edges, e.plan())
		}
	}
	return p
}

func (e *edge) plan() EdgePlan {
	return EdgePlan{e.source.Name, e.from.stream, e.target.Name, e.grouping}
}
