package sqldb_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

func TestOwnStatementsCommitWithTheBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE history (txid BIGINT, total BIGINT)")
		topology := newTopology("t")
		in := txn.AddSpout(topology, "in", db, txn.FromSlice([]string{"a", "b", "a", "c", "a"}), txn.BatchSize(2))
		counted := txn.AddCommitter(topology, "count", inTurn(in), countWords(db, "words"), gale.Parallelism(2))
		failed := map[int64]bool{}
		var kept *sqldb.Tx
		txn.AddCommitter(topology, "history", counted.Global(), finishWith[gale.None](func(ctx context.Context, a txn.Attempt) error {
			err := db.InTransaction(ctx, func(tx *sqldb.Tx) error {
				kept = tx
				var total int64
				if err := tx.QueryRowContext(ctx, "SELECT sum(count) FROM words").Scan(&total); err != nil {
					return err
				}
				if err := tx.QueryRowContext(ctx, "SELECT 1 FROM history WHERE txid = $1", a.TxID).Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
					return gale.Permanent(fmt.Errorf("a failed attempt left its row: %w", err))
				}
				_, err := tx.ExecContext(ctx, "INSERT INTO history VALUES ($2, $1)", total, a.TxID)
				return err
			})
			if err == nil && !failed[a.TxID] {
				failed[a.TxID], err = true, errors.New("after writing")
			}
			return err
		}))
		must(t, topology.Run(t.Context()))
		wantRows(t, db, "SELECT * FROM history", "1|2", "2|4", "3|5")
		wantRows(t, db, "SELECT * FROM words", "a|3", "b|1", "c|1")
		_, err := kept.ExecContext(t.Context(), "DELETE FROM words")
		wantError(t, err, "after InTransaction had returned")
	})
}

func TestIgnoredErrorCommitsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		// On SQLite this conflict ends the transaction, and what follows would commit by itself.
		exec(t, db, "CREATE TABLE t (n INTEGER UNIQUE"+pick(b, " ON CONFLICT ROLLBACK", "")+")")
		for want, statements := range map[string][]string{
			pick(b, "UNIQUE", "unique"): {"INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)"},
			"ended the transaction":     {"INSERT INTO t VALUES (1)", "ROLLBACK"},
		} {
			err := feed(t, db, []int{0}, 1, 1, finishWith[int](func(ctx context.Context, _ txn.Attempt) error {
				_ = db.InTransaction(ctx, func(tx *sqldb.Tx) error {
					for _, statement := range statements {
						_, _ = tx.ExecContext(ctx, statement)
					}
					return nil
				})
				return nil
			}))
			wantError(t, err, want)
			wantRows(t, db, "SELECT * FROM t")
			wantRows(t, db, "SELECT DISTINCT txid FROM gale_lanes", "0")
		}
	})
}

func TestRefusedRowEndsARunThatKeepsNoDeadLetters(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE t (n BIGINT CHECK (n < 4))")
		err := feed(t, db, []int64{1, 2, 3, 4}, 2, 1, sqldb.Insert(db, "t", sqldb.Int("n", itself[int64])))
		wantError(t, err, "txid 2", `bolt "out"`, `table "t"`, "constraint", "txn.DeadLetters")
		if !errors.Is(err, gale.ErrPermanent) {
			t.Errorf("%v is not permanent", err)
		}
		wantRows(t, db, "SELECT * FROM t", "1", "2")
	})
}

// twoPartitions has the one record "same" in each partition, and each partition is a lane.
type twoPartitions struct{}

func (twoPartitions) Partitions(context.Context) ([]string, error) { return []string{"0", "1"}, nil }
func (twoPartitions) Released(string)                              {}

func (twoPartitions) Read(_ context.Context, _ string, from, _ int) (txn.Part[string, int], error) {
	if from > 0 {
		return txn.Part[string, int]{}, io.EOF
	}
	return txn.Part[string, int]{Records: []string{"same"}, End: 1}, nil
}

func TestLanesShareRowsButNotByReplace(t *testing.T) {
	db := onSQLite.fresh(t)
	run := func(table string, column sqldb.Column[string]) error {
		topology := newTopology(table)
		in := txn.AddSpout(topology, "in", db, txn.Opaque(func(gale.Task) (twoPartitions, error) { return twoPartitions{}, nil }))
		txn.AddCommitter(topology, "out", in.ByKey(gale.StringKey), sqldb.Upsert(db, table, sqldb.Text("k", itself[string]).Key(), column))
		return topology.Run(t.Context())
	}
	must(t, run("counted", sqldb.Count[string]("n")))
	wantRows(t, db, "SELECT * FROM counted", "same|2")
	wantError(t, run("replaced", sqldb.Text("v", itself[string]).Replace()), "one owner per key")
	wantRows(t, db, "SELECT * FROM replaced")
}
