// Package txnrun runs the batches of package txn on the engine.
//
// A batch spout is two components (spout.go). Its coordinator (coordinator.go) has
// a lane for each sequence of batches (lane.go). A lane reads a batch (plan.go,
// gather.go, input.go), sends each attempt at it through the bolts as tracked
// signals (signal.go, schedule.go), and commits it (commit.go). On each task of a
// batch bolt, a host keeps the instance of each attempt (host.go).
package txnrun
