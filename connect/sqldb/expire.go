package sqldb

import (
	"context"
	"fmt"
	"time"

	"github.com/gale/gale/connect/internal/dialect"
)

// DeleteBefore deletes the rows of a table in which a [Time] or a [Bucket] column is before
// a whole second. Call it as you would [DB.InTransaction]. The table does not count as emptied by it.
func (db *DB) DeleteBefore(ctx context.Context, table, column string, limit time.Time) error {
	return db.InTransaction(ctx, func(tx *Tx) error {
		found, err := db.d.Find(ctx, tx.batch.tx.Tx, table)
		if err != nil {
			return err
		}
		if _, err = tx.ExecContext(ctx, `DELETE FROM `+found.SQL+` WHERE `+fmt.Sprintf(db.d.Before, dialect.Quote(column)), limit.Unix()); err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM gale_filled WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM `+found.SQL+`)`, db.recordedName(table))
		}
		return err
	})
}
