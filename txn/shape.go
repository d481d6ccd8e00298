package txn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
)

// shape is the order in which a batch passes through the bolts below one spout.
//
// The coordinator signals one set of components at a time, and each signal is
// an ordinary tracked message. The first has the spout's tasks emit. When its
// tree is acked, every tuple of the batch so far has been executed, so the batch
// bolts with no batch bolt upstream have all theirs: the next signal has them
// finish. What they emit joins that signal's tree, and so on down. Committers,
// and all below them, get their signals in the commit phase.
type shape struct {
	processing []map[string]bool
	committing []map[string]bool
	batchBolts map[string]bool
	rejects    map[string]bool // components whose dead letters have a subscriber
}

// place is where a component stands below a batch spout.
type place struct {
	spout  string // empty outside any transaction
	depth  int    // batch bolts on the longest path to here, this one included
	commit bool
}

func register(t *gale.Topology, name string, kind gale.Kind) {
	hook.Edit(t, func(h *hook.Topology) {
		if h.Kinds == nil {
			h.Kinds, h.Coordinators, h.Stores = map[string]string{}, map[string]bool{}, map[string]any{}
		}
		h.Kinds[name], h.Coordinators[name] = string(kind), kind == gale.KindCoordinator
		h.Complete = func(plan any) (map[string]string, []error) { return controls(plan.(gale.Plan)) }
	})
}

func complain(t *gale.Topology, mistake error) {
	hook.Edit(t, func(h *hook.Topology) { h.Mistakes = append(h.Mistakes, mistake) })
}

func abort(task gale.Task, cause error) {
	hook.Abort(task, fmt.Errorf("gale: bolt %q: %w", task.Component, cause))
}

func isBatchBolt(kind gale.Kind) bool {
	return kind == gale.KindBatchBolt || kind == gale.KindCommitter
}

func placeAll(plan gale.Plan) (places map[string]place, mistakes []error) {
	places = map[string]place{}
	for _, c := range plan.Components {
		var p place
		spouts := map[string]bool{}
		for _, e := range plan.Edges {
			if e.To == c.Name && e.Grouping != gale.GroupingControl {
				from := places[e.From]
				spouts[from.spout] = true
				p = place{max(p.spout, from.spout), max(p.depth, from.depth), p.commit || from.commit}
			}
		}
		problem := ""
		switch {
		case c.Kind == gale.KindBatchSpout:
			p.spout = c.Name
		case len(spouts) > 1 && spouts[""]:
			problem = fmt.Sprintf("it takes both batches of %q and tuples from outside any batch; give each its own bolt", p.spout)
		case len(spouts) > 1:
			problem = fmt.Sprintf("it takes the batches of several spouts, %q, which commit apart; give each its own bolt, or read all the input in one source", slices.Sorted(maps.Keys(spouts)))
		case isBatchBolt(c.Kind) && spouts[""] && p.depth == 0: // only the first of a chain
			problem = "it is a batch bolt with no batch spout upstream; add the spout with txn.AddSpout"
		case c.Kind == gale.KindBolt && p.spout != "":
			problem = fmt.Sprintf("it acks by hand, downstream of the batch spout %q; make it a BasicBolt or a BatchBolt", p.spout)
		}
		if problem != "" {
			mistakes = append(mistakes, fmt.Errorf("gale: bolt %q: %s", c.Name, problem))
		}
		if isBatchBolt(c.Kind) {
			p.depth++
			p.commit = p.commit || c.Kind == gale.KindCommitter
		}
		places[c.Name] = p
	}
	return places, mistakes
}

// controls returns the coordinator of each component that takes signals.
func controls(plan gale.Plan) (map[string]string, []error) {
	places, mistakes := placeAll(plan)
	coordinators := map[string]string{}
	for _, c := range plan.Components {
		if c.Kind == gale.KindBatchSpout || isBatchBolt(c.Kind) {
			coordinators[c.Name] = coordinatorOf(places[c.Name].spout)
		}
	}
	return coordinators, mistakes
}

func shapeOf(plan gale.Plan, spout string) *shape {
	places, _ := placeAll(plan)
	s := &shape{processing: []map[string]bool{{spout: true}}, batchBolts: map[string]bool{}, rejects: map[string]bool{}}
	for depth := 1; depth < len(plan.Components); depth++ {
		processing, committing := map[string]bool{}, map[string]bool{}
		for _, c := range plan.Components {
			p := places[c.Name]
			if p.spout != spout || p.depth != depth || !isBatchBolt(c.Kind) {
				continue
			}
			if s.batchBolts[c.Name] = true; p.commit {
				committing[c.Name] = true
			} else {
				processing[c.Name] = true
			}
		}
		if len(processing) > 0 {
			s.processing = append(s.processing, processing)
		}
		if len(committing) > 0 {
			s.committing = append(s.committing, committing)
		}
	}
	for _, e := range plan.Edges {
		s.rejects[e.From] = s.rejects[e.From] || e.Stream == string(DeadLetters)
	}
	return s
}
