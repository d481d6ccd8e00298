package txn

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
)

// NeedOneOwner, called in a batch bolt's prepare, says that all tuples with the
// same key must reach one task, as they must for writes that do not commute.
// Return its error: it explains what in the wiring, or in a run on several
// processes, breaks that. Nothing else brings a key's tuples together when an
// [Assigned] source makes a lane of each partition, so the bolt's first such batch
// ends the run.
func NeedOneOwner(task gale.Task) error {
	if sharesKeys(task) {
		return errors.New("txn: it needs one owner per key, and several of its tasks may get the same key; group its input with ByKey or Global, or give it one task")
	}
	if check, clustered := task.Context().Value(hook.OneOwnerKey{}).(func(string) error); clustered {
		return check(task.Component)
	}
	if oneLane, ok := preparing.Load(task.Context()); ok {
		oneLane.(*atomic.Bool).Store(true)
	}
	return nil
}

// preparing has, by the context of each task whose prepare is running, the flag that NeedOneOwner sets.
var preparing sync.Map

// needsOneLane runs a task's prepare, and reports whether that asked for one owner per key with nothing to give it one across lanes.
func needsOneLane(task gale.Task, prepare func()) bool {
	var oneLane atomic.Bool
	preparing.Store(task.Context(), &oneLane)
	defer preparing.Delete(task.Context())
	prepare()
	return oneLane.Load()
}

var errManyLanes = gale.Permanent(errors.New("txn: it needs one owner per key, and each partition is a lane of its own that commits apart from the others; read the source as one lane, or run the topology on a cluster with this bolt's input grouped by key"))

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
