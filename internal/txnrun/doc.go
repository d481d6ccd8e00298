// Package txnrun runs the batches of package txn on the engine.
//
// A batch spout is two components (spout.go). Its coordinator (coordinator.go) has
// a lane for each sequence of batches (lane.go). A lane reads a batch (plan.go,
// gather.go, input.go), sends each attempt at it through the bolts as tracked
// signals (signal.go, schedule.go), and commits it (commit.go, share.go). On each task of a
// batch bolt, a host keeps the instance of each attempt (host.go).
//
// A lane may have several sources (member.go). If one is timed (timed.go), or a bolt has
// keyed state, a timekeeper judges the records as they are read and gives each batch
// its time (timekeeper.go, track.go, time_*.go), and some batches have no input (idle.go).
//
// Before any lane starts, committers declare their results, which are compared with what the
// store has recorded (declare.go, results.go). Accepting a change, renaming and rebuilding
// each run the topology in passes of their own (pass.go, changes.go, rebuild.go).
package txnrun
