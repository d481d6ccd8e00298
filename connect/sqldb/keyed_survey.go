package sqldb

import (
	"context"
	"database/sql"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

var _ txn.KeySurveyor = (*DB)(nil)

// SurveyKeys implements [txn.KeySurveyor].
func (db *DB) SurveyKeys(ctx context.Context, space txn.Space, timed func(txn.KeyRow) error) (keys, bytes int64, err error) {
	err = db.readKeyed(ctx, func(tx *sql.Tx) error {
		id, err := spaceID(ctx, tx, space)
		if err != nil {
			return err
		}
		sums, err := query(ctx, tx, dialect.One[int64], `SELECT COALESCE(SUM(length(key) + length(name) + length(value)), 0) FROM gale_items WHERE space = $1`, id)
		if err != nil {
			return err
		}
		if err := tx.QueryRowContext(ctx, `SELECT COUNT(*), COALESCE(SUM(length(key) + length(value)), 0) FROM gale_keys WHERE space = $1`, id).Scan(&keys, &bytes); err != nil {
			return err
		}
		bytes += sums[0]
		rows, err := tx.QueryContext(ctx, `SELECT `+keyColumns+` FROM gale_keys AS k WHERE space = $1 AND (due IS NOT NULL OR wake IS NOT NULL)`, id)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var row txn.KeyRow
			if err := rows.Scan(keyFields(&row)...); err != nil {
				return err
			}
			if err := timed(row); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return keys, bytes, err
}
