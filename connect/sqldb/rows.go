package sqldb

import (
	"context"
	"database/sql"

	"github.com/gale/gale/connect/internal/dialect"
)

// HasRows reports whether a table exists and has a row.
func (db *DB) HasRows(ctx context.Context, table string) (has bool, err error) {
	err = db.read(ctx, func(tx *sql.Tx) error {
		if columns, err := db.columnsOf(ctx, tx, table); err != nil || len(columns) == 0 {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+dialect.Quote(table)+")").Scan(&has)
	})
	return has, err
}
