package sqldb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gale/gale"
)

// KeyFinder returns a function, for one goroutine, that reports whether the table of
// an [Upsert] or a [Sink] with these columns has a committed row with a tuple's key.
// It has none for a tuple that it cannot hold.
func KeyFinder[T any](db *DB, table string, columns ...Column[T]) (func(context.Context, T) (bool, error), error) {
	r, err := newReader(db, table, columns, gale.Task{})
	if err != nil {
		return nil, err
	}
	statement := ""
	return func(ctx context.Context, tuple T) (found bool, _ error) {
		err := db.read(ctx, func(tx *sql.Tx) (err error) {
			if statement == "" {
				if r.found, err = db.d.Find(ctx, tx, table); err != nil || !r.found.Exists() {
					return err
				}
				if err := r.match(r.found.Columns); err != nil {
					return err
				}
				statement = r.byKey("SELECT 1 = 1 FROM " + r.found.SQL + " AS kept,")
			}
			if own, refused := r.rowOf(tuple); refused == nil {
				err = tx.QueryRowContext(ctx, statement, new(rowWriter).arguments([]*row{&own})...).Scan(&found)
			}
			if errors.Is(err, sql.ErrNoRows) || db.isBadData(err) {
				return nil
			}
			return err
		})
		return found, r.named(err)
	}, nil
}
