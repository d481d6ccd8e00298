package txn

import (
	"context"

	"github.com/gale/gale/internal/txnrun"
)

// ErrFenced matches a write that a [Store] refused because the lane is no longer
// as the writer left it: another run has claimed it, or has moved its positions.
var ErrFenced = txnrun.ErrFenced

// Store remembers how far each lane has come. Its methods are safe for
// concurrent use, and what they write is durable when they return.
//
// An error that may pass, such as a lost connection or a deadlock, is marked
// with [gale.Outage] and is retried without limit. Other errors of Claim, Load
// and Save end the run. galetest has the conformance suite.
type Store interface {
	// Claim raises the lane's epoch and returns its state. A new lane gets a
	// random lineage, epoch 1 and txid 0. Claim waits for the lane's open [Tx].
	Claim(ctx context.Context, lane Lane) (LaneState, error)
	// Load returns the lane's state, with epoch 0 if it does not exist. It
	// waits for the lane's open Tx, so it settles a commit whose outcome is unknown.
	Load(ctx context.Context, lane Lane) (LaneState, error)
	// Save stores an open batch's metadata, in place of any under that txid and later ones.
	Save(ctx context.Context, claim Claim, batch OpenBatch) error
	// Begin opens the transaction that commits a batch. It has checked the claim,
	// that the lane's txid is one less, and each move's From. On Commit, the
	// lane's txid and the positions change and the batch's metadata goes.
	Begin(ctx context.Context, commit Commit) (Tx, error)

	// Lanes returns the states of a topology's lanes, by the bytes of spout and partition. It writes nothing.
	Lanes(ctx context.Context, topology string) ([]LaneState, error)
	// Reset forgets a topology's lanes and positions, and leaves its results.
	Reset(ctx context.Context, topology string) error
}

// Tx is a store's open transaction. One goroutine at a time uses it, and calls
// either Commit or Rollback, once. It lasts no longer than the context given to Begin.
type Tx interface {
	// Commit may have taken effect even if it returns an error.
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// Lane names one sequence of batches: txids 1, 2, 3, committed in order.
// Renaming the topology or the spout starts a new lane, from the beginning of the input.
type Lane struct {
	Topology string
	Spout    string
	// Partition is empty unless the source is [Assigned], with a lane per partition.
	Partition string
}

func (l Lane) String() string { return txnrun.Lane(l).String() }

// Claim is the right to write to a lane. A store refuses any but the latest with [ErrFenced].
type Claim struct {
	Lane Lane
	// Lineage tells this lane from one of the same name in a store that was lost or reset.
	Lineage string
	Epoch   int64
}

// LaneState is what a store has about a lane.
type LaneState struct {
	Claim
	TxID int64       // the last one committed
	Open []OpenBatch // by txid
	// Positions has the committed position in each of the source's partitions.
	// They belong to the spout, not to one lane, so lanes can be split and merged.
	Positions map[string][]byte
}

// OpenBatch is what is needed to replay a batch after a restart.
type OpenBatch struct {
	TxID     int64
	Metadata []byte // UTF-8 text, as are positions
}

// Commit describes the commit of one batch.
type Commit struct {
	Claim
	TxID  int64
	Moves []Move // by partition
	// Provisional marks the last batch of finite input, which the next run may take back.
	// The store keeps, in this transaction, how to undo what [Undoable] committers
	// write in it. Any later Begin of the lane undoes that first.
	Provisional bool
}

// Move is a change of position. An empty From means that none is stored yet.
type Move struct {
	Partition string
	From, To  []byte
}

// ConfinedStore is a [Store] that workers on several machines may be unable to share.
type ConfinedStore interface {
	// Confined says why they cannot, as in "it is a SQLite file", or returns "" if they can.
	Confined() string
}

// laneStore gives a running lane its part of a Store.
type laneStore struct {
	store Store
	claim Claim // only its Lane, until the lane is claimed
}

func (s *laneStore) Load(ctx context.Context) (txnrun.Stored, error) {
	state, err := s.store.Load(ctx, s.claim.Lane)
	return state.stored(), err
}

func (s *laneStore) Claim(ctx context.Context) (txnrun.Stored, error) {
	state, err := s.store.Claim(ctx, s.claim.Lane)
	if err == nil {
		s.claim = state.Claim
	}
	return state.stored(), err
}

func (s *laneStore) Save(ctx context.Context, batch txnrun.OpenBatch) error {
	return s.store.Save(ctx, s.claim, OpenBatch(batch))
}

func (s *laneStore) Begin(ctx context.Context, txid int64, moves []txnrun.Move, provisional bool) (txnrun.Tx, error) {
	return s.store.Begin(ctx, s.commitOf(txid, moves, provisional))
}

func (*laneStore) CanContinue(tx txnrun.Tx) bool {
	_, can := tx.(SharedTx)
	return can
}

func (s *laneStore) Continue(ctx context.Context, tx txnrun.Tx, txid int64, moves []txnrun.Move) error {
	return tx.(SharedTx).Continue(ctx, s.commitOf(txid, moves, false))
}

func (s *laneStore) commitOf(txid int64, moves []txnrun.Move, provisional bool) Commit {
	commit := Commit{Claim: s.claim, TxID: txid, Provisional: provisional}
	for _, move := range moves {
		commit.Moves = append(commit.Moves, Move(move))
	}
	return commit
}

func (s LaneState) stored() txnrun.Stored {
	stored := txnrun.Stored{Lineage: s.Lineage, Epoch: s.Epoch, TxID: s.TxID, Positions: s.Positions}
	for _, b := range s.Open {
		stored.Open = append(stored.Open, txnrun.OpenBatch(b))
	}
	return stored
}
