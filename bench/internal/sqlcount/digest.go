package sqlcount

import (
	"context"
	"database/sql"

	"github.com/gale/gale/bench/internal/work"
)

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Digest returns the digest of a query's rows, whose columns are integers.
func Digest(ctx context.Context, db Querier, query string) (digest work.Digest, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return digest, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return digest, err
	}
	fields, places := make([]int64, len(columns)), make([]any, len(columns))
	for i := range fields {
		places[i] = &fields[i]
	}
	for rows.Next() {
		if err := rows.Scan(places...); err != nil {
			return digest, err
		}
		digest.Add(fields...)
	}
	return digest, rows.Err()
}
