package txnrun

import (
	"context"
	"errors"
	"fmt"
)

// Errors that package txn exports.
var (
	ErrFenced  = errors.New("another run has taken over")
	ErrIsolate = errors.New("some record of the batch is at fault")
	ErrChanged = errors.New("the input of a batch that is not committed has changed")
)

// Lane is txn.Lane.
type Lane struct{ Topology, Spout, Partition string }

func (l Lane) String() string {
	if l.Partition == "" {
		return fmt.Sprintf("%s/%s", l.Topology, l.Spout)
	}
	return fmt.Sprintf("%s/%s/%s", l.Topology, l.Spout, l.Partition)
}

// LaneStore is a txn.Store as one lane sees it. Save and Begin use the last claim.
type LaneStore interface {
	Load(ctx context.Context) (Stored, error)
	Claim(ctx context.Context) (Stored, error)
	Save(ctx context.Context, batch OpenBatch) error
	Begin(ctx context.Context, txid int64, moves []Move, provisional bool) (Tx, error)
	// CanContinue reports whether a Tx is a txn.SharedTx.
	CanContinue(tx Tx) bool
	Continue(ctx context.Context, tx Tx, txid int64, moves []Move) error
}

// Stored is what a store has about a lane.
type Stored struct {
	Lineage     string
	Epoch, TxID int64
	Open        []OpenBatch
	Positions   map[string][]byte
}

// Tx is txn.Tx.
type Tx interface {
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// OpenBatch is txn.OpenBatch.
type OpenBatch struct {
	TxID     int64
	Metadata []byte
}

// Move is txn.Move.
type Move struct {
	Partition string
	From, To  []byte
}
