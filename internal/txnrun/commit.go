package txnrun

import (
	"context"
	"fmt"
	"time"

	"github.com/gale/gale"
)

// The commit phase of a batch, in order:
//
//  1. Begin checks the epoch and locks the lane. It comes before any committer
//     runs, so a run that has been fenced writes nothing, here or elsewhere.
//  2. The committers, and the batch bolts below them, finish level by level.
//     They may borrow the transaction.
//  3. Commit makes their writes and the lane's new txid durable together.
//  4. If Commit returns an error it may have taken effect all the same. Nothing
//     else happens in the lane until Load has said whether it did.
//
// A failure before step 3 rolls back, and the batch is replayed from its processing phase.
func (l *lane) commit(a *attempt) (took time.Duration, err error) {
	c := l.coordinator
	if err := Acquire(a.ctx, c.commitTurn); err != nil {
		return 0, context.Cause(a.ctx)
	}
	start := time.Now()
	err = func() error {
		defer func() { <-c.commitTurn }()
		c.commits.Add(1)
		defer c.commits.Add(1)
		return l.transact(a)
	}()
	took = time.Since(start)
	if err == nil {
		c.lastCommit.Store(int64(took))
		l.tellSource(a.content.moves())
	}
	return took, err
}

func (l *lane) transact(a *attempt) error {
	c := l.coordinator
	if c.rules.Opaque {
		if err := l.save(a.ctx, a.TxID, a.content, nil, inCommit); err != nil {
			return fmt.Errorf("noting that the commit begins: %w", err)
		}
	}
	// Not the attempt's context: the transaction must outlast a committer that is still using it.
	txCtx, endTx := context.WithCancel(l.ctx)
	defer endTx()
	var tx Tx
	err := l.persist(a.ctx, nil, inCommit, func(ctx context.Context) (err error) {
		tx, err = l.begin(ctx, txCtx, a)
		return err
	})
	if err != nil {
		return fmt.Errorf("opening the transaction: %w", err)
	}

	a.lend(tx)
	if err = c.signalEach(a, c.schedule.committing, true); err != nil {
		a.cancel(c.spout.Failure(a.Info, err))
	}
	if !a.takeBack(l.ctx) {
		return context.Cause(l.ctx)
	}
	if err != nil {
		// If this fails the connection is gone, and the transaction with it.
		defer c.watchStore(l, inCommit)()
		_ = InTime(l.ctx, c.task.MessageTimeout, tx.Rollback)
		return err
	}
	// A store may do all its writing in Commit, and the replay of a batch is no smaller.
	start, limit := time.Now(), l.commitTime.Limit()
	answered := c.watchStore(l, inCommit)
	err = InTime(l.ctx, limit, tx.Commit)
	answered()
	if took := time.Since(start); err == nil || took >= limit {
		l.commitTime.Observe(took)
	}
	if err == nil {
		return nil
	}
	endTx()
	return l.settle(a, fmt.Errorf("committing: %w", err))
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

func (a *attempt) lend(tx Tx) {
	a.txTurn <- struct{}{}
	a.tx = tx
	<-a.txTurn
}

// takeBack waits for the task that has the transaction, if any, and lends it no more.
func (a *attempt) takeBack(ctx context.Context) bool {
	if Acquire(ctx, a.txTurn) != nil {
		return false
	}
	a.tx = nil
	<-a.txTurn
	return true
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
