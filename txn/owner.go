package txn

import (
	"errors"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
)

// NeedOneOwner, called in a batch bolt's prepare, says that all tuples with the
// same key must reach one task, as they must for writes that do not commute.
// Return its error: it explains what in the wiring, or in a run on several
// processes, breaks that.
func NeedOneOwner(task gale.Task) error {
	if sharesKeys(task) {
		return errors.New("txn: it needs one owner per key, and several of its tasks may get the same key; group its input with ByKey or Global, or give it one task")
	}
	if check, clustered := task.Context().Value(hook.OneOwnerKey{}).(func(string) error); clustered {
		return check(task.Component)
	}
	return nil
}

// sharesKeys reports whether several of a bolt's tasks may get the same key.
func sharesKeys(task gale.Task) bool {
	groupings := map[gale.Grouping]bool{}
	for _, e := range task.Plan().Edges {
		if e.To == task.Component && e.Grouping != gale.GroupingControl {
			groupings[e.Grouping] = true
		}
	}
	oneOwner := len(groupings) == 1 && (groupings[gale.GroupingByKey] || groupings[gale.GroupingGlobal])
	return task.Count > 1 && !oneOwner
}
