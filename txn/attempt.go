package txn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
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

	role role
}

// role describes the bolt that was given an Attempt, so that [Value] can refuse what is unsafe.
type role struct {
	early      bool // it does not finish in the commit phase
	tasks      int
	sharedKeys bool // several of its tasks may get the same key
}

// AttemptOf returns the attempt that a bolt's call belongs to, given that call's context.
func AttemptOf(ctx context.Context) (Attempt, bool) {
	w := waveOf(ctx)
	if w == nil || w.attempt == nil {
		return Attempt{}, false
	}
	a := w.attempt.Attempt
	a.role = role{early: true}
	if l, ok := ctx.Value(leaseKey{}).(lease); ok {
		a.role = l.role
	}
	return a, true
}

// attempt is the running state of an Attempt.
type attempt struct {
	Attempt
	try     int64
	content *content
	lane    *lane
	ctx     context.Context // ends when it is committed or given up
	cancel  context.CancelCauseFunc

	started    time.Time
	processing time.Duration

	txTurn chan struct{} // held while the transaction is in use
	tx     Tx

	mu       sync.Mutex
	rejected int64
	recent   []gale.DeadLetterStats
}

var errCommitted = errors.New("txn: the batch is committed")

// lease is in the context of a FinishBatch that runs in the commit phase.
type lease struct {
	attempt *attempt
	role    role
	out     gale.AnyEmitter
}

type leaseKey struct{}

// InTransaction lends f the store's transaction, in which the batch will be
// recorded as done: what f writes in it takes effect exactly once. It works in a
// FinishBatch of the commit phase, with that call's context. The SQL connectors
// wrap it with a typed function.
//
// One task at a time has the transaction, and its emits do not wait meanwhile.
// It commits after the batch's last FinishBatch, so what a committer emits is
// provisional until then. Calls must not be nested.
func InTransaction(ctx context.Context, f func(Tx) error) error {
	l, ok := ctx.Value(leaseKey{}).(lease)
	if !ok {
		return gale.Permanent(errors.New("txn: the transaction is open only to FinishBatch in the commit phase; add the bolt with txn.AddCommitter, and pass the context that FinishBatch got"))
	}
	a := l.attempt
	if err := acquire(ctx, a.txTurn); err != nil {
		return err
	}
	defer func() { <-a.txTurn }()
	if a.tx == nil {
		return fmt.Errorf("txn: the transaction has ended: %w", context.Canceled)
	}
	if !a.Singly { // which takes as long as it needs
		defer a.lane.coordinator.watchStore(a.lane, inCommit)()
	}
	defer hook.StopWaiting(l.out)()
	return f(a.tx)
}

// DeadLetters is the stream for single bad records, which commit with their
// batch. Subscribe a committer to DeadLetters.Of(s) for each stream s whose
// spout or bolt may reject some.
const DeadLetters gale.Side[gale.DeadLetter] = "dead-letters"

const recentDeadLetters = 10

// Reject puts a bad record on the component's [DeadLetters] stream, and fills
// in the letter's Component. If nothing subscribes to that, it returns a
// permanent error: return it, so that the record is not lost. It works in any
// call within a batch, a committer's FinishBatch too.
func Reject(ctx context.Context, out gale.AnyEmitter, letter gale.DeadLetter) error {
	w := waveOf(ctx)
	if w == nil || w.attempt == nil {
		return gale.Permanent(errors.Join(letter.Cause, errors.New("txn: Reject needs the context of a call within a batch")))
	}
	a := w.attempt
	letter.Component = hook.ComponentOf(out)
	if letter.Cause == nil {
		letter.Cause = errors.New("rejected with no cause given")
	}
	if !a.lane.coordinator.shape.rejects[letter.Component] {
		place := ""
		if letter.Origin != "" {
			place = letter.Origin + ": "
		}
		return gale.Permanent(fmt.Errorf("%s%w; fix the record, or subscribe a committer to txn.DeadLetters of %q to put such records aside", place, letter.Cause, letter.Component))
	}
	letters := DeadLetters.Emitter(out)
	letters.Emit(letter)
	letters.Extend() // finding bad records one by one is slow, but it is progress
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rejected++
	a.recent = lastDeadLetters(append(a.recent, gale.DeadLetterStats{Time: time.Now(), Origin: letter.Origin, Cause: letter.Cause.Error()}))
	return nil
}

func lastDeadLetters(all []gale.DeadLetterStats) []gale.DeadLetterStats {
	return all[max(len(all)-recentDeadLetters, 0):]
}

// BatchError is the failure of an attempt. Run returns the one that ended a lane.
type BatchError struct {
	Attempt Attempt
	// Err is a [*gale.BoltError], a [*gale.TimeoutError] or the store's error.
	Err error
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("%s: %v", e.batch(), e.Err)
}

func (e *BatchError) batch() string {
	if partition := e.Attempt.Lane.Partition; partition != "" {
		return fmt.Sprintf("txid %d of partition %q", e.Attempt.TxID, partition)
	}
	return fmt.Sprintf("txid %d", e.Attempt.TxID)
}

// Unwrap returns the cause.
func (e *BatchError) Unwrap() error { return e.Err }
