package multilang

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/multilang/internal/wire"
)

// placement reads a handshake in gale's terms.
type placement struct{ wire.Handshake }

func (p placement) topologyName() string {
	name, _ := p.Conf[wire.ConfName].(string)
	return cmp.Or(name, "storm")
}

func (p placement) componentName() string {
	return cmp.Or(p.Context.Component, p.Context.Components[p.Context.Task], "component")
}

// standIn names the component of the inner topology that stands for Storm.
func (p placement) standIn() string { return p.componentName() + "/storm" }

// number is 0 for a key that is not set.
func (p placement) number(key string) float64 {
	text, _ := p.Conf[key].(json.Number)
	number, _ := text.Float64()
	return max(number, 0)
}

func (p placement) period(key string) time.Duration {
	return time.Duration(p.number(key) * float64(time.Second))
}

func (p placement) messageTimeout() time.Duration {
	if p.Conf[wire.ConfTimeoutsOn] == false {
		return 0
	}
	return cmp.Or(p.period(wire.ConfMessageTimeout), defaultTimeout)
}

// hasStream trusts the component if the host lists no streams.
func (p placement) hasStream(name string) bool {
	return p.Context.Streams == nil || slices.Contains(p.Context.Streams, name)
}

func (p placement) tasksOf(component string) (ids []int) {
	for id, name := range p.Context.Components {
		if name == component {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (p placement) describe(task gale.Task) gale.Task {
	task.ID, task.MessageTimeout = cmp.Or(p.Context.Task, task.ID), p.messageTimeout()
	siblings := p.tasksOf(p.componentName())
	if index := slices.Index(siblings, p.Context.Task); index >= 0 {
		task.Index, task.Count = index, len(siblings)
	}
	return task
}

// plan has all that Storm tells a task: every component's tasks, and its own edges.
func (p placement) plan() engine.Plan {
	plan, self := engine.Plan{Name: p.topologyName()}, p.componentName()
	for _, name := range slices.Compact(slices.Sorted(maps.Values(p.Context.Components))) {
		plan.Components = append(plan.Components, engine.ComponentPlan{Name: name, Tasks: p.tasksOf(name)})
	}
	for source, streams := range p.Context.Sources {
		for stream, grouping := range streams {
			plan.Edges = append(plan.Edges, engine.EdgePlan{From: source, Stream: stream, To: self, Grouping: groupingOf(grouping)})
		}
	}
	for stream, targets := range p.Context.Targets {
		for target, grouping := range targets {
			plan.Edges = append(plan.Edges, engine.EdgePlan{From: self, Stream: stream, To: target, Grouping: groupingOf(grouping)})
		}
	}
	slices.SortFunc(plan.Edges, func(a, b engine.EdgePlan) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.To, b.To))
	})
	return plan
}

func groupingOf(g wire.Grouping) string {
	switch g.Type {
	case "SHUFFLE", "LOCAL_OR_SHUFFLE", "NONE":
		return engine.GroupingShuffle
	case "FIELDS":
		if g.Fields != nil && len(g.Fields) == 0 {
			return engine.GroupingGlobal
		}
		return engine.GroupingByKey
	case "ALL":
		return engine.GroupingAll
	case "DIRECT":
		return engine.GroupingDirect
	}
	return engine.GroupingCustom
}
