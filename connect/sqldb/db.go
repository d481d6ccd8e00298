package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// DB is an open database. It is safe for concurrent use.
//
// As a [txn.Store] it keeps its state in tables whose names begin with "gale_",
// which the first Claim creates.
type DB struct {
	keyed atomic.Bool // the state is known to have the tables of keys
	d     *dialect.Database
	// writer makes this process's transactions queue here, where the database has
	// one lock for all and would have them poll for it.
	writer     chan struct{}
	statements sync.Map // by their text, those that stay prepared
	views      sync.Map // by table, the name of its numeric view
	committed  sync.Map // has the tableID of each ready committer
}

var _ txn.Store = (*DB)(nil)

// New is how packages sqlite and postgres make a DB. It refuses state that is
// newer or damaged, and then closes the pool.
func New(ctx context.Context, database *dialect.Database) (*DB, error) {
	db := &DB{d: database}
	if database.OneWriter {
		db.writer = make(chan struct{}, 1)
	}
	if err := db.read(ctx, func(tx *sql.Tx) error { return db.checkState(ctx, tx) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// SQL returns the pool of connections, for queries and for setting up tables.
// What goes through it is no part of any batch: in a committer, use [DB.InTransaction].
func (db *DB) SQL() *sql.DB { return db.d.Pool }

// Confined implements [txn.ConfinedStore].
func (db *DB) Confined() string {
	if db != nil && db.d.OneWriter {
		return "it is a SQLite file"
	}
	return ""
}

// Close closes the connections. Call it after the topology's Run has returned.
func (db *DB) Close() error { return db.d.Pool.Close() }

// explain names the database in an error, and marks it if it is an outage.
func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", db.d.Name, db.d.Mark(err))
}

// writeTx is a writing transaction. Calling end rolls it back, unless it has committed.
type writeTx struct {
	*sql.Tx
	life context.Context
	end  func()
}

func (db *DB) begin(ctx context.Context) (*writeTx, error) {
	if db.d.ReadOnly {
		return nil, errors.New("it was opened with ReadOnly; open it without to write")
	}
	release := func() {}
	if db.writer != nil {
		select {
		case db.writer <- struct{}{}:
			release = sync.OnceFunc(func() { <-db.writer })
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	life, cancel := context.WithCancel(ctx)
	tx, err := db.d.BeginWrite(life)
	if err != nil {
		cancel()
		release()
		return nil, err
	}
	context.AfterFunc(life, release)
	return &writeTx{Tx: tx, life: life, end: func() { cancel(); release() }}, nil
}

// rollBack, unlike end alone, keeps the connection for reuse.
func (tx *writeTx) rollBack() error {
	defer tx.end()
	if err := tx.Rollback(); !errors.Is(err, sql.ErrTxDone) {
		return err
	}
	return nil
}

// write runs f in a transaction, and commits if it returns nil.
func (db *DB) write(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := db.begin(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer func() { _ = tx.rollBack() }() // if it fails, the connection is gone and the transaction with it
	if err = f(tx.Tx); err == nil {
		err = tx.Commit()
	}
	return db.explain(orEnded(ctx, err))
}

// read runs f on a snapshot.
func (db *DB) read(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := db.d.BeginRead(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	return db.explain(orEnded(ctx, f(tx)))
}

// orEnded reports an ended context as that, and not as whatever it broke.
func orEnded(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// query is [dialect.Select] for gale's own tables.
func query[V any](ctx context.Context, q dialect.Querier, fields func(*V) []any, statement string, args ...any) ([]V, error) {
	all, err := dialect.Select(ctx, q, fields, statement, args...)
	if _, unreadable := errors.AsType[*dialect.ScanError](err); unreadable {
		return nil, damaged("%v", err)
	}
	return all, err
}

// columnsOf returns a table's columns, or none if it does not exist.
func (db *DB) columnsOf(ctx context.Context, q dialect.Querier, table string) ([]dialect.Column, error) {
	found, err := db.d.Find(ctx, q, table)
	return found.Columns, err
}

// lockSchema is needed because PostgreSQL's CREATE TABLE IF NOT EXISTS fails when two race.
func (db *DB) lockSchema(ctx context.Context, tx *sql.Tx) (err error) {
	if db.d.LockSchema != "" {
		_, err = tx.ExecContext(ctx, db.d.LockSchema)
	}
	return err
}
