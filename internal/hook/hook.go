// Package hook is how gale's own packages reach parts of the engine that are
// not promised to users. Package gale fills in the function variables; they
// take and return any because this package cannot name its types.
package hook

import "context"

var (
	// Of returns the hooks of a *gale.Topology.
	Of func(topology any) *Topology
	// Edit changes them under the topology's lock.
	Edit func(topology any, edit func(*Topology))
	// NewOption returns a gale.Option that carries a value for SettingsOf, and a wiring mistake unless that is nil.
	NewOption func(value any, mistake error) any
	// SettingsOf returns a gale.Task's gale.RetryPolicy, with its defaults filled
	// in, and the values of its options from NewOption, the topology's first.
	SettingsOf func(task any) (policy any, values []any)
	// Abort ends the run of a gale.Task with an error, without a drain.
	Abort func(task any, cause error)
	// ComponentOf names the bolt that has a gale.AnyEmitter.
	ComponentOf func(emitter any) string
	// StopWaiting lets the task of a gale.AnyEmitter overfill queues instead of waiting, until resume.
	StopWaiting func(emitter any) (resume func())
)

// Topology is set up before the run and only read during it.
type Topology struct {
	// Inject, by bolt name, is called with each value in place of a call to
	// Execute that would follow; an error counts as that call's.
	Inject map[string]func(value any) error
	// Observe sees every error that a component reports.
	Observe func(component string, err error)

	// Prepared sees each new instance, with its gale.Task, on that task's goroutine. An error counts as prepare's.
	Prepared func(task, instance any) error

	// Mistakes are reported with the wiring's.
	Mistakes []error
	// Kinds replaces the gale.Kind shown for a component.
	Kinds map[string]string
	// Coordinators names the spouts that emit Signal and implement Coordinator.
	Coordinators map[string]bool
	// Stores has each batch spout's txn.Store, which its coordinator takes from here when it is prepared.
	Stores map[string]any
	// Results is where package txn's committers declare what they write.
	Results any
	// Complete gets the gale.Plan, if it is sound so far. It returns the
	// coordinator that each bolt named in the map takes signals from.
	Complete func(plan any) (controls map[string]string, mistakes []error)
}

// Signal is a coordinator's tracked message to every task of some bolts. It
// overtakes queued tuples, and arrives as the zero value of the bolt's input.
//
// Every Execute call in its tree gets Context. Once that is done, the tree's
// remaining tuples are skipped.
type Signal struct {
	Context context.Context
	To      map[string]bool
}

// Coordinator is a spout that paces itself. Next is called whatever the pending
// limit, the queues or a pause say, and after Stop until it returns io.EOF.
type Coordinator interface {
	Stop()
	// Describe adds to the *gale.ComponentStats. Any goroutine may call it.
	Describe(stats any)
}
