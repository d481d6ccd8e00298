package sqldb

import (
	"context"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/txn"
)

// stage is what one task of a ready committer has for a batch: groups, or a row for each tuple.
type stage struct {
	table  *table
	groups *aggregate.Table
	rows   []row
	swing  float64 // the greatest of its groups'
}

// take removes a component's stages, unless some task has yet to hand its in and force is not set.
func (b *batchTx) take(t *table, force bool) (taken []stage) {
	var others []stage
	for _, s := range b.staged {
		if s.table.component == t.component {
			taken = append(taken, s)
		} else {
			others = append(others, s)
		}
	}
	if len(taken) < t.tasks && !force {
		return nil
	}
	b.staged, b.taken = others, append(b.taken, t.id(t.found.Name))
	return taken
}

// flush writes the rows of the committers whose tasks have all handed theirs in, or else all rows.
func (b *batchTx) flush(ctx context.Context, all bool) error {
	if b.failure != nil {
		return b.failure
	}
	if len(b.carried) > 0 && all {
		if err := b.carry(ctx); err != nil {
			return err
		}
	}
	if err := b.writeCarried(ctx); err != nil {
		return err
	}
	return b.writeStaged(ctx, all)
}

func (b *batchTx) writeStaged(ctx context.Context, all bool) error {
	var rows []row
	for _, s := range slices.Clone(b.staged) {
		if stages := b.take(s.table, all); len(stages) > 0 {
			more, err := s.table.rowsOf(stages)
			if err != nil {
				return b.fail(b.blame(ctx, err))
			}
			if rows == nil {
				rows = more
			} else {
				rows = append(rows, more...)
			}
			b.noteWritten(s.table, len(more))
		}
	}
	return b.fail(b.blame(ctx, b.write(ctx, rows)))
}

func (b *batchTx) noteWritten(t *table, rows int) {
	if len(t.keys) > 0 && rows > 0 && !b.commit.Provisional { // undoing may empty the table
		b.filled = append(b.filled, t.name)
	}
}

// blame asks for an attempt that finds the tuple, if an error may be some tuple's fault.
func (b *batchTx) blame(ctx context.Context, err error) error {
	if err = b.db.explain(orEnded(ctx, err)); b.db.isBadData(err) {
		return txn.Isolate(err)
	}
	return err
}

// rowsOf returns the rows that write one component's stages.
func (t *table) rowsOf(stages []stage) ([]row, error) {
	groups := stages[0].groups
	if groups == nil {
		tuples, err := tuplesOf(stages)
		if err != nil {
			return nil, err
		}
		return t.steps(tuples)
	}
	for _, s := range stages[1:] {
		apart := groups.Len() + s.groups.Len()
		if err := groups.Merge(s.groups); err != nil {
			return nil, t.failed(err)
		}
		if t.byArrival() && groups.Len() < apart {
			return nil, gale.Permanent(t.failed(errTwoOwners))
		}
	}
	rows := make([]row, groups.Len())
	for i := range rows {
		if rows[i] = (row{Row: groups.Row(i), table: t, key: groups.Key(i)}); len(t.bounded) > 0 {
			rows[i].how = blind
		}
	}
	return rows, nil
}

// tuplesOf returns the tuples of one component's stages, in order.
func tuplesOf(stages []stage) ([]row, error) {
	if err := checkOwners(stages); err != nil {
		return nil, err
	}
	tuples := stages[0].rows
	for _, s := range stages[1:] {
		tuples = append(tuples, s.rows...)
	}
	sortByPlace(tuples)
	return tuples, nil
}
