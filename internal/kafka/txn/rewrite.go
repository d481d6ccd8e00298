package txn

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/txn"
)

// Rename implements [txn.ShapeStore].
func (s *Store) Rename(ctx context.Context, from, to txn.Lane) error {
	if from == to {
		return nil
	}
	if err := s.log.mark(ctx, to.Topology); err != nil {
		return s.explain(err)
	}
	affected := func(lane txn.Lane) bool { return spoutOf(lane) == from || spoutOf(lane) == to }
	return s.rewrite(ctx, from.Topology, affected, func(v *view) []*kgo.Record {
		records := append(s.log.blanks(v, affected, kindLane, kindPosition, kindShape), s.log.movingOutboxes(v, from, to)...)
		for _, kind := range []string{kindLane, kindPosition, kindShape} {
			for lane, e := range v.of(kind) {
				if spoutOf(lane) != from {
					continue
				}
				if lane.Topology, lane.Spout = to.Topology, to.Spout; kind == kindLane {
					e.Epoch = max(e.Epoch, v.lanes[lane].Epoch) + 1
				}
				records = append(records, s.log.record(kind, lane, e))
			}
		}
		return records
	})
}

// Reset implements [txn.Store]. It also works on state that is lost, since it would forget that anyway.
func (s *Store) Reset(ctx context.Context, topology string) error {
	s.log.close()
	err := acquire(ctx, s.log.turn)
	if err != nil {
		return err
	}
	if err = s.log.open(ctx, true); err == nil {
		s.log.admitted[topology] = true
	}
	if <-s.log.turn; err == nil {
		err = s.log.mark(ctx, topology)
	}
	if err != nil {
		return s.explain(err)
	}
	affected := func(lane txn.Lane) bool { return lane.Topology == topology }
	return s.rewrite(ctx, topology, affected, func(v *view) []*kgo.Record { return s.log.blanks(v, affected, kindLane, kindPosition) })
}

// rewrite fences the lanes that are affected, and then writes records all at once.
func (s *Store) rewrite(ctx context.Context, topology string, affected func(txn.Lane) bool, change func(*view) []*kgo.Record) error {
	var lanes []txn.Lane
	if err := s.log.read(ctx, topology, true, func(v *view) { lanes = slices.Collect(maps.Keys(v.lanes)) }); err != nil {
		return s.explain(err)
	}
	lanes = append(slices.DeleteFunc(lanes, func(lane txn.Lane) bool { return !affected(lane) }), txn.Lane{Topology: topology})
	for i, lane := range lanes {
		err := s.withWriter(ctx, lane, func(w *writer) error {
			defer w.disconnect()
			if err := w.connect(ctx); err != nil || i < len(lanes)-1 {
				return err
			}
			var records []*kgo.Record
			if err := s.log.read(ctx, topology, true, func(v *view) { records = change(v) }); err != nil || len(records) == 0 {
				return err
			}
			return w.transact(ctx, records...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *log) blanks(v *view, affected func(txn.Lane) bool, kinds ...string) (records []*kgo.Record) {
	for _, kind := range kinds {
		for lane := range v.of(kind) {
			if affected(lane) {
				records = append(records, l.record(kind, lane, entry{}))
			}
		}
	}
	return records
}
