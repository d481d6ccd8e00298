package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

var (
	_ txn.OutboxStore = (*DB)(nil)
	_ txn.OutboxTx    = (*batchTx)(nil)
)

// outboxVersion is in each row of gale_outboxes, and covers that outbox's rows in the other two tables.
const outboxVersion = 1

// outboxTables are created together, for the first outbox. A batch locks its row in
// gale_outboxes and a relay the parcels that are committed, so neither waits for the other.
var outboxTables = []string{
	`gale_outboxes (id TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL,
		name TEXT NOT NULL, inherited BIGINT NOT NULL, generation BIGINT NOT NULL, parcels BIGINT NOT NULL)`,
	`gale_parcels (outbox TEXT NOT NULL, number BIGINT NOT NULL, effects BIGINT NOT NULL, written BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (outbox, number))`,
	`gale_refusals (outbox TEXT NOT NULL, number BIGINT NOT NULL, remaining BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (outbox, number, remaining))`,
}

func (db *DB) hasOutboxes(ctx context.Context, tx *sql.Tx) (bool, error) {
	columns, err := db.columnsOf(ctx, tx, "gale_outboxes")
	return len(columns) > 0, err
}

func (db *DB) ensureOutboxes(ctx context.Context, tx *sql.Tx) error {
	if exist, err := db.hasOutboxes(ctx, tx); exist || err != nil {
		return err
	}
	if err := db.lockSchema(ctx, tx); err != nil {
		return err
	}
	if exist, err := db.hasOutboxes(ctx, tx); exist || err != nil {
		return err
	}
	var statements []string
	for _, table := range outboxTables {
		statements = append(statements, "CREATE TABLE "+strings.ReplaceAll(table, "BYTEA", db.d.Types[dialect.Bytes]))
	}
	if !db.d.OneWriter { // PostgreSQL would spend more on compressing a parcel than on all else
		statements = append(statements, "ALTER TABLE gale_parcels ALTER data SET STORAGE EXTERNAL")
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("creating the tables of the outbox: %w", err)
		}
	}
	return nil
}

// OpenOutbox implements [txn.OutboxStore].
func (db *DB) OpenOutbox(ctx context.Context, claim txn.Claim, name string) error {
	const ofName = ` WHERE topology = $1 AND name = $4 AND `
	const own = `spout = $2 AND part = $3`
	return db.write(ctx, func(tx *sql.Tx) error {
		err := db.ensureOutboxes(ctx, tx)
		if err == nil {
			_, err = db.lockClaimed(ctx, tx, claim)
		}
		if err == nil {
			err = checkOutboxVersion(ctx, tx, claim.Lane.Topology)
		}
		exec := func(statement string, args ...any) {
			if err == nil {
				_, err = tx.ExecContext(ctx, statement, laneArgs(claim.Lane, append([]any{name}, args...)...)...)
			}
		}
		exec(`UPDATE gale_outboxes SET spout = $2, part = $3, inherited = 1` + ofName + `NOT (` + own + `) AND (spout <> $2 OR part = '' OR $3 = '')`)
		exec(`DELETE FROM gale_outboxes` + ofName + own + ` AND inherited = 1
			AND NOT EXISTS (SELECT 1 FROM gale_parcels WHERE outbox = id) AND NOT EXISTS (SELECT 1 FROM gale_refusals WHERE outbox = id)`)
		exec(`INSERT INTO gale_outboxes SELECT CAST($5 AS TEXT), CAST($6 AS BIGINT), CAST($1 AS TEXT), CAST($2 AS TEXT), CAST($3 AS TEXT), CAST($4 AS TEXT), 0,
			(SELECT coalesce(max(generation), 0) + 1 FROM gale_outboxes`+ofName+`inherited = 1), 0
			WHERE NOT EXISTS (SELECT 1 FROM gale_outboxes`+ofName+own+` AND inherited = 0)`, rand.Text(), outboxVersion)
		return err
	})
}

func checkOutboxVersion(ctx context.Context, tx *sql.Tx, topology string) error {
	var version int64
	err := tx.QueryRowContext(ctx, `SELECT coalesce(max(version), 0) FROM gale_outboxes WHERE topology = $1`, topology).Scan(&version)
	if version > outboxVersion {
		return fmt.Errorf("gale_outboxes has format version %d, which is newer than this program's %d; use a newer release of gale", version, outboxVersion)
	}
	return err
}

// millis is a time that is stored as milliseconds since 1970, or NULL.
type millis time.Time

func (m *millis) Scan(value any) error {
	var n sql.NullInt64
	err := n.Scan(value)
	if n.Valid {
		*m = millis(time.UnixMilli(n.Int64))
	}
	return err
}

// Outboxes implements [txn.OutboxStore].
func (db *DB) Outboxes(ctx context.Context, topology string) (found []txn.Outbox, err error) {
	err = db.read(ctx, func(tx *sql.Tx) error {
		if exist, err := db.hasOutboxes(ctx, tx); !exist {
			return err
		}
		if err := checkOutboxVersion(ctx, tx, topology); err != nil {
			return err
		}
		found, err = query(ctx, tx, func(o *txn.Outbox) []any {
			return []any{&o.ID, &o.Name, &o.Lane.Topology, &o.Lane.Spout, &o.Lane.Partition, &o.Inherited, &o.Effects, (*millis)(&o.Oldest), &o.Refusals}
		}, `SELECT id, name, topology, spout, part, inherited,
			(SELECT CAST(coalesce(sum(effects), 0) AS BIGINT) FROM gale_parcels WHERE outbox = id),
			(SELECT written FROM gale_parcels WHERE outbox = id ORDER BY number LIMIT 1),
			(SELECT count(*) FROM gale_refusals WHERE outbox = id)
			FROM gale_outboxes WHERE topology = $1 ORDER BY generation, id`, topology)
		return err
	})
	return found, err
}

// Parcels implements [txn.OutboxStore].
func (db *DB) Parcels(ctx context.Context, outbox string, after int64, limit int) (parcels []txn.Parcel, err error) {
	err = db.read(ctx, func(tx *sql.Tx) (err error) {
		parcels, err = query(ctx, tx, func(p *txn.Parcel) []any { return []any{&p.Number, &p.Effects, (*millis)(&p.Written), &p.Data} },
			`SELECT number, effects, written, data FROM gale_parcels WHERE outbox = $1 AND number > $2 ORDER BY number LIMIT $3`, outbox, after, limit)
		return err
	})
	return parcels, err
}

// Settle implements [txn.OutboxStore]. It does not lock the lane, and so may
// succeed just after another claim. The changes are true all the same.
func (db *DB) Settle(ctx context.Context, claim txn.Claim, outbox string, changes []txn.ParcelChange) error {
	return db.write(ctx, func(tx *sql.Tx) error {
		state, err := readLane(ctx, tx, claim.Lane, "")
		if err == nil && state.Claim != claim {
			err = fmt.Errorf("%w: epoch %d is not the lane's latest", txn.ErrFenced, claim.Epoch)
		}
		for _, c := range changes {
			if err == nil {
				err = changeParcel(ctx, tx, outbox, c)
			}
		}
		return err
	})
}

func changeParcel(ctx context.Context, tx *sql.Tx, outbox string, c txn.ParcelChange) error {
	const which = ` WHERE outbox = $1 AND number = $2`
	var was int
	statement := `DELETE FROM gale_parcels` + which + ` RETURNING effects`
	if c.Left > 0 {
		statement = `UPDATE gale_parcels SET effects = effects` + which + ` RETURNING effects` // which locks it
	}
	err := tx.QueryRowContext(ctx, statement, outbox, c.Number).Scan(&was)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err == nil && was != c.Was:
		return fmt.Errorf("%w: another relay has changed the outbox", txn.ErrFenced)
	case err == nil && c.Left > 0:
		_, err = tx.ExecContext(ctx, `UPDATE gale_parcels SET effects = $3, data = $4`+which, outbox, c.Number, c.Left, c.Data)
	}
	if err == nil && c.Refused != nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO gale_refusals VALUES ($1, $2, $3, $4)`, outbox, c.Number, c.Left, c.Refused)
	}
	return err
}

// MaxEffectBytes implements [txn.OutboxStore].
func (*DB) MaxEffectBytes() int { return 256 << 20 }

// Post implements [txn.OutboxTx].
func (b *batchTx) Post(ctx context.Context, outbox string, parcels []txn.Parcel) error {
	if b.failure != nil {
		return b.failure
	}
	var last int64
	err := b.tx.QueryRowContext(ctx, `UPDATE gale_outboxes SET parcels = parcels + $2 WHERE id = $1 AND inherited = 0 RETURNING parcels`, outbox, len(parcels)).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%w: another lane has inherited the outbox", txn.ErrFenced)
	}
	for i, p := range parcels {
		if err == nil {
			_, err = b.tx.ExecContext(ctx, `INSERT INTO gale_parcels VALUES ($1, $2, $3, $4, $5)`, outbox, last-int64(len(parcels)-1-i), p.Effects, p.Written.UnixMilli(), p.Data)
		}
	}
	return b.fail(b.db.explain(orEnded(ctx, err)))
}

// TakeRefusals implements [txn.OutboxTx].
func (b *batchTx) TakeRefusals(ctx context.Context, outbox string, limit int) ([][]byte, error) {
	if b.failure != nil {
		return nil, b.failure
	}
	taken, err := query(ctx, b.tx, dialect.One[[]byte], `DELETE FROM gale_refusals WHERE outbox = $1 AND (number, remaining) IN
		(SELECT number, remaining FROM gale_refusals WHERE outbox = $1 ORDER BY number, remaining DESC LIMIT $2) RETURNING data`, outbox, limit)
	return taken, b.fail(b.db.explain(orEnded(ctx, err)))
}

// moveOutboxes gives one spout's outboxes to another. Any that it had are delivered too, as inherited.
func (db *DB) moveOutboxes(ctx context.Context, tx *sql.Tx, from, to txn.Lane) error {
	if exist, err := db.hasOutboxes(ctx, tx); !exist {
		return err
	}
	const ofSpout = ` WHERE topology = $1 AND spout = $2`
	_, err := tx.ExecContext(ctx, `UPDATE gale_outboxes SET inherited = 1`+ofSpout, to.Topology, to.Spout)
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE gale_outboxes SET topology = $3, spout = $4`+ofSpout, from.Topology, from.Spout, to.Topology, to.Spout)
	}
	return err
}
