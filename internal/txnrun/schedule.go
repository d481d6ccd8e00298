package txnrun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gale/gale"
)

// schedule is the order in which a batch passes through the bolts below one spout.
//
// The coordinator signals one set of components at a time, and each signal is
// an ordinary tracked message. The first has the spout's tasks emit. When its
// tree is acked, every tuple of the batch so far has been executed, so the batch
// bolts with no batch bolt upstream have all theirs: the next signal has them
// finish. What they emit joins that signal's tree, and so on down. Committers,
// and all below them, get their signals in the commit phase.
type schedule struct {
	processing []map[string]bool
	committing []map[string]bool
	batchBolts map[string]bool
	rejects    map[string]bool // components whose dead letters have a subscriber
}

// Level is where a component stands below a batch spout.
type Level struct {
	Spout  string // whose lane it is in; empty outside any transaction
	depth  int    // batch bolts on the longest path to here, this one included
	Commit bool
}

func isBatchBolt(kind gale.Kind) bool {
	return kind == gale.KindBatchBolt || kind == gale.KindCommitter
}

// Levels finds the level of each component, and the mistakes in how batches are wired.
func Levels(plan gale.Plan) (levels map[string]Level, mistakes []error) {
	levels = map[string]Level{}
	for _, c := range plan.Components {
		var p Level
		spouts := map[string]bool{}
		for _, e := range plan.Edges {
			if e.To == c.Name && e.Grouping != gale.GroupingControl {
				from := levels[e.From]
				spouts[from.Spout] = true
				p = Level{max(p.Spout, from.Spout), max(p.depth, from.depth), p.Commit || from.Commit}
			} else if e.To == c.Name && c.Kind == gale.KindBatchSpout {
				p.Spout = strings.TrimSuffix(e.From, coordinatorOf(""))
			}
		}
		problem := ""
		switch {
		case c.Kind == gale.KindBatchSpout:
			p.Spout = cmp.Or(p.Spout, c.Name)
		case len(spouts) > 1 && spouts[""]:
			problem = fmt.Sprintf("it takes both batches of %q and tuples from outside any batch; give each its own bolt", p.Spout)
		case len(spouts) > 1:
			problem = fmt.Sprintf("it takes the batches of several spouts, %q, which commit apart; give each its own bolt, or put them in one lane with txn.InLaneOf", slices.Sorted(maps.Keys(spouts)))
		case isBatchBolt(c.Kind) && spouts[""] && p.depth == 0: // only the first of a chain
			problem = "it is a batch bolt with no batch spout upstream; add the spout with txn.AddSpout"
		case c.Kind == gale.KindBolt && p.Spout != "":
			problem = fmt.Sprintf("it acks by hand, downstream of the batch spout %q; make it a BasicBolt or a BatchBolt", p.Spout)
		}
		if problem != "" {
			mistakes = append(mistakes, fmt.Errorf("gale: bolt %q: %s", c.Name, problem))
		}
		if isBatchBolt(c.Kind) {
			p.depth++
			p.Commit = p.Commit || c.Kind == gale.KindCommitter
		}
		levels[c.Name] = p
	}
	return levels, mistakes
}

// controls returns the coordinator of each component that takes signals.
func controls(plan gale.Plan) (map[string]string, []error) {
	levels, mistakes := Levels(plan)
	coordinators := map[string]string{}
	for _, c := range plan.Components {
		if c.Kind == gale.KindBatchSpout || isBatchBolt(c.Kind) {
			coordinators[c.Name] = coordinatorOf(levels[c.Name].Spout)
		}
	}
	return coordinators, mistakes
}

func scheduleOf(plan gale.Plan, spout string) *schedule {
	levels, _ := Levels(plan)
	s := &schedule{processing: []map[string]bool{{}}, batchBolts: map[string]bool{}, rejects: map[string]bool{}}
	for _, c := range plan.Components {
		if c.Kind == gale.KindBatchSpout && levels[c.Name].Spout == spout {
			s.processing[0][c.Name] = true
		}
	}
	for depth := 1; depth < len(plan.Components); depth++ {
		processing, committing := map[string]bool{}, map[string]bool{}
		for _, c := range plan.Components {
			p := levels[c.Name]
			if p.Spout != spout || p.depth != depth || !isBatchBolt(c.Kind) {
				continue
			}
			if s.batchBolts[c.Name] = true; p.Commit {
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

// SharesKeys reports whether several of a bolt's tasks may get the same key.
func SharesKeys(task gale.Task) bool {
	groupings := map[gale.Grouping]bool{}
	for _, e := range task.Plan().Edges {
		if e.To == task.Component && e.Grouping != gale.GroupingControl {
			groupings[e.Grouping] = true
		}
	}
	oneOwner := len(groupings) == 1 && (groupings[gale.GroupingByKey] || groupings[gale.GroupingGlobal])
	return task.Count > 1 && !oneOwner
}
