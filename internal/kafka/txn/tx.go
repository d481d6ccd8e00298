package txn

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func (w *writer) begin(ctx context.Context, commit txn.Commit) (*Tx, error) {
	if err := w.resume(ctx, commit.Claim); err != nil {
		return nil, err
	}
	if w.state.TxID != commit.TxID-1 {
		return nil, fmt.Errorf("%w: txid %d does not follow %d", txn.ErrFenced, commit.TxID, w.state.TxID)
	}
	tx := &Tx{writer: w, client: w.client, next: cloneState(w.state)}
	tx.next.TxID, tx.note = commit.TxID, tx.sent.note
	tx.next.Open = slices.DeleteFunc(tx.next.Open, func(b txn.OpenBatch) bool { return b.TxID <= commit.TxID })
	for _, move := range commit.Moves {
		if !bytes.Equal(w.state.Positions[move.Partition], move.From) {
			return nil, fmt.Errorf("%w: partition %q has moved", txn.ErrFenced, move.Partition)
		}
		tx.next.Positions[move.Partition] = bytes.Clone(move.To)
		tx.records = append(tx.records, w.store.log.positionRecord(commit.Lane, move))
	}
	tx.records = append(tx.records, w.store.log.laneRecord(tx.next, false))
	if err := w.client.BeginTransaction(); err != nil {
		w.disconnect()
		return nil, err
	}
	tx.live = context.AfterFunc(ctx, tx.abandon)
	return tx, nil
}

// Tx is a batch's Kafka transaction.
type Tx struct {
	writer  *writer
	client  *kgo.Client
	next    txn.LaneState
	records []*kgo.Record // the state, written last so that it holds up other lanes' claims briefly
	sent    outcome
	note    func(*kgo.Record, error)
	live    func() bool // true once, unless the context has ended the transaction
}

func (tx *Tx) produce(ctx context.Context, records []*kgo.Record, progress func()) error {
	tx.sent.pending.Add(len(records))
	var now time.Time // or the client would read the clock for each record
	for i, r := range records {
		if i%4096 == 0 {
			progress()
			now = time.Now()
		}
		if r.Timestamp.IsZero() {
			r.Timestamp = now
		}
		tx.client.Produce(ctx, r, tx.note)
	}
	return ctx.Err()
}

// Produce adds records to the transaction of the batch that ctx is finishing. It
// waits while the buffer is full, and calls progress now and then. A failure to
// write shows at the commit.
func (s *Store) Produce(ctx context.Context, records []*kgo.Record, progress func()) error {
	return txn.InTransaction(ctx, func(open txn.Tx) error {
		tx, ok := open.(*Tx)
		if !ok || tx.writer.store != s {
			return gale.Permanent(fmt.Errorf("kafka: the batch spout keeps its state elsewhere, so these records would not commit with the batch; give the store %q to txn.AddSpout too, or use AtLeastOnceCommitter", s.topic))
		}
		return tx.produce(ctx, records, progress)
	})
}

func (tx *Tx) abandon() {
	tx.writer.disconnect()
	tx.writer.doubt = true
	tx.writer.release()
}

// Commit implements [txn.Tx].
func (tx *Tx) Commit(ctx context.Context) error {
	if !tx.live() {
		return fmt.Errorf("kafka: the transaction has ended: %w", context.Canceled)
	}
	w := tx.writer
	defer w.release()
	err := w.commit(ctx, &tx.sent, tx.records)
	if err == nil {
		w.state = tx.next
	}
	return w.store.explain(err)
}

// Rollback implements [txn.Tx].
func (tx *Tx) Rollback(ctx context.Context) error {
	if !tx.live() {
		return nil
	}
	w := tx.writer
	err := w.within(ctx, func() error {
		if err := tx.client.AbortBufferedRecords(ctx); err != nil {
			return err
		}
		return tx.client.EndTransaction(ctx, kgo.TryAbort)
	})
	// The client mends a session that failed by taking the id again, unchecked. So none is kept.
	tx.abandon()
	return w.store.explain(err)
}
