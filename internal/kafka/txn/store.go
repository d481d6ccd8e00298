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
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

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

	mu        sync.Mutex
	writers   map[txn.Lane]*writer
	inherited map[txn.Lane]map[string][]byte // by spout
}

// New returns a store that has not connected yet.
func New(connection conn.Settings, topic string) *Store {
	return &Store{
		connection: connection, topic: topic, log: newLog(connection, topic),
		writers: map[txn.Lane]*writer{}, inherited: map[txn.Lane]map[string][]byte{},
	}
}

// Inside returns the Store that a kafka.Store wraps, or nil for anything else. Package kafka fills it in.
var Inside func(store txn.Store) *Store

// Inherit gives a spout's positions for the partitions that have none in the topic.
func (s *Store) Inherit(topology, spout string, positions map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inherited[txn.Lane{Topology: topology, Spout: spout}] = positions
}

// Open prepares for writing to a topic, which must exist, and returns its limit. It
// creates the store's own topic if need be, and does not wait for an outage.
func (s *Store) Open(ctx context.Context, topic string) (conn.Limit, error) {
	if err := acquire(ctx, s.log.turn); err != nil {
		return 0, err
	}
	defer func() { <-s.log.turn }()
	if err := s.log.open(ctx); err != nil {
		return 0, err
	}
	limit, err := conn.LimitOf(ctx, s.log.client, topic)
	if err == nil {
		s.limits.Store(topic, limit)
	}
	return limit, err
}

// batchBytes keeps the client from joining records into a batch that the topic refuses.
func (s *Store) batchBytes(topic string) int32 {
	if limit, ok := s.limits.Load(topic); ok {
		return int32(limit.(conn.Limit))
	}
	return int32(conn.DefaultLimit)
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
	if errors.Is(err, txn.ErrFenced) || errors.Is(err, gale.ErrPermanent) || errors.Is(err, context.Canceled) || conn.IsMisconfigured(err) {
		return err
	}
	return gale.Outage(err)
}

// read returns a lane's state. Unless settled is set, it may miss what was committed behind an open transaction.
func (s *Store) read(ctx context.Context, lane txn.Lane, settled bool) (state txn.LaneState, err error) {
	err = s.log.read(ctx, settled, func(v *view) { state = s.stateIn(v, lane) })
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
		err := s.log.read(ctx, true, func(v *view) { rivals, w.state = v.rivals(lane), s.stateIn(v, lane) })
		for _, rival := range rivals {
			if err == nil {
				err = s.depose(ctx, rival, lane)
			}
		}
		// They could move the positions until they were deposed.
		if err == nil && len(rivals) > 0 {
			w.state, err = s.read(ctx, lane, true)
		}
		if state = cloneState(w.state); err == nil && state.Claim != next.Claim {
			err = errors.New("another run claimed the lane at the same moment")
		}
		return err
	})
	return state, err
}

// depose fences a lane that moves the same positions as another under a different
// transactional id: the one lane of a single process, or a cluster's many.
func (s *Store) depose(ctx context.Context, rival, by txn.Lane) error {
	w := &writer{store: s, lane: rival}
	if by.Partition != "" { // this process's lanes would only fence each other's attempts
		w = s.writer(rival)
		if err := acquire(ctx, w.turn); err != nil {
			return err
		}
		defer func() { <-w.turn }()
	}
	var rivals []txn.Lane
	if err := s.log.read(ctx, false, func(v *view) { rivals = v.rivals(by) }); err != nil || !slices.Contains(rivals, rival) {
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
		if w.doubt {
			if err := w.resume(ctx, w.state.Claim); err != nil && !errors.Is(err, txn.ErrFenced) {
				return err
			}
			w.doubt = false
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
	err = s.log.read(ctx, false, func(v *view) {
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

// Reset implements [txn.Store].
func (s *Store) Reset(ctx context.Context, topology string) error {
	var lanes []txn.Lane
	if err := s.log.read(ctx, true, func(v *view) { lanes = slices.Collect(maps.Keys(v.lanes)) }); err != nil {
		return s.explain(err)
	}
	lanes = slices.DeleteFunc(lanes, func(lane txn.Lane) bool { return lane.Topology != topology })
	for i, lane := range lanes {
		err := s.withWriter(ctx, lane, func(w *writer) error {
			defer w.disconnect()
			if err := w.connect(ctx); err != nil || i < len(lanes)-1 {
				return err // every lane is fenced, and then the last one erases all at once
			}
			var blanks []*kgo.Record
			if err := s.log.read(ctx, true, func(v *view) { blanks = s.log.blanks(v, topology) }); err != nil {
				return err
			}
			return w.transact(ctx, blanks...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func acquire(ctx context.Context, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
