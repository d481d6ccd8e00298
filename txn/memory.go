package txn

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gale/gale/internal/txnrun"
)

// NewMemoryStore returns a [KeyedStore] and [OutboxStore] that lasts as long as the process. It suits
// tests, and results that are kept in memory too.
func NewMemoryStore() Store {
	return &memoryStore{turn: make(chan struct{}, 1), lanes: map[Lane]*LaneState{}, positions: map[Lane]map[string][]byte{}}
}

type memoryStore struct {
	turn      chan struct{} // held during each call, and from Begin to the transaction's end
	lanes     map[Lane]*LaneState
	positions map[Lane]map[string][]byte // by spout: the key has no partition
	spaces    atomic.Pointer[memorySpaces]
	outboxes  memoryOutboxes
}

func (*memoryStore) Confined() string { return "it is in this process's memory" }

func spoutOf(lane Lane) Lane { return Lane{Topology: lane.Topology, Spout: lane.Spout} }

func (s *memoryStore) locked(ctx context.Context, f func() error) error {
	if err := txnrun.Acquire(ctx, s.turn); err != nil {
		return err
	}
	defer func() { <-s.turn }()
	return f()
}

func (s *memoryStore) snapshot(lane Lane) LaneState {
	state := LaneState{Claim: Claim{Lane: lane}}
	if stored := s.lanes[lane]; stored != nil {
		state.Claim, state.TxID = stored.Claim, stored.TxID
		for _, b := range stored.Open {
			state.Open = append(state.Open, OpenBatch{b.TxID, bytes.Clone(b.Metadata)})
		}
	}
	state.Positions = map[string][]byte{}
	for partition, position := range s.positions[spoutOf(lane)] {
		state.Positions[partition] = bytes.Clone(position)
	}
	return state
}

func (s *memoryStore) Claim(ctx context.Context, lane Lane) (state LaneState, err error) {
	err = s.locked(ctx, func() error {
		if s.lanes[lane] == nil {
			s.lanes[lane] = &LaneState{Claim: Claim{Lane: lane, Lineage: rand.Text()}}
		}
		s.lanes[lane].Epoch++
		state = s.snapshot(lane)
		return nil
	})
	return state, err
}

func (s *memoryStore) Load(ctx context.Context, lane Lane) (state LaneState, err error) {
	err = s.locked(ctx, func() error {
		state = s.snapshot(lane)
		return nil
	})
	return state, err
}

func (s *memoryStore) claimed(claim Claim) (*LaneState, error) {
	if state := s.lanes[claim.Lane]; state != nil && state.Claim == claim {
		return state, nil
	}
	return nil, fmt.Errorf("%w: epoch %d is not the lane's latest", ErrFenced, claim.Epoch)
}

func (s *memoryStore) Save(ctx context.Context, claim Claim, batch OpenBatch) error {
	return s.locked(ctx, func() error {
		state, err := s.claimed(claim)
		if err != nil {
			return err
		}
		state.Open = slices.DeleteFunc(state.Open, func(b OpenBatch) bool { return b.TxID >= batch.TxID })
		state.Open = append(state.Open, OpenBatch{batch.TxID, bytes.Clone(batch.Metadata)})
		return nil
	})
}

func (s *memoryStore) Begin(ctx context.Context, commit Commit) (Tx, error) {
	if err := txnrun.Acquire(ctx, s.turn); err != nil {
		return nil, err
	}
	if err := s.check(commit); err != nil {
		<-s.turn
		return nil, err
	}
	return &memoryTx{store: s, commit: commit, changed: memorySpaces{}, live: context.AfterFunc(ctx, func() { <-s.turn })}, nil
}

func (s *memoryStore) check(commit Commit) error {
	state, err := s.claimed(commit.Claim)
	if err != nil {
		return err
	}
	if state.TxID != commit.TxID-1 {
		return fmt.Errorf("%w: txid %d does not follow %d", ErrFenced, commit.TxID, state.TxID)
	}
	return checkMoves(s.positions[spoutOf(commit.Lane)], commit.Moves)
}

func checkMoves(positions map[string][]byte, moves []Move) error {
	for _, move := range moves {
		if !bytes.Equal(positions[move.Partition], move.From) {
			return fmt.Errorf("%w: partition %q has moved", ErrFenced, move.Partition)
		}
	}
	return nil
}

type memoryTx struct {
	store    *memoryStore
	commit   Commit
	changed  memorySpaces
	outboxes map[string]*outboxChanges
	live     func() bool // true once, unless the context has ended the transaction
}

// Continue makes the transaction's commit that of both batches.
func (tx *memoryTx) Continue(_ context.Context, next Commit) error {
	both := tx.commit
	if next.Claim != both.Claim || next.TxID != both.TxID+1 {
		return fmt.Errorf("%w: txid %d does not follow %d", ErrFenced, next.TxID, both.TxID)
	}
	positions := map[string][]byte{}
	maps.Copy(positions, tx.store.positions[spoutOf(both.Lane)])
	for _, move := range both.Moves {
		positions[move.Partition] = move.To
	}
	if err := checkMoves(positions, next.Moves); err != nil {
		return err
	}
	tx.commit.TxID, tx.commit.Moves = next.TxID, slices.Concat(both.Moves, next.Moves)
	return nil
}

func (tx *memoryTx) Commit(context.Context) error {
	if !tx.live() {
		return fmt.Errorf("txn: the transaction has ended: %w", context.Canceled)
	}
	s, c := tx.store, tx.commit
	defer func() { <-s.turn }()
	state, spout := s.lanes[c.Lane], spoutOf(c.Lane)
	state.TxID = c.TxID
	state.Open = slices.DeleteFunc(state.Open, func(b OpenBatch) bool { return b.TxID <= c.TxID })
	if s.positions[spout] == nil {
		s.positions[spout] = map[string][]byte{}
	}
	for _, move := range c.Moves {
		s.positions[spout][move.Partition] = bytes.Clone(move.To)
	}
	tx.commitOutboxes()
	if len(tx.changed) > 0 {
		s.changeSpaces(func(spaces memorySpaces) { maps.Copy(spaces, tx.changed) })
	}
	return nil
}

func (tx *memoryTx) Rollback(context.Context) error {
	if tx.live() {
		<-tx.store.turn
	}
	return nil
}

func (s *memoryStore) Lanes(ctx context.Context, topology string) (states []LaneState, err error) {
	err = s.locked(ctx, func() error {
		for lane := range s.lanes {
			if lane.Topology == topology {
				states = append(states, s.snapshot(lane))
			}
		}
		return nil
	})
	slices.SortFunc(states, func(a, b LaneState) int {
		return cmp.Or(cmp.Compare(a.Lane.Spout, b.Lane.Spout), cmp.Compare(a.Lane.Partition, b.Lane.Partition))
	})
	return states, err
}

func (s *memoryStore) Reset(ctx context.Context, topology string) error {
	return s.locked(ctx, func() error {
		maps.DeleteFunc(s.lanes, func(lane Lane, _ *LaneState) bool { return lane.Topology == topology })
		maps.DeleteFunc(s.positions, func(lane Lane, _ map[string][]byte) bool { return lane.Topology == topology })
		s.changeSpaces(func(spaces memorySpaces) {
			maps.DeleteFunc(spaces, func(space Space, _ *memorySpace) bool { return space.Topology == topology })
		})
		return nil
	})
}
