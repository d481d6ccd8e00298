package sqldb

import (
	"cmp"
	"context"
	"database/sql"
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
	order int    // of arrival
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
// share rows lock them in the same order. It reorders rows, and leaves their cells alone.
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

// mergeRows sorts rows, and makes one of a component's rows with the same key.
func mergeRows(rows []row) ([]row, error) {
	for i := range rows {
		rows[i].order = i
	}
	slices.SortFunc(rows, func(a, b row) int {
		if a.table != b.table && a.table.name != b.table.name {
			return strings.Compare(a.table.name, b.table.name)
		}
		if byKey := strings.Compare(a.key, b.key); byKey != 0 {
			return byKey
		}
		return cmp.Or(strings.Compare(a.table.component, b.table.component), cmp.Compare(a.order, b.order))
	})
	merged := rows[:0]
	for _, r := range rows {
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
