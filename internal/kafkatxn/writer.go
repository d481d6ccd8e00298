package kafkatxn

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafkaconn"
	"github.com/gale/gale/txn"
)

const (
	// transactionTimeout is how long a dead worker's transaction holds up readers if nobody claims its lane.
	transactionTimeout = time.Minute
	// idleTimeout ends the sessions of lanes that have moved to other processes.
	idleTimeout = time.Minute
	// MaxRecordBytes leaves room for framing within what brokers take by default.
	MaxRecordBytes = 1_000_000 - 512
)

// writer is all writing to one lane from this process.
type writer struct {
	store *Store
	lane  txn.Lane
	turn  chan struct{} // held during each call, and from Begin to the transaction's end

	client *kgo.Client   // the session, or nil
	state  txn.LaneState // as the session knows it
	doubt  bool          // a transaction may still be open, or may have committed
	idle   *time.Timer
}

func (s *Store) writer(lane txn.Lane) *writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers[lane] == nil {
		s.writers[lane] = &writer{store: s, lane: lane, turn: make(chan struct{}, 1)}
	}
	return s.writers[lane]
}

func (s *Store) withWriter(ctx context.Context, lane txn.Lane, f func(*writer) error) error {
	w := s.writer(lane)
	if err := acquire(ctx, w.turn); err != nil {
		return err
	}
	defer w.release()
	err := f(w)
	if err != nil && !errors.Is(err, txn.ErrFenced) {
		w.disconnect()
	}
	return s.explain(err)
}

func (w *writer) release() {
	if w.idle != nil {
		w.idle.Stop()
	}
	if w.client != nil {
		w.idle = time.AfterFunc(idleTimeout, func() {
			select {
			case w.turn <- struct{}{}:
				w.disconnect()
				<-w.turn
			default:
			}
		})
	}
	<-w.turn
}

func (w *writer) disconnect() {
	if w.client != nil {
		w.client.Close()
		w.client = nil
	}
}

// transactionalID starts with the topic's name, for access rules. It must never change.
func (w *writer) transactionalID() string {
	return fmt.Sprintf("%s.%.12x", w.store.topic, sha256.Sum256(key(kindLane, w.lane)))
}

// connect takes the lane's transactional id, which ends the transaction of
// whoever had it, and then reads the state that they left.
func (w *writer) connect(ctx context.Context) error {
	w.disconnect()
	client, err := w.store.connection.Client(
		kgo.TransactionalID(w.transactionalID()), kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(partitioner{kgo.UniformBytesPartitioner(64<<10, true, true, nil)}),
		kgo.MaxBufferedRecords(1<<20), kgo.MaxBufferedBytes(64<<20), kgo.ConcurrentTransactionsBackoff(5*time.Millisecond))
	if err != nil {
		return gale.Permanent(err)
	}
	w.client = client
	var state txn.LaneState
	err = w.within(ctx, func() error {
		_, _, err := client.ProducerID(ctx)
		return err
	})
	if err == nil {
		state, err = w.store.read(ctx, w.lane, true)
	}
	if err != nil {
		w.disconnect()
		return err
	}
	w.state, w.doubt = state, false
	return nil
}

// within ends the session if ctx ends during f: the client sits out some outages whatever its context says.
func (w *writer) within(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, w.client.Close)
	err := f()
	if !stop() {
		w.client = nil
		return ctx.Err()
	}
	return err
}

// resume makes sure of a session under a claim.
func (w *writer) resume(ctx context.Context, claim txn.Claim) error {
	if w.client == nil {
		// Looking first spares a successor the loss of its session.
		seen, err := w.store.read(ctx, w.lane, false)
		if err != nil {
			return err
		}
		if seen.Epoch > claim.Epoch {
			return fenced(claim)
		}
		if err := w.connect(ctx); err != nil {
			return err
		}
	}
	if w.state.Claim != claim || claim.Epoch == 0 {
		return fenced(claim)
	}
	return nil
}

func fenced(claim txn.Claim) error {
	return fmt.Errorf("%w: epoch %d is not the lane's latest", txn.ErrFenced, claim.Epoch)
}

func (w *writer) write(ctx context.Context, next txn.LaneState) error {
	err := w.transact(ctx, w.store.log.laneRecord(next, false))
	if err == nil {
		w.state = next
	}
	return err
}

func (w *writer) transact(ctx context.Context, records ...*kgo.Record) error {
	if err := w.client.BeginTransaction(); err != nil {
		return err
	}
	return w.commit(ctx, &outcome{}, records)
}

// commit adds the last records to the open transaction, and ends it.
func (w *writer) commit(ctx context.Context, sent *outcome, records []*kgo.Record) error {
	client := w.client
	err := w.within(ctx, func() error {
		for _, r := range records {
			sent.pending.Add(1)
			client.Produce(ctx, r, sent.note)
		}
		if err := client.Flush(ctx); err != nil {
			return err
		}
		if sent.pending.Wait(); sent.err != nil {
			return sent.err
		}
		return client.EndTransaction(ctx, kgo.TryCommit)
	})
	if err != nil {
		w.disconnect()
		w.doubt = true
	}
	return err
}

// outcome is the first failure among a transaction's records.
type outcome struct {
	pending sync.WaitGroup
	once    sync.Once
	err     error
}

func (o *outcome) note(r *kgo.Record, err error) {
	if err != nil {
		o.once.Do(func() {
			if o.err = fmt.Errorf("writing to topic %q: %w", r.Topic, err); kafkaconn.IsRefusal(err) || errors.Is(err, kerr.TopicAuthorizationFailed) {
				o.err = gale.Permanent(fmt.Errorf("%w; check the topic's permissions and max.message.bytes, and that a compacted topic gets keys", o.err))
			}
		})
	}
	o.pending.Done()
}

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
	for i, r := range records {
		if i%4096 == 0 {
			progress()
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
			return gale.Permanent(fmt.Errorf("kafka: the batch spout keeps its state elsewhere, so these records would not commit with the batch; give the store %q to txn.AddSpout too, or write at least once with BatchSink", s.topic))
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
