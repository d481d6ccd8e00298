package sqldb

import (
	"context"
	"slices"

	"github.com/gale/gale/txn"
)

var _ txn.SharedTx = (*batchTx)(nil)

// maxCarried bounds the memory of the groups that one component carries from batch to batch.
const maxCarried = 1 << 16

// Continue implements [txn.SharedTx].
func (b *batchTx) Continue(ctx context.Context, commit txn.Commit) error {
	defer context.AfterFunc(ctx, b.tx.end)()
	if b.failure != nil {
		return b.failure
	}
	err := b.carry(ctx)
	if err == nil {
		err = b.writeStaged(ctx, true)
	}
	if err == nil {
		b.commit, b.taken = commit, nil
		err = b.db.explain(orEnded(ctx, b.db.advance(ctx, b.tx.Tx, commit)))
	}
	return b.fail(err)
}

// carry merges the staged groups that no order matters to into those of the earlier
// batches, so that a row which all of them change is written once.
func (b *batchTx) carry(ctx context.Context) error {
	if slices.ContainsFunc(b.staged, func(s stage) bool { return len(s.table.found.Parents) > 0 || s.table.shares(b.staged) }) {
		return nil // one component's rows depend on another's
	}
	var others []stage
	for _, s := range b.staged {
		if s.groups == nil || s.table.replaces {
			others = append(others, s)
			continue
		}
		at := slices.IndexFunc(b.carried, func(c stage) bool { return c.table.component == s.table.component })
		if at >= 0 && (b.carried[at].swing+s.swing > maxSwing || b.carried[at].groups.Len() > maxCarried) {
			if err := b.writeCarried(ctx); err != nil {
				return err
			}
			at = -1
		}
		if at < 0 {
			b.carried = append(b.carried, s)
			continue
		}
		b.carried[at].swing += s.swing
		if err := b.carried[at].groups.Merge(s.groups); err != nil {
			return b.fail(b.blame(ctx, s.table.failed(err)))
		}
	}
	b.staged = others
	return nil
}

// shares reports whether another component writes to the same table.
func (t *table) shares(stages []stage) bool {
	return slices.ContainsFunc(stages, func(s stage) bool { return s.table.found.SQL == t.found.SQL && s.table.component != t.component })
}

func (b *batchTx) writeCarried(ctx context.Context) error {
	var rows []row
	for _, s := range b.carried {
		more, err := s.table.rowsOf([]stage{s})
		if err != nil {
			return b.fail(b.blame(ctx, err))
		}
		rows = append(rows, more...)
		b.noteWritten(s.table, len(more))
	}
	b.carried = nil
	return b.fail(b.blame(ctx, b.write(ctx, rows)))
}
