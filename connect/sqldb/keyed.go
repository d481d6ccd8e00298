package sqldb

import (
	"context"
	"database/sql"
	"fmt"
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

// ReadKeys implements [txn.KeyedStore].
func (db *DB) ReadKeys(ctx context.Context, f func(txn.KeyReader) error) error {
	return db.readKeyed(ctx, func(tx *sql.Tx) error { return f(keySnapshot{tx}) })
}

type keySnapshot struct{ tx *sql.Tx }

func (s keySnapshot) Rows(ctx context.Context, space txn.Space, keys []string) ([]txn.KeyRow, error) {
	return selectEach(ctx, s.tx, space, keys, keyFields, keyColumns+" FROM gale_keys AS k")
}

func (s keySnapshot) Items(ctx context.Context, space txn.Space, keys []string) ([]txn.ItemRow, error) {
	return selectEach(ctx, s.tx, space, keys, itemFields, "key, name, value FROM gale_items")
}

func selectEach[R any](ctx context.Context, tx *sql.Tx, space txn.Space, keys []string, fields func(*R) []any, selection string) (all []R, _ error) {
	id, err := spaceID(ctx, tx, space)
	for i := 0; i < len(keys) && err == nil; i++ {
		var rows []R
		rows, err = query(ctx, tx, fields, "SELECT "+selection+" WHERE space = $1 AND key = $2", id, []byte(keys[i]))
		all = append(all, rows...)
	}
	return all, err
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
		_, err := b.tx.ExecContext(ctx, `INSERT INTO gale_spaces VALUES ($1, $2, (SELECT COALESCE(MAX(id), 0) + 1 FROM gale_spaces), $3, $4)
			ON CONFLICT (topology, name) DO UPDATE SET description = excluded.description`, space.Topology, space.Name, b.commit.Lane.Spout, string(description))
		return err
	})
}

// Rows implements [txn.KeyedTx].
func (b *batchTx) Rows(ctx context.Context, space txn.Space, keys []string) ([]txn.KeyRow, error) {
	return selectKeys(ctx, b, space, keys, keyFields, keyColumns+" FROM gale_keys AS k")
}

// Items implements [txn.KeyedTx].
func (b *batchTx) Items(ctx context.Context, space txn.Space, keys []string) ([]txn.ItemRow, error) {
	return selectKeys(ctx, b, space, keys, itemFields, "k.key, k.name, k.value FROM gale_items AS k")
}

// plansByStatistics is true of PostgreSQL. It has none of a space that is new or grows fast, takes that for
// tiny, and would go through all of it for each page of keys. So the statements leave it no such plan.
func (b *batchTx) plansByStatistics() bool { return b.db.d.Arrays != nil }

// isWanted is the condition for a space's rows whose keys are in the table wanted.
func (b *batchTx) isWanted(space int64) string {
	if b.plansByStatistics() {
		return fmt.Sprintf("space = %d AND key = ANY (ARRAY(SELECT key FROM wanted))", space)
	}
	return fmt.Sprintf("space = %d AND key IN (SELECT key FROM wanted)", space)
}

func selectKeys[R any](ctx context.Context, b *batchTx, space txn.Space, keys []string, fields func(*R) []any, selection string) (all []R, err error) {
	var values []any
	for _, key := range slices.Sorted(slices.Values(keys)) {
		values = append(values, []byte(key))
	}
	err = b.inSpace(ctx, space, func(id int64) error {
		statement := bulkStatement{"WITH wanted (key) AS (", fmt.Sprintf(") SELECT %s WHERE %s", selection, b.isWanted(id))}
		return b.inBulk(ctx, statement, []string{b.db.d.Types[dialect.Bytes]}, values, func(q dialect.Querier, statement string, args []any) error {
			rows, err := query(ctx, q, fields, statement, args...)
			all = append(all, rows...)
			return err
		})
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
		sorting := func(setting string) {
			if err == nil && b.plansByStatistics() {
				_, err = b.tx.ExecContext(ctx, "SET LOCAL enable_sort TO "+setting)
			}
		}
		if sorting("off"); err == nil {
			rows, err = query(ctx, b.tx, keyFields, fmt.Sprintf("SELECT %s FROM gale_keys AS k WHERE %s ORDER BY %s LIMIT %d", keyColumns, where, order, scan.Limit), args...)
		}
		sorting("DEFAULT")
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
		number, bytes := b.db.d.Types[dialect.Int], b.db.d.Types[dialect.Bytes]
		var err error
		exec := func(before, after string, values []any, types ...string) {
			if err == nil {
				err = b.execInBulk(ctx, bulkStatement{before, after}, types, values)
			}
		}
		exec("WITH wanted (key) AS (", ") DELETE FROM gale_keys WHERE "+b.isWanted(id), gone, bytes)
		exec("INSERT"+b.db.d.OrFail+" INTO gale_keys ", " ON CONFLICT (space, key) DO UPDATE SET value = excluded.value, due = excluded.due, wake = excluded.wake",
			rows, number, bytes, number, bytes, number, number)
		which := fmt.Sprintf("space = %d", id)
		if b.plansByStatistics() {
			which = b.isWanted(id)
		}
		exec("WITH wanted (key, name) AS (", ") DELETE FROM gale_items WHERE "+which+" AND (key, name) IN (SELECT key, name FROM wanted)", deleted, bytes, bytes)
		exec("INSERT"+b.db.d.OrFail+" INTO gale_items ", " ON CONFLICT (space, key, name) DO UPDATE SET value = excluded.value", items, number, bytes, bytes, bytes)
		return err
	})
}

func orNull(t event.Time) any {
	if t == event.Never {
		return nil
	}
	return int64(t)
}

// deleteKeys deletes the keyed state and the undo steps whose topology and spout meet a condition.
func deleteKeys(ctx context.Context, tx *sql.Tx, condition string, args ...any) error {
	ofSpaces := ` WHERE space IN (SELECT id FROM gale_spaces WHERE ` + condition + `)`
	for _, rows := range []string{"gale_keys" + ofSpaces, "gale_items" + ofSpaces, "gale_spaces WHERE " + condition, "gale_undo WHERE " + condition} {
		if _, err := tx.ExecContext(ctx, "DELETE FROM "+rows, args...); err != nil {
			return err
		}
	}
	return nil
}
