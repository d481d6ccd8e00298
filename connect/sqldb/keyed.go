package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

var (
	_ txn.KeyedStore = (*DB)(nil)
	_ txn.KeyedTx    = (*batchTx)(nil)
)

// A key with nothing due has NULL there, and so no entry in these.
var keyIndexes = []string{
	`CREATE INDEX gale_keys_due ON gale_keys (space, due, key) WHERE due IS NOT NULL`,
	`CREATE INDEX gale_keys_wake ON gale_keys (space, wake, key) WHERE wake IS NOT NULL`,
}

var keyColumns = fmt.Sprintf("k.key, k.hash, k.value, COALESCE(k.due, %d), COALESCE(k.wake, %[1]d)", event.Never)

func keyFields(r *txn.KeyRow) []any   { return []any{&r.Key, &r.Hash, &r.Value, &r.Due, &r.Wake} }
func itemFields(r *txn.ItemRow) []any { return []any{&r.Key, &r.Name, &r.Value} }

// spaceID is 0 for a space that has no description, and so no key.
func spaceID(ctx context.Context, q dialect.Querier, space txn.Space) (int64, error) {
	ids, err := query(ctx, q, dialect.One[int64], `SELECT id FROM gale_spaces WHERE topology = $1 AND name = $2`, space.Topology, space.Name)
	if len(ids) == 0 {
		return 0, err
	}
	return ids[0], nil
}

// readKeyed runs f on a snapshot, unless the state is of a version that has no keys.
func (db *DB) readKeyed(ctx context.Context, f func(*sql.Tx) error) error {
	return db.read(ctx, func(tx *sql.Tx) error {
		if !db.keyed.Load() {
			if version, err := db.stateVersion(ctx, tx); err != nil || version < 2 {
				return err
			}
			db.keyed.Store(true)
		}
		return f(tx)
	})
}

// Spaces implements [txn.KeyedStore].
func (db *DB) Spaces(ctx context.Context, topology string) (map[string][]byte, error) {
	spaces := map[string][]byte{}
	return spaces, db.readKeyed(ctx, func(tx *sql.Tx) error {
		rows, err := query(ctx, tx, func(r *[2]string) []any { return []any{&r[0], &r[1]} }, `SELECT name, description FROM gale_spaces WHERE topology = $1`, topology)
		for _, row := range rows {
			spaces[row[0]] = []byte(row[1])
		}
		return err
	})
}

// ReadKey implements [txn.KeyedStore].
func (db *DB) ReadKey(ctx context.Context, space txn.Space, key string) (row txn.KeyRow, items []txn.ItemRow, err error) {
	err = db.readKeyed(ctx, func(tx *sql.Tx) error {
		id, err := spaceID(ctx, tx, space)
		if err != nil {
			return err
		}
		rows, err := query(ctx, tx, keyFields, `SELECT `+keyColumns+` FROM gale_keys AS k WHERE space = $1 AND key = $2`, id, []byte(key))
		if len(rows) == 0 {
			return err
		}
		row = rows[0]
		items, err = query(ctx, tx, itemFields, `SELECT key, name, value FROM gale_items WHERE space = $1 AND key = $2`, id, []byte(key))
		return err
	})
	return row, items, err
}

// Earliest implements [txn.KeyedStore].
func (db *DB) Earliest(ctx context.Context, space txn.Space, hashes txn.Hashes) (due, wake event.Time, err error) {
	due, wake = event.Never, event.Never
	err = db.readKeyed(ctx, func(tx *sql.Tx) error {
		id, err := spaceID(ctx, tx, space)
		for column, least := range map[string]*event.Time{"due": &due, "wake": &wake} {
			if err != nil {
				break
			}
			var found []event.Time
			found, err = query(ctx, tx, dialect.One[event.Time], fmt.Sprintf(
				`SELECT %s FROM gale_keys WHERE space = $1 AND %[1]s IS NOT NULL AND hash BETWEEN $2 AND $3 ORDER BY %[1]s LIMIT 1`, column), id, int64(hashes.From), int64(hashes.To))
			if len(found) > 0 {
				*least = found[0]
			}
		}
		return err
	})
	return due, wake, err
}

// inSpace runs f on a space's id. Its error dooms the transaction.
func (b *batchTx) inSpace(ctx context.Context, space txn.Space, f func(id int64) error) (err error) {
	if b.failure != nil {
		return b.failure
	}
	id := b.spaces[space]
	if id == 0 {
		if b.spaces == nil {
			b.spaces = map[txn.Space]int64{}
		}
		id, err = spaceID(ctx, b.tx, space)
		b.spaces[space] = id
	}
	if err == nil {
		err = f(id)
	}
	return b.fail(b.db.explain(orEnded(ctx, err)))
}

// Describe implements [txn.KeyedTx].
func (b *batchTx) Describe(ctx context.Context, space txn.Space, description []byte) error {
	return b.inSpace(ctx, space, func(id int64) error {
		if id == 0 { // two that are new must not take the same id
			if err := b.db.lockSchema(ctx, b.tx.Tx); err != nil {
				return err
			}
		}
		_, err := b.tx.ExecContext(ctx, `INSERT INTO gale_spaces VALUES ($1, $2, (SELECT COALESCE(MAX(id), 0) + 1 FROM gale_spaces), $3)
			ON CONFLICT (topology, name) DO UPDATE SET description = excluded.description`, space.Topology, space.Name, string(description))
		return err
	})
}

// Rows implements [txn.KeyedTx].
func (b *batchTx) Rows(ctx context.Context, space txn.Space, keys []string) ([]txn.KeyRow, error) {
	return selectKeys(ctx, b, space, keys, keyFields, keyColumns+" FROM wanted CROSS JOIN gale_keys AS k")
}

// Items implements [txn.KeyedTx].
func (b *batchTx) Items(ctx context.Context, space txn.Space, keys []string) ([]txn.ItemRow, error) {
	return selectKeys(ctx, b, space, keys, itemFields, "k.key, k.name, k.value FROM wanted CROSS JOIN gale_items AS k")
}

func selectKeys[R any](ctx context.Context, b *batchTx, space txn.Space, keys []string, fields func(*R) []any, selection string) (all []R, err error) {
	var values []any
	for _, key := range slices.Sorted(slices.Values(keys)) {
		values = append(values, []byte(key))
	}
	err = b.inSpace(ctx, space, func(id int64) error {
		statement := fmt.Sprintf("WITH wanted (key) AS (%%s) SELECT %s WHERE k.space = %d AND k.key = wanted.key", selection, id)
		return b.inBulk(ctx, statement, values, func(q dialect.Querier, statement string, args []any) error {
			rows, err := query(ctx, q, fields, statement, args...)
			all = append(all, rows...)
			return err
		}, dialect.Bytes)
	})
	return all, err
}

// Scan implements [txn.KeyedTx].
func (b *batchTx) Scan(ctx context.Context, space txn.Space, scan txn.KeyScan) (rows []txn.KeyRow, err error) {
	err = b.inSpace(ctx, space, func(id int64) (err error) {
		where, order := fmt.Sprintf("space = %d AND hash BETWEEN %d AND %d", id, scan.Hashes.From, scan.Hashes.To), "k.key"
		var args []any
		if scan.After != nil {
			args = append(args, []byte(scan.After.Key))
		}
		switch column := [...]string{txn.ByDue: "k.due", txn.ByWake: "k.wake"}[scan.Order]; {
		case column != "":
			where, order = fmt.Sprintf("%s AND %s <= %d", where, column, scan.Until), column+", k.key"
			if scan.After != nil {
				where += fmt.Sprintf(" AND (%s) > (%d, $1)", order, scan.After.In(scan.Order))
			}
		case scan.After != nil:
			where += " AND key > $1"
		}
		rows, err = query(ctx, b.tx, keyFields, fmt.Sprintf("SELECT %s FROM gale_keys AS k WHERE %s ORDER BY %s LIMIT %d", keyColumns, where, order, scan.Limit), args...)
		return err
	})
	return rows, err
}

// Write implements [txn.KeyedTx]. It goes in the order of the keys, which keeps to few pages of the index at a time.
func (b *batchTx) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	return b.inSpace(ctx, space, func(id int64) error {
		if id == 0 {
			return fmt.Errorf("the keys of %q are written before they are described", space.Name)
		}
		var gone, rows, deleted, items []any
		for _, r := range slices.SortedFunc(slices.Values(changes.Rows), func(a, b txn.KeyRow) int { return strings.Compare(a.Key, b.Key) }) {
			if r.Value == nil {
				gone = append(gone, []byte(r.Key))
			} else {
				rows = append(rows, id, []byte(r.Key), int64(r.Hash), r.Value, orNull(r.Due), orNull(r.Wake))
			}
		}
		for _, item := range changes.Deleted {
			deleted = append(deleted, []byte(item.Key), []byte(item.Name))
		}
		for _, item := range changes.Items {
			items = append(items, id, []byte(item.Key), []byte(item.Name), item.Value)
		}
		const number, bytes = dialect.Int, dialect.Bytes
		var err error
		exec := func(statement string, values []any, kinds ...dialect.Kind) {
			if err == nil {
				err = b.inBulk(ctx, statement, values, func(q dialect.Querier, statement string, args []any) error {
					_, err := q.ExecContext(ctx, statement, args...)
					return err
				}, kinds...)
			}
		}
		exec(fmt.Sprintf("WITH gone (key) AS (%%s) DELETE FROM gale_keys WHERE space = %d AND key IN (SELECT key FROM gone)", id), gone, bytes)
		exec("INSERT INTO gale_keys %s ON CONFLICT (space, key) DO UPDATE SET value = excluded.value, due = excluded.due, wake = excluded.wake",
			rows, number, bytes, number, bytes, number, number)
		exec(fmt.Sprintf("WITH gone (key, name) AS (%%s) DELETE FROM gale_items WHERE space = %d AND (key, name) IN (SELECT key, name FROM gone)", id), deleted, bytes, bytes)
		exec("INSERT INTO gale_items %s ON CONFLICT (space, key, name) DO UPDATE SET value = excluded.value", items, number, bytes, bytes, bytes)
		return err
	})
}

func orNull(t event.Time) any {
	if t == event.Never {
		return nil
	}
	return int64(t)
}

const maxKeyedRows = 64

// inBulk runs a statement over values that come row after row. Its %s stands for a query of some of those rows.
func (b *batchTx) inBulk(ctx context.Context, statement string, values []any, run func(q dialect.Querier, statement string, args []any) error, kinds ...dialect.Kind) error {
	d, width := b.db.d, len(kinds)
	types := make([]string, width)
	for i, kind := range kinds {
		types[i] = d.Types[kind]
	}
	for len(values) > 0 {
		n := min(len(values)/width, maxArrayRows)
		var err error
		if d.Arrays != nil {
			err = run(b.tx, fmt.Sprintf(statement, d.Rows(types, n)), d.Arrays(values[:n*width], width))
		} else {
			n = 1 << (bits.Len(uint(min(n, maxKeyedRows))) - 1)
			id := keyedStatement{statement, n}
			if b.prepared[id] == nil {
				if b.prepared == nil {
					b.prepared = map[keyedStatement]*sql.Stmt{}
				}
				b.prepared[id], err = b.tx.PrepareContext(ctx, fmt.Sprintf(statement, d.Rows(types, n)))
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

type keyedStatement struct {
	text string
	rows int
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

// resetKeys deletes a topology's spaces.
func resetKeys(ctx context.Context, tx *sql.Tx, topology string) error {
	for _, statement := range []string{
		`DELETE FROM gale_keys WHERE space IN (SELECT id FROM gale_spaces WHERE topology = $1)`,
		`DELETE FROM gale_items WHERE space IN (SELECT id FROM gale_spaces WHERE topology = $1)`,
		`DELETE FROM gale_spaces WHERE topology = $1`,
	} {
		if _, err := tx.ExecContext(ctx, statement, topology); err != nil {
			return err
		}
	}
	return nil
}
