package txn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// maxBehind is how many of the state's records a store that commits leaves unread.
const maxBehind = 2000

func (w *writer) begin(ctx context.Context, commit txn.Commit) (*Tx, error) {
	// A session would not notice that the topic is trimmed, nor on every broker that it is replaced.
	l := w.store.log
	err := l.with(ctx, func() error {
		if time.Since(l.verified) <= verifyInterval {
			return nil
		}
		// Keeping up spares the next claim, in a hand-over, the reading of all that the lanes have written since the last.
		end, err := l.verify(ctx, conn.End)
		if err == nil && end-l.next > maxBehind {
			err = l.catchUp(ctx, end)
		}
		return err
	})
	if err == nil {
		err = w.resume(ctx, commit.Claim)
	}
	if err != nil {
		return nil, err
	}
	if w.state.TxID != commit.TxID-1 {
		return nil, fmt.Errorf("%w: txid %d does not follow %d", txn.ErrFenced, commit.TxID, w.state.TxID)
	}
	tx := &Tx{writer: w, client: w.client, next: cloneState(w.state), began: time.Now()}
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
	writer    *writer
	client    *kgo.Client
	next      txn.LaneState
	records   []*kgo.Record // the state, written last so that it holds up other lanes' claims briefly
	outboxes  []*outboxView // as it has left them
	began     time.Time
	sent      outcome
	unflushed int // bytes, in a wide session
	note      func(*kgo.Record, error)
	live      func() bool // true once, unless the context has ended the transaction
}

var errNewSession = errors.New("kafka: the batch is written again in a session for large records")

// produce takes records of one topic.
func (tx *Tx) produce(ctx context.Context, records []*kgo.Record, progress func()) error {
	if len(records) == 0 {
		return nil
	}
	const framing = 32 // of each record in a batch
	w := tx.writer
	room := w.store.limit(records[0].Topic).RecordBytes()
	if slices.ContainsFunc(records, func(r *kgo.Record) bool { return conn.Size(r) > room+framing }) {
		w.store.wide.Store(true)
	}
	if w.store.wide.Load() && !w.wide {
		return gale.Outage(errNewSession) // the rollback ends the session
	}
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
		if w.wide {
			// What is buffered together may go in one batch, so a large record goes alone.
			size := conn.Size(r) + framing
			if tx.unflushed += size; tx.unflushed > room {
				_ = tx.client.Flush(ctx) // it fails only when ctx ends
				tx.unflushed = size
				progress()
			}
		}
		tx.client.Produce(ctx, r, tx.note)
	}
	return ctx.Err()
}

// Produce adds records of one topic to the transaction of the batch that ctx is
// finishing. It waits while the buffer is full, and calls progress now and then. A
// failure to write shows at the commit, with [txn.Isolate] if a record is at fault.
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
	tx.writer.inDoubt = true
	tx.writer.release()
}

// Commit implements [txn.Tx].
func (tx *Tx) Commit(ctx context.Context) error {
	if !tx.live() {
		return fmt.Errorf("kafka: the transaction has ended: %w", context.Canceled)
	}
	w := tx.writer
	defer w.release()
	took := time.Since(tx.began) // without the wait for a broker that is down
	err := w.store.outlived(w.commit(ctx, &tx.sent, tx.records), took, w.timeout)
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
