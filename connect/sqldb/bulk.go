package sqldb

import (
	"context"
	"math/bits"

	"github.com/gale/gale/connect/internal/dialect"
)

const maxBulkRows = 64

// bulkStatement is the text before and after a query for some rows of parameters.
type bulkStatement struct{ before, after string }

// inBulk runs a statement over values that come row after row, in columns of the given types.
func (b *batchTx) inBulk(ctx context.Context, s bulkStatement, types []string, values []any, run func(q dialect.Querier, statement string, args []any) error) error {
	d, width := b.db.d, len(types)
	for len(values) > 0 {
		n := min(len(values)/width, maxArrayRows)
		if d.Arrays == nil {
			n = 1 << (bits.Len(uint(max(min(n, maxBulkRows, d.MaxParameters/width), 1))) - 1)
		}
		text, args := s.before+d.Rows(types, n)+s.after, values[:n*width]
		if d.Arrays != nil {
			args = b.db.arraysOf(args, types)
		}
		q, err := b.writer.querier(ctx, text)
		if err == nil {
			err = run(q, text, args)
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
