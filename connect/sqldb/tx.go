package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// batchTx is the transaction that commits one batch, or several in a row.
type batchTx struct {
	db     *DB
	tx     *writeTx
	commit txn.Commit
	writer *rowWriter
	// staged has the rows of the ready committers, which are written together so
	// that they can be merged and put in order.
	staged  []stage
	carried []stage             // what earlier batches have left unwritten, one for each component
	taken   []tableID           // those whose rows have left staged
	filled  []string            // the tables with a key that got rows
	spaces  map[txn.Space]int64 // their ids
	found   map[string]dialect.Table
	entered []string // the tables that it may write to, by their layerName
	lifted  []layer  // to be written again, in order
	// failure is the first error. It dooms the transaction on SQLite as on PostgreSQL.
	failure error
}

func (b *batchTx) fail(err error) error {
	if b.failure == nil {
		b.failure = err
	}
	return b.failure
}

func (b *batchTx) Commit(ctx context.Context) error {
	defer context.AfterFunc(ctx, b.tx.end)()
	defer func() { _ = b.tx.rollBack() }()
	if err := b.flush(ctx, true); err != nil {
		return err
	}
	err := b.layAgain(ctx)
	if err == nil {
		err = b.db.noteFilled(ctx, b.tx.Tx, b.filled)
	}
	if err == nil {
		err = b.tx.Commit()
	}
	if err == nil && !b.commit.Provisional { // which is the last of its run
		b.writer.keep(ctx)
	}
	return b.blame(ctx, orEnded(b.tx.life, err))
}

func (b *batchTx) Rollback(ctx context.Context) error {
	defer context.AfterFunc(ctx, b.tx.end)()
	return b.db.explain(b.tx.rollBack())
}

// borrow runs f on the transaction of the batch that ctx is finishing.
func (db *DB) borrow(ctx context.Context, f func(*batchTx) error) error {
	return txn.InTransaction(ctx, func(tx txn.Tx) error {
		b, ok := tx.(*batchTx)
		if !ok || b.db != db {
			return gale.Permanent(fmt.Errorf("sqldb: the batch spout keeps its state elsewhere, so a write to %s would not commit with the batch; give this same DB to txn.AddSpout", db.d.Name))
		}
		return f(b)
	})
}

// Tx is a batch's transaction, lent to a committer. Parameters are written $1,
// $2 and so on for both databases. Once a statement has failed, all later ones
// do, and so does the attempt.
type Tx struct {
	batch *batchTx
	err   error
}

var errReturned = errors.New("sqldb: the Tx was used after InTransaction had returned")

// InTransaction lends f the transaction in which the batch is recorded as done,
// so that what f writes takes effect exactly once. Call it in a committer's
// FinishBatch, with that call's context. The batch spout's store must be db.
//
// Reads see what the committers upstream have written. f must close the rows
// that it opens, and must neither commit nor roll back. An error from f fails
// the attempt; a lost connection or a deadlock counts as an outage.
func (db *DB) InTransaction(ctx context.Context, f func(*Tx) error) error {
	return db.borrow(ctx, func(b *batchTx) error {
		if err := b.flush(ctx, false); err != nil {
			return err
		}
		tx := &Tx{batch: b}
		defer func() { tx.err = errReturned }()
		if _, err := tx.ExecContext(ctx, "SAVEPOINT gale_lent"); err != nil {
			return b.fail(db.explain(orEnded(ctx, err)))
		}
		err := f(tx)
		if err == nil {
			err = tx.err
		}
		if err != nil {
			return b.fail(orEnded(ctx, tx.blame(ctx, err)))
		}
		// The savepoint is gone if the transaction has ended meanwhile.
		_, err = tx.ExecContext(ctx, "RELEASE SAVEPOINT gale_lent")
		if err = db.explain(orEnded(ctx, err)); err != nil && ctx.Err() == nil && !errors.Is(err, gale.ErrOutage) {
			err = gale.Permanent(fmt.Errorf("sqldb: the committer ended the transaction, ignored an error or left rows open: %w", err))
		}
		return b.fail(err)
	})
}

// blame marks a committer's error as an outage only if the transaction has suffered
// one. An io.EOF of the committer's own would otherwise be retried for ever.
func (tx *Tx) blame(ctx context.Context, err error) error {
	mark := tx.batch.db.d.Mark
	_, broken := tx.ExecContext(ctx, "SELECT 1")
	switch {
	case broken == nil:
		return err
	case errors.Is(mark(broken), gale.ErrOutage) && !errors.Is(err, broken):
		return gale.Outage(err)
	}
	return mark(err)
}

// ExecContext is as for [sql.Tx].
func (tx *Tx) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	if tx.err == nil {
		result, tx.err = tx.batch.tx.ExecContext(ctx, query, args...)
	}
	return result, tx.err
}

// QueryContext is as for [sql.Tx].
func (tx *Tx) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	if tx.err == nil {
		rows, tx.err = tx.batch.tx.QueryContext(ctx, query, args...)
	}
	return rows, tx.err
}

// QueryRowContext is as for [sql.Tx].
func (tx *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if tx.err != nil {
		// Only package sql can make a Row that holds an error.
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return tx.batch.tx.QueryRowContext(ended, query, args...)
	}
	row := tx.batch.tx.QueryRowContext(ctx, query, args...)
	tx.err = row.Err()
	return row
}

// PrepareContext is as for [sql.Tx]. The statement may be used until InTransaction returns.
func (tx *Tx) PrepareContext(ctx context.Context, query string) (statement *sql.Stmt, err error) {
	if tx.err == nil {
		statement, tx.err = tx.batch.tx.PrepareContext(ctx, query)
	}
	return statement, tx.err
}
