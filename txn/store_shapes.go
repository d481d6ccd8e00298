package txn

import (
	"context"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/txnrun"
)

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

func storeOf(t *gale.Topology, spout string) Store {
	return engine.Slot[Store](spout).Get((*engine.Topology)(t))
}

func resultsOf(t *gale.Topology) *txnrun.Results {
	return txnrun.ResultsOf(t, func(spout string) txnrun.Shapes {
		if store, ok := storeOf(t, spout).(ShapeStore); ok {
			return shapes{store}
		}
		return nil
	})
}

// shapes gives a running topology its part of a ShapeStore.
type shapes struct{ ShapeStore }

func (s shapes) Spouts(ctx context.Context) (all []txnrun.SpoutState, _ error) {
	states, err := s.ShapeStore.Spouts(ctx)
	for _, state := range states {
		all = append(all, txnrun.SpoutState{Spout: txnrun.Lane(state.Spout), Batches: state.Batches, Shape: state.Shape})
	}
	return all, err
}

func (s shapes) SaveShape(ctx context.Context, spout txnrun.Lane, shape []byte) error {
	return s.ShapeStore.SaveShape(ctx, Lane(spout), shape)
}

func (s shapes) Rename(ctx context.Context, from, to txnrun.Lane) error {
	return s.ShapeStore.Rename(ctx, Lane(from), Lane(to))
}

func (s shapes) Fence(ctx context.Context, spout txnrun.Lane) error {
	lanes, err := lanesOf(ctx, s.ShapeStore, Lane(spout))
	for _, lane := range lanes {
		if err == nil {
			_, err = s.Claim(ctx, lane.Lane)
		}
	}
	return err
}

func lanesOf(ctx context.Context, store Store, spout Lane) ([]LaneState, error) {
	lanes, err := store.Lanes(ctx, spout.Topology)
	return slices.DeleteFunc(lanes, func(l LaneState) bool { return l.Lane.Spout != spout.Spout }), err
}
