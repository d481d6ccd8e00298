package sqldb

import (
	"context"
	"database/sql"
	"math/bits"

	"github.com/gale/gale/connect/internal/dialect"
)

const maxBulkRows = 64

// bulkStatement is the text before and after a query for some rows of parameters.
type bulkStatement struct{ before, after string }

type bulkID struct {
	bulkStatement
	rows int
}

// inBulk runs a statement over values that come row after row, in columns of the given types.
func (b *batchTx) inBulk(ctx context.Context, s bulkStatement, types []string, values []any, run func(q dialect.Querier, statement string, args []any) error) error {
	d, width := b.db.d, len(types)
	for len(values) > 0 {
		n := min(len(values)/width, maxArrayRows)
		var err error
		if d.Arrays != nil {
			err = run(b.tx, s.before+d.Rows(types, n)+s.after, b.db.arraysOf(values[:n*width], types))
		} else {
			n = 1 << (bits.Len(uint(max(min(n, maxBulkRows, d.MaxParameters/width), 1))) - 1)
			id := bulkID{s, n}
			if b.prepared[id] == nil {
				b.prepared[id], err = b.tx.PrepareContext(ctx, s.before+d.Rows(types, n)+s.after)
			}
			if err == nil {
				err = run(prepared{b.prepared[id]}, "", values[:n*width])
			}
		}
		if err != nil {
			return err
		}
		values = values[n*width:]
	}
	return nil
}

func (db *DB) arraysOf(values []any, types []string) []any {
	for i, value := range values {
		switch name := types[i%len(types)]; value.(type) {
		case int64, nil:
			if name == db.d.Types[dialect.Int] {
				continue
			}
		case []byte:
			if name == db.d.Types[dialect.Bytes] {
				continue
			}
		}
		return db.d.Arrays(values, len(types))
	}
	return db.d.BinaryArrays(values, types)
}

func (b *batchTx) execInBulk(ctx context.Context, s bulkStatement, types []string, values []any) error {
	return b.inBulk(ctx, s, types, values, func(q dialect.Querier, statement string, args []any) error {
		_, err := q.ExecContext(ctx, statement, args...)
		return err
	})
}

// prepared is a [dialect.Querier] that has its statement already.
type prepared struct{ *sql.Stmt }

func (p prepared) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.Stmt.ExecContext(ctx, args...)
}

func (p prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.Stmt.QueryContext(ctx, args...)
}

func (p prepared) QueryRowContext(ctx context.Context, _ string, args ...any) *sql.Row {
	return p.Stmt.QueryRowContext(ctx, args...)
}
