// Package txn is a [txn.Store] whose transactions are Kafka's.
//
// The state is in a compacted topic with one partition, and is only ever written
// inside a transaction, beside the results. Each lane has a transactional id, so
// the broker does the fencing. A session on that id is used only if, after it had
// taken the id, the topic showed its claim as the latest. Any error ends the
// session; the next call starts another, which settles the doubtful transaction.
//
// Group offsets are no place for the state: brokers let them expire.
package txn

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// Store is safe for concurrent use.
type Store struct {
	connection conn.Settings
	topic      string
	log        *log
	limits     sync.Map // of conn.Limit, by topic
	// working is set by the first claim. From then on a refused login or permission is an outage.
	working atomic.Bool
	// wide is set once a record has been larger than its topic's limit before compression.
	wide atomic.Bool

	mu               sync.Mutex
	timeout, refused time.Duration // of transactions: the one in use, and the least that the brokers have refused
	writers          map[txn.Lane]*writer
	inherited        map[txn.Lane]map[string][]byte // by spout
}

// New returns a store that has not connected yet.
func New(connection conn.Settings, topic string) *Store {
	return &Store{
		connection: connection, topic: topic, log: newLog(connection, topic), timeout: firstTimeout,
		writers: map[txn.Lane]*writer{}, inherited: map[txn.Lane]map[string][]byte{},
	}
}

// Inherit gives a spout's positions for the partitions that have none in the topic.
func (s *Store) Inherit(topology, spout string, positions map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inherited[txn.Lane{Topology: topology, Spout: spout}] = positions
}

// Open prepares a task for writing to a topic, which must exist, and returns its limit. It
// creates the store's own topic if need be, and does not wait for an outage.
func (s *Store) Open(task gale.Task, topic string) (limit conn.Limit, err error) {
	s.mu.Lock()
	if s.refused == 0 {
		s.timeout = max(s.timeout, task.MessageTimeout)
	}
	s.mu.Unlock()
	s.SetLogger(task.Logger)
	err = s.log.with(task.Context(), func() (err error) {
		limit, err = conn.LimitOf(task.Context(), s.log.client, topic)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("store %q: %w", s.topic, err)
	}
	s.limits.Store(topic, limit)
	return limit, nil
}

// SetLogger says where warnings go.
func (s *Store) SetLogger(logger *slog.Logger) {
	s.log.turn <- struct{}{}
	s.log.logger = cmp.Or(logger, s.log.logger)
	<-s.log.turn
}

func (s *Store) limit(topic string) conn.Limit {
	if limit, ok := s.limits.Load(topic); ok {
		return limit.(conn.Limit)
	}
	return conn.DefaultLimit
}

// Close disconnects. A later call connects again.
func (s *Store) Close() {
	s.mu.Lock()
	writers := slices.Collect(maps.Values(s.writers))
	s.mu.Unlock()
	for _, w := range writers {
		w.turn <- struct{}{}
		w.disconnect()
		<-w.turn
	}
	s.log.close()
}

// explain marks an error as an outage, unless it will last.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("kafka: store %q at %v: %w", s.topic, s.connection, err)
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(conn.ErrLost), is(conn.ErrUnfit):
		return gale.Permanent(err)
	case is(txn.ErrFenced), is(txn.ErrIsolate), is(gale.ErrPermanent), is(context.Canceled), is(errTooSlow):
		return err
	case conn.IsMisconfigured(err) && !s.working.Load():
		return err
	}
	return gale.Outage(err)
}

// read returns a lane's state. Unless settled is set, it may miss what was committed behind an open transaction.
func (s *Store) read(ctx context.Context, lane txn.Lane, settled bool) (state txn.LaneState, err error) {
	err = s.log.read(ctx, lane.Topology, settled, func(v *view) { state = s.stateIn(v, lane) })
	return state, err
}

func (s *Store) stateIn(v *view, lane txn.Lane) txn.LaneState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return v.state(lane, s.inherited[spoutOf(lane)])
}

// Claim implements [txn.Store]. It aborts the lane's open transaction instead of waiting for it.
func (s *Store) Claim(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	err = s.withWriter(ctx, lane, func(w *writer) error {
		if err := s.log.mark(ctx, lane.Topology); err != nil {
			return err
		}
		if err := w.connect(ctx); err != nil {
			return err
		}
		next := w.state
		next.Lineage, next.Epoch = cmp.Or(next.Lineage, rand.Text()), next.Epoch+1
		if err := w.write(ctx, next); err != nil {
			return err
		}
		// Of two rivals that both write and then read, at least one sees the other.
		var rivals []txn.Lane
		err := s.log.read(ctx, lane.Topology, true, func(v *view) { rivals, w.state = v.rivals(lane), s.stateIn(v, lane) })
		for _, rival := range rivals {
			if err == nil {
				err = s.fenceRival(ctx, rival, lane)
			}
		}
		// They could move the positions until they were deposed.
		if err == nil && len(rivals) > 0 {
			w.state, err = s.read(ctx, lane, true)
		}
		if state = cloneState(w.state); err == nil && state.Claim != next.Claim {
			err = errors.New("another run claimed the lane at the same moment")
		}
		if err == nil {
			s.working.Store(true)
			err = s.log.mark(ctx, lane.Topology)
		}
		return err
	})
	return state, err
}

// fenceRival fences a lane that moves the same positions as another under a different
// transactional id: the one lane of a single process, or a cluster's many.
func (s *Store) fenceRival(ctx context.Context, rival, by txn.Lane) error {
	w := &writer{store: s, lane: rival}
	if by.Partition != "" { // this process's lanes would only fence each other's attempts
		w = s.writer(rival)
		if err := acquire(ctx, w.turn); err != nil {
			return err
		}
		defer func() { <-w.turn }()
	}
	var rivals []txn.Lane
	if err := s.log.read(ctx, by.Topology, false, func(v *view) { rivals = v.rivals(by) }); err != nil || !slices.Contains(rivals, rival) {
		return err
	}
	defer w.disconnect()
	if err := w.connect(ctx); err != nil {
		return err
	}
	w.state.Epoch++
	return w.transact(ctx, s.log.laneRecord(w.state, true))
}

// Load implements [txn.Store]. It settles this store's own doubtful commit, and waits for no other process's.
func (s *Store) Load(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	err = s.withWriter(ctx, lane, func(w *writer) error {
		if w.inDoubt {
			if err := w.resume(ctx, w.state.Claim); err != nil && !errors.Is(err, txn.ErrFenced) {
				return err
			}
			w.inDoubt = false
		}
		// A session's own commits are known even while they lie behind an open transaction.
		if state, err = s.read(ctx, lane, false); err == nil && w.client != nil && state.Epoch <= w.state.Epoch && state.Epoch > 0 {
			state = cloneState(w.state)
		}
		return err
	})
	return state, err
}

// Save implements [txn.Store].
func (s *Store) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	return s.withWriter(ctx, claim.Lane, func(w *writer) error {
		if err := w.resume(ctx, claim); err != nil {
			return err
		}
		next := w.state
		next.Open = slices.DeleteFunc(slices.Clone(next.Open), func(b txn.OpenBatch) bool { return b.TxID >= batch.TxID })
		next.Open = append(next.Open, txn.OpenBatch{TxID: batch.TxID, Metadata: bytes.Clone(batch.Metadata)})
		return w.write(ctx, next)
	})
}

// Begin implements [txn.Store]. A claim that is no longer the latest may only be refused at the commit.
func (s *Store) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	w := s.writer(commit.Lane)
	if err := acquire(ctx, w.turn); err != nil {
		return nil, err
	}
	tx, err := w.begin(ctx, commit)
	if err != nil {
		w.release()
		return nil, s.explain(err)
	}
	return tx, nil
}

// Lanes implements [txn.Store]. It may miss what was committed behind a transaction that is still open.
func (s *Store) Lanes(ctx context.Context, topology string) (states []txn.LaneState, err error) {
	err = s.log.read(ctx, topology, false, func(v *view) {
		for lane := range v.lanes {
			if lane.Topology == topology {
				states = append(states, v.state(lane, nil))
			}
		}
	})
	slices.SortFunc(states, func(a, b txn.LaneState) int {
		return cmp.Or(cmp.Compare(a.Lane.Spout, b.Lane.Spout), cmp.Compare(a.Lane.Partition, b.Lane.Partition))
	})
	return states, s.explain(err)
}

func acquire(ctx context.Context, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
