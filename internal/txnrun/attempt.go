package txnrun

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/engine"
)

// Info is what txn.Attempt says of an attempt.
type Info struct {
	Lane             Lane
	Lineage          string
	TxID, ID         int64
	Opaque, Singly   bool
	Time             event.Batch
	AfterProvisional bool
}

// Batch names the attempt's batch in errors.
func (i Info) Batch() string {
	if i.Lane.Partition != "" {
		return fmt.Sprintf("txid %d of partition %q", i.TxID, i.Lane.Partition)
	}
	return fmt.Sprintf("txid %d", i.TxID)
}

// Role describes the bolt that was given an attempt, so that txn.Value can refuse what is unsafe.
type Role struct {
	Early      bool // it does not finish in the commit phase
	Tasks      int
	SharedKeys bool // several of its tasks may get the same key
}

// AttemptOf is txn.AttemptOf.
func AttemptOf(ctx context.Context) (Info, Role, bool) {
	s := signalOf(ctx)
	if s == nil || s.attempt == nil {
		return Info{}, Role{}, false
	}
	if l, ok := ctx.Value(leaseKey{}).(lease); ok {
		return s.attempt.Info, l.role, true
	}
	return s.attempt.Info, Role{Early: true}, true
}

// attempt is the running state of one try at one batch.
type attempt struct {
	Info
	try     int64
	content *content
	lane    *lane
	ctx     context.Context // ends when it leaves the pipeline or is given up
	cancel  context.CancelCauseFunc

	started                time.Time
	processing, committing time.Duration
	leaks                  atomic.Bool // some batch bolt is not contained

	txTurn chan struct{} // held while the transaction is in use
	tx     *transaction

	mu       sync.Mutex
	rejected int64
	recent   []gale.DeadLetterStats
}

var errFinished = errors.New("txn: the batch is finished")

// lease is in the context of a FinishBatch that runs in the commit phase, and without out, of a last write.
type lease struct {
	attempt *attempt
	role    Role
	out     gale.AnyEmitter
}

type leaseKey struct{}

// InTransaction is txn.InTransaction.
func InTransaction(ctx context.Context, f func(Tx) error) error {
	return borrow(ctx, func(l lease) error {
		a := l.attempt
		if !a.Singly { // which takes as long as it needs
			defer a.lane.coordinator.watchStore(a.lane, inCommit)()
		}
		if l.out != nil {
			defer engine.TaskOf(l.out).StopWaiting()()
		}
		return f(a.tx.Tx)
	})
}

// BeforeCommit is txn.BeforeCommit.
func BeforeCommit(ctx context.Context, f func(context.Context) error) error {
	return borrow(ctx, func(l lease) error {
		if l.out == nil || f == nil {
			return gale.Permanent(errors.New("txn: BeforeCommit takes the context of a FinishBatch, and a function that is not nil"))
		}
		l.attempt.tx.lastWrites[engine.TaskOf(l.out)] = f
		return nil
	})
}

// borrow calls f while no other task has the transaction.
func borrow(ctx context.Context, f func(lease) error) error {
	l, ok := ctx.Value(leaseKey{}).(lease)
	if !ok {
		return gale.Permanent(errors.New("txn: the transaction is open only to FinishBatch in the commit phase; add the bolt with txn.AddCommitter, and pass the context that FinishBatch got"))
	}
	a := l.attempt
	if err := Acquire(ctx, a.txTurn); err != nil {
		return err
	}
	defer func() { <-a.txTurn }()
	if a.tx == nil {
		return fmt.Errorf("txn: the transaction has ended: %w", context.Canceled)
	}
	return f(l)
}

// DeadLetters is txn.DeadLetters.
const DeadLetters gale.Side[gale.DeadLetter] = "dead-letters"

const recentDeadLetters = 10

// Reject is txn.Reject.
func Reject(ctx context.Context, out gale.AnyEmitter, letter gale.DeadLetter) error {
	s := signalOf(ctx)
	if s == nil || s.attempt == nil {
		return gale.Permanent(errors.Join(letter.Cause, errors.New("txn: Reject needs the context of a call within a batch")))
	}
	a := s.attempt
	letter.Component = engine.TaskOf(out).Component
	if letter.Cause == nil {
		letter.Cause = errors.New("rejected with no cause given")
	}
	if !a.lane.coordinator.schedule.rejects[letter.Component] {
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
	a.recent = lastDeadLetters(append(a.recent, gale.DeadLetterStats{Time: time.Now(), Origin: letter.Origin, Cause: letter.Cause.Error(), Component: letter.Component}))
	return nil
}

func lastDeadLetters(all []gale.DeadLetterStats) []gale.DeadLetterStats {
	return all[max(len(all)-recentDeadLetters, 0):]
}
