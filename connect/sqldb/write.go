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
)

// row is a row on its way to a table.
type row struct {
	table *table
	key   string // empty if the table has none
	cells []cell
}

const (
	// A statement takes a power of two rows, so that only a few are ever prepared.
	maxStatementRows  = 256
	maxStatementBytes = 8 << 20
)

// preparer is a transaction. Its statements are closed when it ends.
type preparer interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

var errTwoOwners = errors.New("two tasks got the same key, so Replace cannot tell which value came last; group the input by the table's key")

func (db *DB) isBadData(err error) bool {
	return err != nil && (errors.Is(err, errOverflow) || errors.Is(err, errTwoOwners) || db.d.BadData(err))
}

// writeRows writes in the order of table and key, so that transactions which
// share rows lock them in the same order. It leaves rows as they are.
func writeRows(ctx context.Context, tx preparer, rows []row) error {
	rows, err := mergeRows(rows)
	if err != nil {
		return err
	}
	type shape struct {
		component string
		rows      int
	}
	statements := map[shape]*sql.Stmt{}
	var args []any
	for len(rows) > 0 {
		t, n := rows[0].table, statementRows(rows)
		statement := statements[shape{t.component, n}]
		if statement == nil {
			if statement, err = tx.PrepareContext(ctx, t.insertStatement(n)); err != nil {
				return t.failed(err)
			}
			statements[shape{t.component, n}] = statement
		}
		args = args[:0]
		for _, r := range rows[:n] {
			for i := range t.fields {
				args = append(args, t.fields[i].argument(&r.cells[i]))
			}
		}
		if _, err := statement.ExecContext(ctx, args...); err != nil {
			return t.failed(err)
		}
		rows = rows[n:]
	}
	return nil
}

func (t *table) failed(err error) error {
	return fmt.Errorf("bolt %q writing to table %q: %w", t.component, t.name, err)
}

// place stands for a row while sorting. Most comparisons need only the start of
// the key, and so do not touch the row.
type place struct {
	table    int // rank among the tables' names
	keyStart uint64
	index    int
}

// sortRows orders by table, key, component and arrival.
func sortRows(rows []row) []place {
	var names []string
	for i, r := range rows {
		if i == 0 || r.table != rows[i-1].table {
			names = append(names, r.table.name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	places := make([]place, len(rows))
	for i, r := range rows {
		var start [8]byte
		copy(start[:], r.key)
		places[i] = place{slices.Index(names, r.table.name), binary.BigEndian.Uint64(start[:]), i}
	}
	slices.SortFunc(places, func(a, b place) int {
		if a.table != b.table {
			return a.table - b.table
		}
		if a.keyStart != b.keyStart {
			return cmp.Compare(a.keyStart, b.keyStart)
		}
		x, y := &rows[a.index], &rows[b.index]
		return cmp.Or(strings.Compare(x.key, y.key), strings.Compare(x.table.component, y.table.component), a.index-b.index)
	})
	return places
}

// mergeRows returns the rows in order, with one for all those of a component that have the same key.
func mergeRows(rows []row) ([]row, error) {
	merged := make([]row, 0, len(rows))
	for _, p := range sortRows(rows) {
		r := rows[p.index]
		t := r.table
		if len(merged) == 0 || len(t.keys) == 0 {
			merged = append(merged, r)
			continue
		}
		last := &merged[len(merged)-1]
		if last.key != r.key || last.table.component != t.component {
			merged = append(merged, r)
			continue
		}
		if t.replaces && last.table != t {
			return nil, t.failed(fmt.Errorf("key %s: %w", t.showKey(r.cells), errTwoOwners))
		}
		last.cells = slices.Clone(last.cells)
		if err := t.mergeRow(last.cells, r.cells); err != nil {
			return nil, t.failed(err)
		}
	}
	return merged, nil
}

// statementRows says how many of the first rows go in one statement.
func statementRows(rows []row) int {
	t := rows[0].table
	limit := min(len(rows), maxStatementRows, t.db.d.MaxParameters/len(t.fields))
	n, bytes := 1, textBytes(rows[0].cells)
	for ; n < limit && rows[n].table.component == t.component; n++ {
		if bytes += textBytes(rows[n].cells); bytes > maxStatementBytes {
			break
		}
	}
	return 1 << (bits.Len(uint(n)) - 1)
}

func textBytes(cells []cell) (bytes int) {
	for i := range cells {
		bytes += len(cells[i].text)
	}
	return bytes
}
