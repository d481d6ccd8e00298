package sqldb

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/txn"
)

// Insert returns a committer that adds a row to a table for each tuple, exactly
// once. The columns have no roles. The batch spout's store must be db.
//
// The table is created if it is missing; one that exists is refused if it cannot
// keep that guarantee. A tuple with a value that the table would change or refuse
// goes to [txn.Reject], and the rest of its batch commits.
func Insert[T any](db *DB, table string, columns ...Column[T]) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	columns = slices.Clone(columns)
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		c, err := prepareCommitter(db, table, columns, task, false)
		if err != nil {
			return nil, err
		}
		return c.newGatherer, nil
	}
}

// Upsert returns a committer that keeps one row for each key, and combines each
// tuple into its row exactly once. One or more columns are the [Column.Key]; each
// of the others is a [Count], or has Sum, Min, Max, Replace or Latest. It is
// otherwise like [Insert].
//
// Tasks combine their tuples in memory, and their rows are merged at the commit,
// so any grouping that sends a tuple to one task will do, except as
// [Column.Replace] says. A tuple that would make a sum overflow is rejected.
func Upsert[T any](db *DB, table string, columns ...Column[T]) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	columns = slices.Clone(columns)
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		c, err := prepareCommitter(db, table, columns, task, true)
		if err != nil {
			return nil, err
		}
		model := combiner[T]{committer: c, onlyCounts: c.plan.OnlyCounts(), lastSize: new(int)}
		if f := c.fields[c.keys[0]]; len(c.keys) == 1 && f.held() == dialect.Text && f.form.Canonical == nil {
			model.textKey = c.columns[c.keys[0]].text
		}
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			if a.Singly || c.constrained {
				return c.newGatherer(a)
			}
			b := model
			b.groups, b.scratch.Values = aggregate.NewTable(c.plan, *b.lastSize), make([]aggregate.Value, len(c.fields))
			return &b
		}, nil
	}
}

// committer is what a task's attempts share.
type committer[T any] struct {
	*reader[T]
	// combined is set if a tuple may stand for several records, unless the attempt is Singly.
	combined bool
}

func prepareCommitter[T any](db *DB, name string, columns []Column[T], task gale.Task, keyed bool) (*committer[T], error) {
	t, err := newReader(db, name, columns, task)
	switch {
	case err != nil:
		return nil, err
	case keyed && len(t.keys) == 0:
		return nil, t.named(errors.New("an Upsert needs a key; mark a column with Key, or use Insert"))
	case !keyed && len(t.keys) > 0:
		return nil, t.named(errors.New("an Insert has no key; use Upsert"))
	}
	t.inBatches = true
	if err := t.checkOrder(task); err != nil {
		return nil, err
	}
	if _, letters := any(*new(T)).(gale.DeadLetter); !letters {
		if err := t.declare(task); err != nil {
			return nil, err
		}
	}
	if err := t.prepare(task); err != nil {
		return nil, err
	}
	db.committed.Store(t.id(t.found.Name), true)
	return &committer[T]{reader: t, combined: belowBatchBolt(task.Plan(), task.Component)}, nil
}

func (*committer[T]) CommitPhase() {}

func letterOf[T any](tuple T, cause error, out *gale.Emitter[gale.None]) gale.DeadLetter {
	return gale.DeadLetter{Stream: out.Source().Stream, Value: tuple, Cause: cause}
}

// refuse sets a tuple aside, unless good records could go with it.
func (c *committer[T]) refuse(ctx context.Context, tuple T, cause error, singly bool, out *gale.Emitter[gale.None]) error {
	if c.combined && !singly {
		return txn.Isolate(cause)
	}
	return txn.Reject(ctx, out, letterOf(tuple, cause, out))
}

// gatherer keeps each tuple as a row of its own.
type gatherer[T any] struct {
	*committer[T]
	singly bool
	rows   []row
}

func (c *committer[T]) newGatherer(a txn.Attempt) txn.Committer[T, gale.None] {
	return &gatherer[T]{committer: c, singly: a.Singly}
}

var errNeedsRecords = errors.New("its constraints must see each record")

func (g *gatherer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	if g.constrained && g.combined && !g.singly {
		return txn.Isolate(g.named(errNeedsRecords))
	}
	r, err := g.rowOf(in)
	if err != nil {
		return g.refuse(ctx, in, err, g.singly, out)
	}
	if g.singly {
		r.letter = new(letterOf(in, nil, out))
	}
	g.rows = append(g.rows, r)
	return nil
}

func (g *gatherer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	return g.db.borrow(ctx, func(b *batchTx) error {
		if b.staged = append(b.staged, stage{table: g.table, rows: g.rows}); !g.singly {
			return nil
		}
		return b.sift(ctx, g.table, func(letter gale.DeadLetter) error { return txn.Reject(ctx, out, letter) })
	})
}

// combiner keeps one row for each key. It knows nothing of the tuples' order, so
// it gives up, with [txn.Isolate], where that order could decide on an overflow.
type combiner[T any] struct {
	textKey    func(T) string // set if the key is one Text, which then needs no encoding
	onlyCounts bool
	groups     *aggregate.Table

	*committer[T]
	swings   []float64 // by group, the share of their range that its sums may have crossed
	scratch  aggregate.Row
	key      []byte
	lastSize *int // groups in the task's last batch
}

// maxSwing is what all tasks together may move a sum that is in the middle half of its range.
const maxSwing = 0.49

func (c *combiner[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	if c.onlyCounts && c.textKey != nil && c.groups.Recount(c.textKey(in)) {
		return nil
	}
	return c.combine(ctx, in, out)
}

func (c *combiner[T]) combine(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	if err := c.read(in, &c.scratch); err != nil {
		return c.refuse(ctx, in, err, false, out)
	}
	values := c.scratch.Values
	key := values[c.keys[0]].Text
	if c.textKey == nil {
		c.key = c.appendKey(c.key[:0], values)
		key = unsafe.String(unsafe.SliceData(c.key), len(c.key)) // Add copies what it keeps
	}
	group, err := c.groups.Add(key, c.scratch)
	if err == nil && len(c.bounded) > 0 {
		if group == len(c.swings) {
			c.swings = append(c.swings, 0)
		}
		for _, i := range c.bounded {
			c.swings[group] += c.fields[i].share(&values[i])
		}
		if c.swings[group]*float64(c.tasks) > maxSwing {
			err = errNearLimit
		}
	}
	if err != nil {
		return txn.Isolate(c.named(err))
	}
	return nil
}

func (c *combiner[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	*c.lastSize = c.groups.Len()
	return c.db.borrow(ctx, func(b *batchTx) error {
		s := stage{table: c.table, groups: c.groups}
		if len(c.swings) > 0 {
			s.swing = slices.Max(c.swings)
		}
		b.staged = append(b.staged, s)
		return nil
	})
}
