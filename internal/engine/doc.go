// Package engine runs topologies. Package gale is its public face: each type
// there is defined as, or converts to, the type of the same name here, where it
// is not documented again.
//
// The module's other packages use what gale does not promise by converting a
// *gale.Topology to a *Topology, and by asking [TaskOf] for the task behind a
// gale.Task or an output.
//
// docs/architecture.md follows a tuple through the files.
package engine
