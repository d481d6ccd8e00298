package txn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// idleTimeout ends the sessions of lanes that have moved to other processes.
const idleTimeout = time.Minute

// writer is all writing to one lane from this process.
type writer struct {
	store *Store
	lane  txn.Lane
	turn  chan struct{} // held during each call, and from Begin to the transaction's end

	client  *kgo.Client   // the session, or nil
	timeout time.Duration // of its transactions
	wide    bool          // it leaves the size of batches to [Tx.produce]
	state   txn.LaneState // as the session knows it
	inDoubt bool          // a transaction may still be open, or may have committed
	idle    *time.Timer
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
	err := w.dial(ctx, w.transactionalID(), w.store.wide.Load())
	var state txn.LaneState
	if err == nil {
		state, err = w.store.read(ctx, w.lane, true)
	}
	if err != nil {
		w.disconnect()
		return err
	}
	w.state, w.inDoubt = state, false
	return nil
}

// dial starts a session, with the longest transaction timeout up to the store's that the brokers take.
func (w *writer) dial(ctx context.Context, id string, wide bool) error {
	for {
		w.disconnect()
		w.timeout, w.wide = w.store.transactionTimeout(), wide
		options := []kgo.Opt{
			kgo.TransactionalID(id), kgo.TransactionTimeout(w.timeout), kgo.ConcurrentTransactionsBackoff(5 * time.Millisecond),
			kgo.RecordPartitioner(partitioner{kgo.UniformBytesPartitioner(64<<10, true, true, nil)}),
			kgo.MaxBufferedRecords(1 << 20), kgo.MaxBufferedBytes(conn.MaxLimit),
			// The client must not join records into a batch that the topic refuses.
			kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(w.store.limit(topic)) }),
		}
		if wide {
			options = append(options, conn.Unlimited()...)
		}
		client, err := w.store.connection.Client(options...)
		if err != nil {
			return gale.Permanent(err)
		}
		w.client = client
		err = w.within(ctx, func() error {
			_, _, err := client.ProducerID(ctx)
			return err
		})
		if !errors.Is(err, kerr.InvalidTransactionTimeout) {
			return err
		}
		if !w.store.shorten(w.timeout) {
			return gale.Permanent(fmt.Errorf("the brokers refuse a transaction timeout even of %v: %w; raise their transaction.max.timeout.ms", w.timeout, err))
		}
	}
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
		if err := sent.await(ctx, client); err != nil {
			return err
		}
		return client.EndTransaction(ctx, kgo.TryCommit)
	})
	if err != nil {
		w.disconnect()
		w.inDoubt = true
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
			if o.err = fmt.Errorf("writing to topic %q: %w", r.Topic, err); conn.IsRefusal(err) {
				o.err = txn.Isolate(fmt.Errorf("%w; check the topic's max.message.bytes, and that a compacted topic gets keys", o.err))
			}
		})
	}
	o.pending.Done()
}

// await returns once the broker has answered for every record.
func (o *outcome) await(ctx context.Context, client *kgo.Client) error {
	if err := client.Flush(ctx); err != nil {
		return err
	}
	o.pending.Wait()
	return o.err
}
