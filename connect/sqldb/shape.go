package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// A keyed table is listed in gale_filled from the commit that gives it its first
// row. That tells a table that was emptied from one that nothing has reached yet.

var roleNames = map[dialect.Role]string{
	dialect.Key: "key", dialect.Sum: "sum", dialect.Min: "min", dialect.Max: "max", dialect.Replace: "latest value",
}

// declare refuses a table that the state shows would go wrong. It changes nothing.
func (t *table) declare(task gale.Task) error {
	result := txn.Result{Kind: "table", Name: t.db.recordedName(t.name), Inspect: t.inspect, Accept: t.accept, Clear: t.clear}
	if len(t.keys) > 0 {
		result.Columns = map[string]string{}
		for _, f := range t.fields {
			if result.Columns[f.name] = roleNames[f.role]; f.count {
				result.Columns[f.name] = "sum" // as a job file's count is, so that either can take over from the other
			}
		}
	}
	_, err := txn.Declare(task, result)
	return err
}

// recordedName is the same for all spellings of a table's name.
func (db *DB) recordedName(name string) string {
	if lower := strings.ToLower(name); db.sameName(name, lower) {
		return lower
	}
	return name
}

// look needs no right to read a table that is only inserted into.
func (t *table) look(ctx context.Context, tx *sql.Tx) (txn.Contents, error) {
	found, err := t.db.d.Find(ctx, tx, t.name)
	switch {
	case err != nil || !found.Exists():
		return txn.Missing, err
	case len(t.keys) == 0:
		return txn.Unknown, nil
	}
	if filled, err := exists(ctx, tx, `SELECT 1 FROM `+found.SQL); err != nil || filled {
		return txn.Filled, err
	}
	return txn.Empty, nil
}

func exists(ctx context.Context, tx *sql.Tx, rows string, args ...any) (found bool, err error) {
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (`+rows+`)`, args...).Scan(&found)
	return found, err
}

func (t *table) inspect(ctx context.Context, _ string) (contents txn.Contents, err error) {
	err = t.db.read(ctx, func(tx *sql.Tx) error {
		if contents, err = t.look(ctx, tx); err != nil || contents == txn.Filled || contents == txn.Unknown {
			return err
		}
		if version, err := t.db.stateVersion(ctx, tx); err != nil || version < formatVersion {
			return err
		}
		filled, err := exists(ctx, tx, `SELECT 1 FROM gale_filled WHERE name = $1`, t.db.recordedName(t.name))
		if filled {
			contents = txn.Emptied
		}
		return err
	})
	return contents, err
}

func (t *table) accept(ctx context.Context, _ string, _ []txn.LaneState) error {
	return t.db.write(ctx, func(tx *sql.Tx) error { return t.noteContents(ctx, tx) })
}

func (t *table) noteContents(ctx context.Context, tx *sql.Tx) error {
	if err := t.db.ensureState(ctx, tx); err != nil {
		return err
	}
	contents, err := t.look(ctx, tx)
	if err == nil && contents == txn.Filled {
		return t.db.noteFilled(ctx, tx, []string{t.name})
	} else if err == nil {
		_, err = tx.ExecContext(ctx, `DELETE FROM gale_filled WHERE name = $1`, t.db.recordedName(t.name))
	}
	return err
}

// noteFilled lists keyed tables that have been given rows. It is a transaction's last lock, taken in order.
func (db *DB) noteFilled(ctx context.Context, tx *sql.Tx, tables []string) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(tables))) {
		if _, err := tx.ExecContext(ctx, `INSERT INTO gale_filled (name) VALUES ($1) ON CONFLICT DO NOTHING`, db.recordedName(name)); err != nil {
			return err
		}
	}
	return nil
}

// clear copies the rows aside, since some of their input may be gone. A table that
// still fits is emptied, so that the user's types, indexes and rights stay. Any other is dropped.
func (t *table) clear(ctx context.Context) (kept string, err error) {
	db := t.db
	err = db.write(ctx, func(tx *sql.Tx) error {
		if err := db.lockSchema(ctx, tx); err != nil {
			return err
		}
		if t.found, err = db.d.Find(ctx, tx, t.name); err != nil {
			return err
		}
		if t.found.Exists() {
			if kept, err = t.copyAside(ctx, tx); err != nil {
				return err
			}
			statement := `DROP TABLE `
			if t.fits(ctx, tx) {
				statement = `DELETE FROM `
			}
			if _, err := tx.ExecContext(ctx, statement+t.found.SQL); err != nil {
				return err
			}
		}
		// What would take provisional rows back would now bring old ones in.
		if _, err := tx.ExecContext(ctx, `DELETE FROM gale_undo WHERE name = $1`, t.layerName()); err != nil {
			return err
		}
		return t.noteContents(ctx, tx)
	})
	return kept, t.named(err)
}

// fits reports whether the table that exists has our columns and our key.
func (t *table) fits(ctx context.Context, tx *sql.Tx) bool {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT gale_fits"); err != nil || t.match(t.found.Columns) != nil {
		return false
	}
	_, err := tx.ExecContext(ctx, "EXPLAIN "+t.statement(0, 1), make([]any, len(t.fields))...)
	_, _ = tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT gale_fits") // if it fails, so does the next statement
	return err == nil
}

func (t *table) copyAside(ctx context.Context, tx *sql.Tx) (copied string, err error) {
	if filled, err := exists(ctx, tx, `SELECT 1 FROM `+t.found.SQL); !filled {
		return "", err
	}
	stem := strings.ToValidUTF8(t.name[:min(len(t.name), t.db.d.MaxNameBytes-len("_old_1000"))], "")
	for n := 1; ; n++ {
		copied = fmt.Sprintf("%s_old_%d", stem, n)
		if place, err := t.db.d.Find(ctx, tx, copied); err != nil {
			return "", err
		} else if !place.Exists() {
			_, err = tx.ExecContext(ctx, `CREATE TABLE `+place.SQL+` AS SELECT * FROM `+t.found.SQL)
			return "table " + copied, err
		}
	}
}
