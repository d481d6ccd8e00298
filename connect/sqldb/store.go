package sqldb

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// Every write to a lane first locks its row in gale_lanes, then its positions,
// then the results by table and key. With one order for all, none deadlock.

const ofLane = ` WHERE topology = $1 AND spout = $2 AND part = $3`

func laneArgs(lane txn.Lane, more ...any) []any {
	return append([]any{lane.Topology, lane.Spout, lane.Partition}, more...)
}

// Claim implements [txn.Store].
func (db *DB) Claim(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	defer db.evictMeanwhile(ctx, lane)()
	err = db.write(ctx, func(tx *sql.Tx) error {
		if err := db.ensureState(ctx, tx); err != nil {
			return err
		}
		if _, err := readLane(ctx, tx, lane, db.d.LockRows); err != nil {
			return err // before the epoch is raised, which would hide a damaged one
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO gale_lanes (topology, spout, part, lineage, epoch, txid, positions) VALUES ($1, $2, $3, $4, 1, 0, 0)
			ON CONFLICT (topology, spout, part) DO UPDATE SET epoch = gale_lanes.epoch + 1`, laneArgs(lane, rand.Text())...)
		if err == nil {
			state, err = readState(ctx, tx, lane, "")
		}
		return err
	})
	return state, err
}

// Load implements [txn.Store]. On a database opened with ReadOnly it waits for nothing.
func (db *DB) Load(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	transact, lock := db.read, ""
	if !db.d.ReadOnly {
		transact, lock = db.write, db.d.LockRows
		defer db.evictMeanwhile(ctx, lane)()
	}
	state = txn.LaneState{Claim: txn.Claim{Lane: lane}, Positions: map[string][]byte{}}
	err = transact(ctx, func(tx *sql.Tx) error {
		exists, err := db.hasState(ctx, tx)
		if exists {
			state, err = readState(ctx, tx, lane, lock)
		}
		return err
	})
	return state, err
}

const evictEvery = 500 * time.Millisecond

// evictMeanwhile keeps a frozen worker from holding the lane for good, until stop is called.
func (db *DB) evictMeanwhile(ctx context.Context, lane txn.Lane) (stop func()) {
	if db.d.Evict == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var evicting sync.WaitGroup
	evicting.Go(func() {
		for pause(ctx, evictEvery) == nil {
			_ = db.d.Evict(ctx, lane) // without the right to do so, the server's own timeout remains
		}
	})
	return func() { cancel(); evicting.Wait() }
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readLane returns the lane's claim and txid, with epoch 0 if it does not exist.
func readLane(ctx context.Context, tx *sql.Tx, lane txn.Lane, lock string) (state txn.LaneState, err error) {
	found, err := query(ctx, tx, func(s *txn.LaneState) []any { return []any{&s.Lineage, &s.Epoch, &s.TxID} },
		`SELECT lineage, epoch, txid FROM gale_lanes`+ofLane+lock, laneArgs(lane)...)
	if len(found) > 0 {
		if state = found[0]; state.Epoch < 1 || state.TxID < 0 || state.Lineage == "" {
			err = damaged("the lane %q has epoch %d, txid %d and lineage %q in gale_lanes", lane, state.Epoch, state.TxID, state.Lineage)
		}
	}
	state.Lane = lane
	return state, err
}

// checkPositions refuses a spout that has lost a position, whose input would count
// again. Each lane counts the rows that it has added, and only Reset removes any.
func checkPositions(ctx context.Context, tx *sql.Tx, lane txn.Lane) error {
	var missing int64
	// One statement, so that both figures are of one moment.
	err := tx.QueryRowContext(ctx, `SELECT
		(SELECT CAST(coalesce(sum(positions), 0) AS BIGINT) FROM gale_lanes WHERE topology = $1 AND spout = $2) -
		(SELECT count(*) FROM gale_positions WHERE topology = $1 AND spout = $2 AND position <> '')`,
		lane.Topology, lane.Spout).Scan(&missing)
	if err == nil && missing > 0 {
		return fmt.Errorf("%w, or empty the results and reset the state to count again",
			damaged("gale_positions has lost %d of the positions of spout %q, whose input would count twice", missing, lane.Spout))
	}
	return err
}

func readState(ctx context.Context, tx *sql.Tx, lane txn.Lane, lock string) (txn.LaneState, error) {
	state, err := readLane(ctx, tx, lane, lock)
	if err == nil {
		err = checkPositions(ctx, tx, lane)
	}
	if err != nil {
		return state, err
	}
	state.Open, err = query(ctx, tx, func(b *txn.OpenBatch) []any { return []any{&b.TxID, &b.Metadata} },
		`SELECT txid, metadata FROM gale_batches`+ofLane+` ORDER BY txid`, laneArgs(lane)...)
	if err != nil {
		return state, err
	}
	positions, err := query(ctx, tx, func(m *txn.Move) []any { return []any{&m.Partition, &m.To} },
		`SELECT part, position FROM gale_positions WHERE topology = $1 AND spout = $2`, lane.Topology, lane.Spout)
	state.Positions = map[string][]byte{}
	for _, p := range positions {
		state.Positions[p.Partition] = p.To
	}
	return state, err
}

// lockClaimed locks the lane if the claim is its latest, and returns its txid.
func (db *DB) lockClaimed(ctx context.Context, tx *sql.Tx, claim txn.Claim) (txid int64, err error) {
	state, err := readLane(ctx, tx, claim.Lane, db.d.LockRows)
	if err == nil && state.Lineage == claim.Lineage && state.Epoch > 0 && state.Epoch < claim.Epoch {
		err = wentBack("its lane is at epoch %d, and was at %d", state.Epoch, claim.Epoch)
	} else if err == nil && (state.Claim != claim || state.Epoch == 0) {
		err = fmt.Errorf("%w: epoch %d is not the lane's latest", txn.ErrFenced, claim.Epoch)
	}
	return state.TxID, err
}

// wentBack is the error for a database that has lost what it once confirmed.
func wentBack(format string, args ...any) error {
	return gale.Permanent(wentBackError(fmt.Sprintf(format, args...)))
}

type wentBackError string

func (e wentBackError) Error() string {
	return "the store went back, as after a failover to a standby that was behind, or a restore: " + string(e) +
		"; its results agree with its positions, so run again to read the lost input anew"
}

func (wentBackError) Is(target error) bool { return target == txn.ErrFenced }

// fencedIfEmpty turns an error into ErrFenced if the database has no state, and so no claim.
func (db *DB) fencedIfEmpty(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, gale.ErrOutage) || errors.Is(err, txn.ErrFenced) {
		return err
	}
	exists := true
	if db.read(ctx, func(tx *sql.Tx) (err error) { exists, err = db.hasState(ctx, tx); return err }) == nil && !exists {
		return db.explain(fmt.Errorf("%w: the database has no lanes", txn.ErrFenced))
	}
	return err
}

// Save implements [txn.Store].
func (db *DB) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	return db.fencedIfEmpty(ctx, db.write(ctx, func(tx *sql.Tx) error {
		last, err := db.lockClaimed(ctx, tx, claim)
		if err == nil && batch.TxID > last+1 {
			err = tx.QueryRowContext(ctx, `SELECT coalesce(max(txid), $4) FROM gale_batches`+ofLane, laneArgs(claim.Lane, last)...).Scan(&last)
		}
		if err != nil {
			return err
		}
		if batch.TxID > last+1 {
			return wentBack("it knows of txid %d, and txid %d is next", last, batch.TxID)
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM gale_batches`+ofLane+` AND txid >= $4`, laneArgs(claim.Lane, batch.TxID)...); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO gale_batches (topology, spout, part, txid, metadata) VALUES ($1, $2, $3, $4, $5)`,
			laneArgs(claim.Lane, batch.TxID, string(batch.Metadata))...)
		return err
	}))
}

// Begin implements [txn.Store].
func (db *DB) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := db.begin(ctx)
	if err != nil {
		return nil, db.explain(err)
	}
	b := &batchTx{db: db, tx: tx, commit: commit, writer: db.newRowWriter(tx.Tx), spaces: map[txn.Space]int64{}, found: map[string]dialect.Table{}}
	if commit.Provisional {
		b.writer.provisional = &commit.Lane
	}
	if err = db.advance(ctx, tx.Tx, commit); err == nil && commit.Lane.Partition == "" {
		err = b.undo(ctx)
	}
	if err != nil {
		_ = tx.rollBack()
		return nil, db.fencedIfEmpty(ctx, db.explain(orEnded(ctx, err)))
	}
	return b, nil
}

// advance records a batch as done.
func (db *DB) advance(ctx context.Context, tx *sql.Tx, commit txn.Commit) error {
	txid, err := db.lockClaimed(ctx, tx, commit.Claim)
	if err != nil {
		return err
	}
	if txid < commit.TxID-1 {
		return wentBack("its last commit is txid %d, and was %d", txid, commit.TxID-1)
	}
	if txid != commit.TxID-1 {
		return fmt.Errorf("%w: txid %d does not follow %d", txn.ErrFenced, commit.TxID, txid)
	}
	added := 0
	for _, move := range commit.Moves {
		statement := `UPDATE gale_positions SET position = $4` + ofLane + ` AND position = $5`
		if len(move.From) == 0 {
			added++
			statement = `INSERT INTO gale_positions (topology, spout, part, position) VALUES ($1, $2, $3, $4)
				ON CONFLICT (topology, spout, part) DO UPDATE SET position = excluded.position WHERE gale_positions.position = $5`
		}
		result, err := tx.ExecContext(ctx, statement, commit.Lane.Topology, commit.Lane.Spout, move.Partition, string(move.To), string(move.From))
		if err != nil {
			return err
		}
		if moved, err := result.RowsAffected(); err != nil {
			return err
		} else if moved == 0 {
			return fmt.Errorf("%w: partition %q has moved", txn.ErrFenced, move.Partition)
		}
	}
	_, err = tx.ExecContext(ctx, `UPDATE gale_lanes SET txid = $4, positions = positions + $5`+ofLane, laneArgs(commit.Lane, commit.TxID, added)...)
	if err == nil {
		_, err = tx.ExecContext(ctx, `DELETE FROM gale_batches`+ofLane+` AND txid <= $4`, laneArgs(commit.Lane, commit.TxID)...)
	}
	return err
}

// Lanes implements [txn.Store].
func (db *DB) Lanes(ctx context.Context, topology string) (states []txn.LaneState, err error) {
	err = db.read(ctx, func(tx *sql.Tx) error {
		if exists, err := db.hasState(ctx, tx); !exists {
			return err
		}
		lanes, err := query(ctx, tx, func(l *txn.Lane) []any { return []any{&l.Topology, &l.Spout, &l.Partition} },
			`SELECT topology, spout, part FROM gale_lanes WHERE topology = $1`, topology)
		if err != nil {
			return err
		}
		slices.SortFunc(lanes, func(a, b txn.Lane) int {
			return cmp.Or(cmp.Compare(a.Spout, b.Spout), cmp.Compare(a.Partition, b.Partition))
		})
		for _, lane := range lanes {
			state, err := readState(ctx, tx, lane, "")
			if err != nil {
				return err
			}
			states = append(states, state)
		}
		return nil
	})
	return states, err
}

// Reset implements [txn.Store].
func (db *DB) Reset(ctx context.Context, topology string) error {
	return db.write(ctx, func(tx *sql.Tx) error {
		version, err := db.stateVersion(ctx, tx)
		if version == 0 {
			return err
		}
		for _, table := range progressTables {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE topology = $1`, topology); err != nil {
				return err
			}
		}
		if version < 2 {
			return nil
		}
		return deleteKeys(ctx, tx, `topology = $1`, topology)
	})
}
