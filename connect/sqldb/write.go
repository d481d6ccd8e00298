package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/txn"
)

// row is a row on its way to a table.
type row struct {
	aggregate.Row
	table  *table
	key    string // empty if the table has none
	round  int    // a key's rows are written in this order, each in a statement of its own
	how    manner
	letter *gale.DeadLetter // of the tuple, in an attempt that looks for bad ones
}

const (
	// A statement with a parameter for each value takes a power of two rows, so that only a few are ever prepared.
	maxPreparedRows   = 256
	maxArrayRows      = 8192
	maxStatementBytes = 8 << 20
)

var errNearLimit = errors.New("a sum is near the end of its column's range")

// isBadData reports whether an error may be the fault of a tuple's values.
func (db *DB) isBadData(err error) bool {
	return err != nil && (errors.Is(err, aggregate.ErrOverflow) || errors.Is(err, errNearLimit) || db.d.BadData(err))
}

func (t *table) failed(err error) error {
	return fmt.Errorf("bolt %q writing to table %q: %w", t.component, t.name, err)
}

// rowWriter writes rows in one transaction.
type rowWriter struct {
	*preparer
	args []any
	// provisional is the lane of a batch whose writes may have to be undone.
	provisional *txn.Lane
	steps       int64 // the highest number that a step on its tables has
}

func (db *DB) newRowWriter(tx *sql.Tx) *rowWriter {
	return &rowWriter{preparer: &preparer{db, tx, map[string]*sql.Stmt{}}}
}

// write goes in the order of table and key, so that transactions which share rows
// lock them in the same order. It leaves rows as they are.
func (w *rowWriter) write(ctx context.Context, rows []row) error {
	write := w.writeSome
	if w.provisional != nil {
		write = w.writeProvisionally
	}
	for sorted := sortRows(rows); len(sorted) > 0; {
		n := statementRows(sorted)
		if err := write(ctx, sorted[:n]); err != nil {
			return sorted[0].table.failed(err)
		}
		sorted = sorted[n:]
	}
	return nil
}

// writeSome writes rows that go in one statement.
func (w *rowWriter) writeSome(ctx context.Context, rows []*row) error {
	t, how := rows[0].table, rows[0].how
	written, err := w.exec(ctx, t.statement(how, len(rows)), w.arguments(rows))
	switch {
	case err != nil || written == int64(len(rows)):
	case how&update != 0:
		_, err = w.exec(ctx, t.statement(how&^update, len(rows)), w.arguments(rows))
	case how&blind != 0:
		err = errNearLimit
	}
	return err
}

func (w *rowWriter) arguments(rows []*row) []any {
	t := rows[0].table
	w.args = w.args[:0]
	for _, r := range rows {
		for i := range t.fields {
			w.args = append(w.args, t.fields[i].argument(&r.Values[i]))
		}
	}
	if t.db.d.Arrays != nil {
		return t.db.d.Arrays(w.args, len(t.fields))
	}
	return w.args
}

// sortRows orders by table, round, key, component and arrival.
func sortRows(rows []row) []*row {
	var names []string
	for i := range rows {
		if i == 0 || rows[i].table != rows[i-1].table {
			names = append(names, rows[i].table.found.SQL)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	// Most comparisons need only the start of the key, and so do not touch the row.
	type handle struct {
		table, round int
		keyStart     uint64
		index        int
	}
	handles := make([]handle, len(rows))
	for i := range rows {
		var start [8]byte
		copy(start[:], rows[i].key)
		handles[i] = handle{slices.Index(names, rows[i].table.found.SQL), rows[i].round, binary.BigEndian.Uint64(start[:]), i}
	}
	slices.SortFunc(handles, func(a, b handle) int {
		switch {
		case a.table != b.table:
			return a.table - b.table
		case a.round != b.round:
			return a.round - b.round
		case a.keyStart != b.keyStart:
			return cmp.Compare(a.keyStart, b.keyStart)
		}
		x, y := &rows[a.index], &rows[b.index]
		return cmp.Or(strings.Compare(x.key, y.key), strings.Compare(x.table.component, y.table.component), a.index-b.index)
	})
	sorted := make([]*row, len(rows))
	for i, h := range handles {
		sorted[i] = &rows[h.index]
	}
	return sorted
}

// statementRows says how many of the first rows go in one statement.
func statementRows(rows []*row) int {
	first, d := rows[0], rows[0].table.db.d
	limit := min(len(rows), maxArrayRows)
	if first.how&update != 0 {
		return 1
	} else if d.Arrays == nil {
		limit = min(limit, maxPreparedRows, d.MaxParameters/len(first.Values))
	}
	n, bytes := 1, first.textBytes()
	for ; n < limit && rows[n].table.component == first.table.component && rows[n].how == first.how && rows[n].round == first.round; n++ {
		if bytes += rows[n].textBytes(); bytes > maxStatementBytes {
			break
		}
	}
	if d.Arrays != nil {
		return n
	}
	return 1 << (bits.Len(uint(n)) - 1)
}

func (r *row) textBytes() (bytes int) {
	for i := range r.Values {
		bytes += len(r.Values[i].Text)
	}
	return bytes
}
