package txn

import (
	"cmp"
	"context"
	"slices"

	"github.com/gale/gale/txn"
)

// Spouts implements [txn.ShapeStore]. It may miss what was committed behind a transaction that is still open.
func (s *Store) Spouts(ctx context.Context) (states []txn.SpoutState, err error) {
	err = s.log.read(ctx, "", false, func(v *view) {
		batches := map[txn.Lane]int64{}
		for spout := range v.shapes {
			batches[spout] = 0
		}
		for lane, e := range v.lanes {
			batches[spoutOf(lane)] += e.TxID
		}
		for spout, n := range batches {
			state := txn.SpoutState{Spout: spout, Batches: n}
			if e, ok := v.shapes[spout]; ok {
				state.Shape = []byte(e.Shape)
			}
			states = append(states, state)
		}
	})
	slices.SortFunc(states, func(a, b txn.SpoutState) int {
		return cmp.Or(cmp.Compare(a.Spout.Topology, b.Spout.Topology), cmp.Compare(a.Spout.Spout, b.Spout.Spout))
	})
	return states, s.explain(err)
}

// SaveShape implements [txn.ShapeStore]. One record needs no transaction, and so fences nobody.
func (s *Store) SaveShape(ctx context.Context, spout txn.Lane, shape []byte) error {
	err := s.log.mark(ctx, spout.Topology)
	if err == nil {
		err = s.log.with(ctx, func() error {
			return s.log.client.ProduceSync(ctx, s.log.record(kindShape, spoutOf(spout), entry{Shape: string(shape)})).FirstErr()
		})
	}
	return s.explain(err)
}
