package txn

import "context"

// ShapeStore is a [Store] that also records what each batch spout feeds, so that a
// run can refuse a change that would count input twice or mix two meanings in one
// result. Its methods name a spout by a [Lane] with no partition.
//
// Reset leaves the shapes, since it leaves the results that they describe.
type ShapeStore interface {
	Store
	// Spouts returns every spout that has a lane or a shape, of all topologies, by
	// the bytes of topology and spout. It writes nothing.
	Spouts(ctx context.Context) ([]SpoutState, error)
	// SaveShape replaces a spout's shape.
	SaveShape(ctx context.Context, spout Lane, shape []byte) error
	// Rename gives a spout's lanes, with their lineages and txids, and its open
	// batches, positions and shape to another name, all at once and in place of what
	// that name had. The epochs rise, and claims under either name are fenced.
	Rename(ctx context.Context, from, to Lane) error
}

// SpoutState is what a [ShapeStore] has about a batch spout.
type SpoutState struct {
	Spout   Lane
	Batches int64  // the sum of its lanes' txids
	Shape   []byte // UTF-8 text; empty if none was saved
}
