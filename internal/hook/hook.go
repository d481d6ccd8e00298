// Package hook is how gale's own packages reach parts of the engine that are
// not promised to users. Package gale fills in the function variables; they
// take and return any because this package cannot name its types.
package hook

import "context"

var (
	// Of returns the hooks of a *gale.Topology.
	Of func(topology any) *Topology
	// NewOption returns a gale.Option that carries a value and sets nothing.
	NewOption func(value any) any
	// OptionValue returns what an option from NewOption carries, or nil.
	OptionValue func(option any) any
)

// Topology is set up before the run and only read during it.
type Topology struct {
	// Inject, by bolt name, is called with each value in place of a call to
	// Execute that would follow; an error counts as that call's.
	Inject map[string]func(value any) error
	// Observe sees every error that a component reports.
	Observe func(component string, err error)

	// Kinds replaces the gale.Kind shown for a component.
	Kinds map[string]string
	// Coordinators names the spouts that emit Signal and implement Coordinator.
	Coordinators map[string]bool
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
