package txn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/txn"
)

// Send commits records of one topic in a lane that no topology runs. It fails with [txn.Isolate] if a record is at fault.
func (s *Store) Send(ctx context.Context, commit txn.Commit, records []*kgo.Record) error {
	open, err := s.Begin(ctx, commit)
	if err != nil {
		return err
	}
	tx := open.(*Tx)
	if err := tx.produce(ctx, records, func() {}); err != nil {
		_ = tx.Rollback(ctx) // the next session ends the transaction if this cannot
		return s.explain(err)
	}
	return tx.Commit(ctx)
}

// Release ends a lane's session, which would otherwise last for a while.
func (s *Store) Release(lane txn.Lane) {
	w := s.writer(lane)
	w.turn <- struct{}{}
	w.disconnect()
	w.release()
}
