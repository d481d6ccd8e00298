package sqldb

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// Insert returns a committer that adds a row to a table for each tuple, exactly
// once. The columns have no roles. The batch spout's store must be db.
//
// The table is created if it is missing; one that exists is refused if it could
// change a value. A tuple that the database cannot hold goes to [txn.Reject]. A
// row that breaks a constraint of yours ends the run, and its batch stays uncommitted.
func Insert[T any](db *DB, table string, columns ...Column[T]) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	columns = stored(columns)
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		t, err := prepareCommitter(db, table, columns, task, false)
		if err != nil {
			return nil, err
		}
		return func(txn.Attempt) txn.Committer[T, gale.None] { return &inserter[T]{table: t, columns: columns} }, nil
	}
}

// Upsert returns a committer that keeps one row for each key, and combines each
// tuple into its row exactly once. One or more columns are the [Column.Key]; each
// of the others is a [Count], or has Sum, Min, Max or Replace. It is otherwise
// like [Insert].
//
// Tasks combine their tuples in memory, and their rows are merged at the commit,
// so any grouping that sends a tuple to one task will do. Only Replace needs
// the input grouped by the key. A sum that overflows ends the run.
func Upsert[T any](db *DB, table string, columns ...Column[T]) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	columns = stored(columns)
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		t, err := prepareCommitter(db, table, columns, task, true)
		if err != nil {
			return nil, err
		}
		model := upserter[T]{table: t, columns: columns, lastSize: new(int)}
		model.onlyCounts = !slices.ContainsFunc(t.fields, func(f field) bool { return f.role != dialect.Key && !f.count })
		if len(t.keys) == 1 {
			model.textKey = columns[t.keys[0]].text
		}
		return func(txn.Attempt) txn.Committer[T, gale.None] {
			u, size := model, *model.lastSize
			u.tally, u.scratch, u.cells = newTally(size), make([]cell, len(columns)), make([]cell, 0, size*len(columns))
			return &u
		}, nil
	}
}

func prepareCommitter[T any](db *DB, name string, columns []Column[T], task gale.Task, keyed bool) (*table, error) {
	t, err := newTable(db, name, columns, task)
	switch {
	case err != nil:
		return nil, err
	case keyed && len(t.keys) == 0:
		return nil, t.named(errors.New("an Upsert needs a key; mark a column with Key, or use Insert"))
	case !keyed && len(t.keys) > 0:
		return nil, t.named(errors.New("an Insert has no key; use Upsert"))
	}
	return t, t.prepare(task)
}

// stage hands one task's rows to the batch's transaction.
func (t *table) stage(ctx context.Context, cells []cell, keys []string) error {
	width := len(t.fields)
	rows := make([]row, len(cells)/width)
	for i := range rows {
		rows[i] = row{table: t, cells: cells[i*width:][:width]}
		if keys != nil {
			rows[i].key = keys[i]
		}
	}
	return t.db.borrow(ctx, func(b *batchTx) error {
		b.staged = append(b.staged, stage{t, rows})
		return nil
	})
}

func reject[T any](ctx context.Context, tuple T, cause error, out *gale.Emitter[gale.None]) error {
	return txn.Reject(ctx, out, gale.DeadLetter{Stream: out.Source().Stream, Value: tuple, Cause: cause})
}

type inserter[T any] struct {
	table   *table
	columns []Column[T]
	cells   []cell // row after row
}

func (*inserter[T]) CommitPhase() {}

func (w *inserter[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	start := len(w.cells)
	w.cells = append(w.cells, make([]cell, len(w.columns))...)
	readRow(w.columns, in, w.cells[start:])
	if err := w.table.checkRow(w.cells[start:]); err != nil {
		w.cells = w.cells[:start]
		return reject(ctx, in, err, out)
	}
	return nil
}

func (w *inserter[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return w.table.stage(ctx, w.cells, nil)
}

type upserter[T any] struct {
	textKey    func(T) string // set if the key is one Text, which then needs no encoding
	onlyCounts bool           // a tuple with a known key has nothing more to read
	tally      tally

	table    *table
	columns  []Column[T]
	cells    []cell // row after row
	scratch  []cell
	key      []byte
	lastSize *int // rows in the task's last batch
}

func (*upserter[T]) CommitPhase() {}

func (u *upserter[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	if u.textKey == nil || !u.onlyCounts {
		return u.combine(ctx, in, out)
	}
	if _, known := u.tally.count(u.textKey(in)); known {
		return nil
	}
	return u.combine(ctx, in, out)
}

func (u *upserter[T]) combine(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	t := u.table
	readRow(u.columns, in, u.scratch)
	if err := t.checkRow(u.scratch); err != nil {
		return reject(ctx, in, err, out)
	}
	key := u.scratch[t.keys[0]].text
	if u.textKey == nil {
		u.key = t.appendKey(u.key[:0], u.scratch)
		key = unsafe.String(unsafe.SliceData(u.key), len(u.key)) // copied below, if it is kept
	}
	at, known := u.tally.count(key)
	if !known {
		u.tally.add(strings.Clone(key))
		u.cells = append(u.cells, u.scratch...)
		return nil
	}
	if u.onlyCounts {
		return nil
	}
	return gale.Permanent(t.named(t.mergeRow(u.cells[at*len(u.scratch):], u.scratch)))
}

func (u *upserter[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	for i, f := range u.table.fields {
		if f.count {
			for at, count := range u.tally.counts {
				u.cells[at*len(u.scratch)+i].number = count
			}
		}
	}
	*u.lastSize = len(u.tally.keys)
	return u.table.stage(ctx, u.cells, u.tally.keys)
}
