package txn

import (
	"context"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
)

// Attempt is one try at one batch. To tell attempts apart, compare Lane, TxID and ID.
type Attempt struct {
	Lane Lane
	// Lineage changes when the lane starts over, because its store was lost or reset.
	Lineage string
	// TxID counts the lane's batches from 1. It is the same for each replay.
	TxID int64
	// ID rises with each replay of the txid, across restarts too. It is the
	// lane's epoch times a million, plus the number of the try under that epoch.
	ID int64
	// Opaque is set if another attempt at this txid may have had other records.
	Opaque bool
	// Singly is set once an attempt at this txid has failed with [Isolate]. A bolt
	// that combines records then passes each on by itself, and a committer gives
	// each tuple that it cannot write to [Reject], and commits the rest.
	Singly bool
	// Time has the batch's clock and watermarks. It is zero in a lane with no [Timed] source and no keyed state.
	Time event.Batch
	// AfterProvisional says that the txid before was a provisional batch, which only an [Undoable] committer has seen.
	AfterProvisional bool

	role txnrun.Role
}

func newAttempt(i txnrun.Info, role txnrun.Role) Attempt {
	return Attempt{Lane(i.Lane), i.Lineage, i.TxID, i.ID, i.Opaque, i.Singly, i.Time, i.AfterProvisional, role}
}

// AttemptOf returns the attempt that a bolt's call belongs to, given that call's context.
func AttemptOf(ctx context.Context) (Attempt, bool) {
	info, role, ok := txnrun.AttemptOf(ctx)
	return newAttempt(info, role), ok
}

// InTransaction lends f the store's transaction, in which the batch will be
// recorded as done: what f writes in it takes effect exactly once. It works in a
// FinishBatch of the commit phase, with that call's context. The SQL connectors
// wrap it with a typed function.
//
// One task at a time has the transaction, and its emits do not wait meanwhile.
// It commits after the batch's last FinishBatch, so what a committer emits is
// provisional until then. Calls must not be nested.
func InTransaction(ctx context.Context, f func(Tx) error) error {
	return txnrun.InTransaction(ctx, func(tx txnrun.Tx) error { return f(tx) })
}

// DeadLetters is the stream for single bad records, which commit with their
// batch. Subscribe a committer to DeadLetters.Of(s) for each stream s whose
// spout or bolt may reject some.
const DeadLetters gale.Side[gale.DeadLetter] = txnrun.DeadLetters

// Reject puts a bad record on the component's [DeadLetters] stream, and fills
// in the letter's Component. If nothing subscribes to that, it returns a
// permanent error: return it, so that the record is not lost. It works in any
// call within a batch, a committer's FinishBatch too.
func Reject(ctx context.Context, out gale.AnyEmitter, letter gale.DeadLetter) error {
	return txnrun.Reject(ctx, out, letter)
}

// ErrIsolate matches an error marked by [Isolate].
var ErrIsolate = txnrun.ErrIsolate

// Isolate marks the error of an Execute, a FinishBatch or a [Tx.Commit] that
// failed because of some value, and cannot say which record had it. That counts
// as no failure: the batch is replayed at once with [Attempt].Singly set, so that
// the record can be found and given to [Reject]. In an attempt that is already
// Singly it ends the run. Isolate(nil) is nil.
func Isolate(err error) error {
	if err == nil {
		return nil
	}
	return isolated{err}
}

type isolated struct{ error }

func (e isolated) Unwrap() error      { return e.error }
func (isolated) Is(target error) bool { return target == ErrIsolate }

// BatchError is the failure of an attempt. Run returns the one that ended a lane.
type BatchError struct {
	Attempt Attempt
	// Err is a [*gale.BoltError], a [*gale.TimeoutError] or the store's error.
	Err error
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("%s: %v", txnrun.Info{Lane: txnrun.Lane(e.Attempt.Lane), TxID: e.Attempt.TxID}.Batch(), e.Err)
}

// Unwrap returns the cause.
func (e *BatchError) Unwrap() error { return e.Err }
