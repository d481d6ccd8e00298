package txnrun

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/retry"
)

// The commit phase of a batch, in order:
//
//  1. Begin checks the epoch and locks the lane. It comes before any committer
//     runs, so a run that has been fenced writes nothing, here or elsewhere.
//  2. The committers, and the batch bolts below them, finish level by level.
//     They may borrow the transaction.
//  3. The next batch may now join the transaction, and go through step 2: see share.go.
//  4. What the bolts have left for the end is written.
//  5. Commit makes all those writes and the lane's new txid durable together.
//  6. If Commit returns an error it may have taken effect all the same. Nothing
//     else happens in the lane until Load has said whether it did.
//
// A failure before step 5 rolls back, and the batch is replayed from its processing phase.

// transaction is the store's, while the lane has the commit turn. It belongs to the
// goroutine that runs a step of the commit phase, and between those to the lane's loop.
type transaction struct {
	Tx
	end    context.CancelFunc
	began  time.Time
	passed bool // the turn
	// lastWrites has what each task has given to BeforeCommit.
	lastWrites map[*engine.Task]func(context.Context) error
}

// write takes an attempt through steps 1 and 2. After an error no transaction is open.
func (l *lane) write(a *attempt) (err error) {
	c := l.coordinator
	if l.tx == nil {
		err = l.openTransaction(a)
	} else if err = l.join(a); err != nil {
		l.rollBack()
	}
	if err != nil {
		return err
	}
	start := time.Now()
	err = l.lending(a, func() error {
		err := c.signalEach(a, c.schedule.committing, true)
		if err != nil {
			a.cancel(c.spout.Failure(a.Info, err))
		}
		return err
	})
	a.committing += time.Since(start)
	return err
}

func (l *lane) openTransaction(a *attempt) (err error) {
	c := l.coordinator
	if err := Acquire(a.ctx, c.commitTurn); err != nil {
		return context.Cause(a.ctx)
	}
	c.commits.Add(1)
	// Not the attempt's context: the transaction must outlast a committer that is still using it.
	txCtx, endTx := context.WithCancel(l.ctx)
	l.tx = &transaction{end: endTx, began: time.Now(), lastWrites: map[*engine.Task]func(context.Context) error{}}
	defer func() {
		if a.committing = time.Since(l.tx.began); err != nil {
			l.release()
		}
	}()
	if c.rules.Opaque && !a.content.contained {
		if err := l.save(a.ctx, a.TxID, a.content, nil, inCommit); err != nil {
			return fmt.Errorf("noting that the commit begins: %w", err)
		}
	}
	err = l.persist(a.ctx, nil, inCommit, func(ctx context.Context) (err error) {
		l.tx.Tx, err = l.begin(ctx, txCtx, a)
		return err
	})
	if err != nil {
		return fmt.Errorf("opening the transaction: %w", err)
	}
	return nil
}

// begin opens a transaction that lasts as long as txCtx, but gives up when ctx ends first.
func (l *lane) begin(ctx, txCtx context.Context, a *attempt) (Tx, error) {
	life, end := context.WithCancel(txCtx)
	stillInTime := context.AfterFunc(ctx, end)
	tx, err := l.store.Begin(life, a.TxID, a.content.moves(), a.Time.Provisional)
	if !stillInTime() && err == nil {
		_ = tx.Rollback(life)
		err = ctx.Err()
	}
	if err != nil {
		end()
		return nil, err
	}
	return tx, nil
}

// release ends the transaction, and gives up the commit turn.
func (l *lane) release() {
	l.tx.end()
	l.passTurn()
	l.tx = nil
}

func (l *lane) passTurn() {
	if !l.tx.passed {
		l.tx.passed = true
		l.coordinator.commits.Add(1)
		<-l.coordinator.commitTurn
	}
}

func (l *lane) rollBack() {
	defer l.release()
	defer l.coordinator.watchStore(l, inCommit)()
	// If this fails the connection is gone, and the transaction with it.
	_ = InTime(l.ctx, l.coordinator.task.MessageTimeout, l.tx.Rollback)
}

// lending lets an attempt's bolts borrow the transaction while f runs, and rolls back if that fails.
func (l *lane) lending(a *attempt, f func() error) error {
	a.txTurn <- struct{}{}
	a.tx = l.tx
	<-a.txTurn
	err := f()
	if Acquire(l.ctx, a.txTurn) != nil { // some task still has it
		l.release()
		return context.Cause(l.ctx)
	}
	a.tx = nil
	if <-a.txTurn; err != nil {
		l.rollBack()
	}
	return err
}

// commit takes the transaction, whose last batch is a's, through steps 4 to 6.
func (l *lane) commit(a *attempt) error {
	c := l.coordinator
	if len(l.tx.lastWrites) > 0 {
		err := l.lending(a, func() error {
			return l.allowing(&l.writeTime, func(ctx context.Context) error { return l.tx.writeLast(ctx, a) })
		})
		if err != nil {
			return err
		}
	}
	defer l.release()
	if l.assigned && c.keepsTime {
		// A watermark waits for the commits of all lanes, so those overlap. No bolt has a part in this one any more.
		l.passTurn()
	}
	answered := c.watchStore(l, inCommit)
	err := l.allowing(&l.commitTime, l.tx.Commit)
	if answered(); err != nil {
		l.tx.end()
		err = l.settle(a, fmt.Errorf("committing: %w", err))
	}
	if err == nil {
		c.lastCommit.Store(int64(time.Since(l.tx.began)))
	}
	return err
}

// allowing is InTime with a limit that grows. A store may do all its writing in one call, and the replay of a batch is no smaller.
func (l *lane) allowing(allowance *retry.Allowance, call func(context.Context) error) error {
	start, limit := time.Now(), allowance.Limit()
	err := InTime(l.ctx, limit, call)
	if took := time.Since(start); err == nil || took >= limit {
		allowance.Observe(took)
	}
	return err
}

// writeLast runs the tasks' last writes side by side, so that one prepares its rows while another has the transaction.
func (t *transaction) writeLast(ctx context.Context, a *attempt) error {
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, leaseKey{}, lease{attempt: a}))
	defer cancel(nil)
	var writers sync.WaitGroup
	for task, write := range t.lastWrites {
		writers.Go(func() {
			err := errors.New("it called runtime.Goexit")
			defer func() {
				if err != nil {
					cancel(&gale.BoltError{Bolt: task.Component, Task: task.Index, Err: err})
				}
			}()
			defer catch(&err)
			err = write(ctx)
		})
	}
	writers.Wait()
	return context.Cause(ctx)
}

// settle returns nil if the store shows that the commit took effect, and otherwise why it did not.
func (l *lane) settle(a *attempt, cause error) error {
	var state Stored
	err := l.persist(l.ctx, nil, inCommit, func(ctx context.Context) (err error) {
		state, err = l.store.Load(ctx)
		return err
	})
	switch {
	case err != nil:
		return gale.Permanent(fmt.Errorf("%w; reading whether it took effect: %w", cause, err))
	case state.Lineage != l.lineage || state.Epoch != l.epoch:
		return fmt.Errorf("%w: the lane is now at epoch %d", ErrFenced, state.Epoch)
	case state.TxID == a.TxID:
		return nil
	}
	return cause
}

func (l *lane) tellSource(moves []Move) {
	for _, move := range moves {
		if m := l.coordinator.memberOf(move.Partition); m != nil {
			move.Partition = m.local(move.Partition)
			m.committed(l.ctx, move, func(err error) { l.coordinator.task.ReportError(m.named(err)) })
		}
	}
}
