package sqldb

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// byArrival reports whether only their arrival tells which of a key's tuples is the last.
func (t *table) byArrival() bool { return t.replaces && t.latest < 0 && !t.placed }

// checkOrder refuses wiring with which Replace could keep any tuple but a key's last.
func (t *table) checkOrder(task gale.Task) error {
	if !t.replaces || t.latest >= 0 {
		return nil
	}
	if t.inBatches && t.placed {
		task.Count = 1 // its tasks' rows are merged before they are written
	}
	err := txn.NeedOneOwner(task)
	if err == nil && t.byArrival() {
		err = reordering(task.Plan(), task.Component)
	}
	if err != nil {
		return t.named(fmt.Errorf("a column has Replace: %w", err))
	}
	return nil
}

// reordering says where one tuple can overtake another on its way from a spout to a component.
func reordering(plan gale.Plan, component string) error {
	const remedy = "so tuples can arrive out of the source's order; add sqldb.Place to the columns, or give Latest to the column that decides"
	for inputs := inputsOf(plan, component); len(inputs) > 0; {
		if len(inputs) > 1 {
			return fmt.Errorf("%q has several inputs, %s", inputs[0].To, remedy)
		}
		source, _ := plan.Component(inputs[0].From)
		inputs = inputsOf(plan, source.Name)
		if len(source.Tasks) > 1 && len(inputs) == 1 && inputs[0].Grouping != gale.GroupingGlobal {
			return fmt.Errorf("%q has %d tasks, %s", source.Name, len(source.Tasks), remedy)
		}
	}
	return nil
}

// belowBatchBolt reports whether a component's tuples may each stand for several records.
func belowBatchBolt(plan gale.Plan, component string) bool {
	above := map[string]bool{component: true}
	for _, c := range slices.Backward(plan.Components) {
		if !above[c.Name] {
			continue
		}
		if c.Name != component && c.Kind == gale.KindBatchBolt {
			return true
		}
		for _, e := range inputsOf(plan, c.Name) {
			above[e.From] = true
		}
	}
	return false
}

func inputsOf(plan gale.Plan, component string) []gale.EdgePlan {
	return slices.DeleteFunc(slices.Clone(plan.Edges), func(e gale.EdgePlan) bool { return e.To != component || e.Grouping == gale.GroupingControl })
}

var errTwoOwners = errors.New("two tasks got the same key, so Replace cannot tell which value came last; group the input by the table's key")

// checkOwners refuses a key that several of a component's tasks got, if Replace goes by arrival.
func checkOwners(stages []stage) error {
	t := stages[0].table
	if len(stages) == 1 || !t.byArrival() {
		return nil
	}
	owners := map[string]*table{}
	for _, s := range stages {
		for _, r := range s.rows {
			if owner := owners[r.key]; owner != nil && owner != s.table {
				return gale.Permanent(t.failed(fmt.Errorf("key %s: %w", t.showKey(r.Values), errTwoOwners)))
			}
			owners[r.key] = s.table
		}
	}
	return nil
}
