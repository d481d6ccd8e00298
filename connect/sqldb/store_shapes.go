package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/gale/gale/txn"
)

var _ txn.ShapeStore = (*DB)(nil)

// Spouts implements [txn.ShapeStore].
func (db *DB) Spouts(ctx context.Context) (spouts []txn.SpoutState, err error) {
	err = db.read(ctx, func(tx *sql.Tx) error {
		version, err := db.stateVersion(ctx, tx)
		if version == 0 {
			return err
		}
		rows := `SELECT topology, spout, txid, '' AS shape FROM gale_lanes`
		if version > 1 {
			rows += ` UNION ALL SELECT topology, spout, 0, shape FROM gale_shapes`
		}
		spouts, err = query(ctx, tx, func(s *txn.SpoutState) []any { return []any{&s.Spout.Topology, &s.Spout.Spout, &s.Batches, &s.Shape} },
			`SELECT topology, spout, CAST(sum(txid) AS BIGINT), max(shape) FROM (`+rows+`) AS known GROUP BY topology, spout`)
		return err
	})
	slices.SortFunc(spouts, func(a, b txn.SpoutState) int {
		return cmp.Or(cmp.Compare(a.Spout.Topology, b.Spout.Topology), cmp.Compare(a.Spout.Spout, b.Spout.Spout))
	})
	return spouts, err
}

// SaveShape implements [txn.ShapeStore].
func (db *DB) SaveShape(ctx context.Context, spout txn.Lane, shape []byte) error {
	return db.write(ctx, func(tx *sql.Tx) error {
		if err := db.ensureState(ctx, tx); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO gale_shapes (topology, spout, shape) VALUES ($1, $2, $3)
			ON CONFLICT (topology, spout) DO UPDATE SET shape = excluded.shape`, spout.Topology, spout.Spout, string(shape))
		return err
	})
}

// Rename implements [txn.ShapeStore].
func (db *DB) Rename(ctx context.Context, from, to txn.Lane) error {
	const ofSpout = ` WHERE topology = $1 AND spout = $2`
	if from == to {
		return nil
	}
	return db.write(ctx, func(tx *sql.Tx) error {
		err := db.ensureState(ctx, tx)
		exec := func(statement string, args ...any) {
			if err == nil {
				_, err = tx.ExecContext(ctx, statement, args...)
			}
		}
		exec(`UPDATE gale_lanes SET epoch = epoch + 1`+ofSpout, from.Topology, from.Spout)
		for _, table := range append(slices.Clone(progressTables), "gale_shapes") {
			exec(`DELETE FROM `+table+ofSpout, to.Topology, to.Spout)
			exec(`UPDATE `+table+` SET topology = $3, spout = $4`+ofSpout, from.Topology, from.Spout, to.Topology, to.Spout)
		}
		if err == nil {
			err = db.moveOutboxes(ctx, tx, from, to)
		}
		if err != nil {
			return err
		}
		return moveKeys(ctx, tx, from, to)
	})
}
