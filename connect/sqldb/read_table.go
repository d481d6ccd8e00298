package sqldb

import (
	"context"
	"database/sql"
	"fmt"
)

// ReadTable gives a table's column names to start, and then each row, from one snapshot, to the
// function that start returns. The values are as the driver gives them, and last only for that call.
func (db *DB) ReadTable(ctx context.Context, table string, start func(columns []string) (func(row []any) error, error)) error {
	return db.read(ctx, func(tx *sql.Tx) error {
		found, err := db.d.Find(ctx, tx, table)
		if err != nil {
			return err
		}
		rows, err := tx.QueryContext(ctx, "SELECT * FROM "+found.SQL)
		if err != nil {
			return fmt.Errorf("reading the table %q: %w", table, err)
		}
		defer rows.Close()
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		use, err := start(columns)
		row, cells := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			cells[i] = &row[i]
		}
		for err == nil && rows.Next() {
			if err = rows.Scan(cells...); err == nil {
				err = use(row)
			}
		}
		if err != nil {
			return err
		}
		return rows.Err()
	})
}
