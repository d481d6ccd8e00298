package sqldb_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strconv"
	"sync"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

var fixtureLane = txn.Lane{Topology: "wordcount", Spout: "lines"}

func loadFixture(t *testing.T, b backend) (address string, db *sqldb.DB) {
	script, err := os.ReadFile("testdata/state-v1.sql")
	must(t, err)
	address = b.create(t)
	db = b.connect(t, address)
	exec(t, db, string(script))
	return address, db
}

func TestFormatVersion1(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		address, _ := loadFixture(t, b)
		db := b.connect(t, address)
		state, err := db.Claim(t.Context(), fixtureLane)
		must(t, err)
		want := txn.LaneState{
			Claim: txn.Claim{Lane: fixtureLane, Lineage: "5QX2M7ZKJ4TB6RWN3HVD2YCLAE", Epoch: 3}, TxID: 7,
			Open:      []txn.OpenBatch{{TxID: 8, Metadata: []byte(`{"to":800}`)}},
			Positions: map[string][]byte{"": []byte("700"), "b": []byte(`{"offset":5}`)},
		}
		if !reflect.DeepEqual(state, want) {
			t.Fatalf("got %+v, want %+v", state, want)
		}
		tx, err := db.Begin(t.Context(), txn.Commit{Claim: state.Claim, TxID: 8, Moves: []txn.Move{{From: []byte("700"), To: []byte("800")}}})
		must(t, err)
		must(t, tx.Commit(t.Context()))
		wantRows(t, db, "SELECT * FROM gale_positions", "wordcount|lines||800", `wordcount|lines|b|{"offset":5}`)
	})
}

func TestNewerOrDamagedStateIsLeftUntouched(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		for damage, want := range map[string]string{
			"UPDATE gale_format SET version = 3":            "format version 3, which is newer",
			"DELETE FROM gale_format":                       "damaged: the table gale_format holds []",
			"DROP TABLE gale_format":                        "damaged: the table gale_format is missing",
			"DROP TABLE gale_positions":                     "damaged: the table gale_positions is missing",
			"ALTER TABLE gale_batches DROP COLUMN metadata": "damaged: the table gale_batches has no column metadata",
			"DELETE FROM gale_positions WHERE part = 'b'":   "damaged: gale_positions has lost 1 of",
			"UPDATE gale_positions SET position = ''":       "damaged: gale_positions has lost 2 of",
			"UPDATE gale_lanes SET epoch = 0":               `damaged: the lane "wordcount/lines"`,
			"UPDATE gale_lanes SET txid = -1":               `damaged: the lane "wordcount/lines"`,
		} {
			address, direct := loadFixture(t, b)
			exec(t, direct, damage)
			before := selectRows(t, direct, "SELECT * FROM gale_lanes")
			db, err := b.open(t.Context(), address, false)
			if err == nil {
				_, err = db.Claim(t.Context(), fixtureLane)
				db.Close()
			}
			wantError(t, err, b.name+": ", want)
			wantRows(t, direct, "SELECT * FROM gale_lanes", before...)
		}
	})
}

func TestDeletedPositionsDoNotCountTheInputAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		for name, c := range map[string]struct {
			source txn.Source[string]
			rows   string
		}{
			"one lane":           {txn.FromSlice([]string{"same", "same"}), ""},
			"lane per partition": {txn.Opaque(func(gale.Task) (twoPartitions, error) { return twoPartitions{}, nil }), " WHERE part = '1'"},
		} {
			db, topology := b.fresh(t), newTopology(name)
			txn.AddCommitter(topology, "out", txn.AddSpout(topology, "in", db, c.source, txn.BatchSize(1)).Shuffle(), countWords(db, "words"))
			must(t, topology.Run(t.Context()))
			must(t, topology.Run(t.Context()))
			exec(t, db, "DELETE FROM gale_positions"+c.rows)
			wantError(t, topology.Run(t.Context()), `lost 1 of the positions of spout "in"`, "reset the state")
			wantRows(t, db, "SELECT * FROM words", "same|2")

			exec(t, db, "DELETE FROM words")
			must(t, db.Reset(t.Context(), name))
			must(t, topology.Run(t.Context()))
			wantRows(t, db, "SELECT * FROM words", "same|2")
		}
	})
}

func TestReadOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		filled, _ := loadFixture(t, b)
		empty := b.create(t)
		direct := b.connect(t, empty)
		for lanes, address := range []string{empty, filled} {
			db, err := b.open(t.Context(), address, true)
			must(t, err)
			defer db.Close()
			states, err := db.Lanes(t.Context(), "wordcount")
			must(t, err)
			state, err := db.Load(t.Context(), fixtureLane)
			must(t, err)
			if len(states) != lanes || state.TxID != int64(7*lanes) {
				t.Errorf("got %d lanes and txid %d, want %d and %d", len(states), state.TxID, lanes, 7*lanes)
			}
			_, err = db.Claim(t.Context(), fixtureLane)
			wantError(t, err, "ReadOnly")
			wantError(t, db.Reset(t.Context(), "wordcount"), "ReadOnly")
			_, err = db.SQL().Exec("CREATE TABLE t (n INTEGER)")
			wantError(t, err, "read")
		}
		wantRows(t, direct, pick(b, "SELECT name FROM sqlite_schema", "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))
	})
}

// Workers start together on an empty database, and upsert the same rows of two tables in different orders.
func TestWorkersShareRowsWithoutDeadlock(t *testing.T) {
	const workers, batches, keys = 4, 6, 300
	onBoth(t, func(t *testing.T, b backend) {
		address := b.create(t)
		var running sync.WaitGroup
		for worker := range workers {
			running.Go(func() {
				if replays, err := countShuffled(t.Context(), b, address, worker, batches, keys); err != nil || replays > 0 {
					t.Errorf("worker %d: %d replays, error %v", worker, replays, err)
				}
			})
		}
		running.Wait()
		db := b.connect(t, address)
		wantRows(t, db, "SELECT count, count(*) FROM a GROUP BY count", fmt.Sprint(2*workers*batches, "|", keys))
		wantRows(t, db, "SELECT count, count(*) FROM b GROUP BY count", fmt.Sprint(workers*batches, "|", keys))
	})
}

func countShuffled(ctx context.Context, b backend, address string, worker, batches, keys int) (replays int64, err error) {
	db, err := b.open(ctx, address, false)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	var words []string
	for range batches {
		for _, key := range rand.Perm(keys) {
			words = append(words, strconv.Itoa(key))
		}
	}
	topology := newTopology(fmt.Sprint("worker", worker))
	in := txn.AddSpout(topology, "in", db, txn.FromSlice(words).Named(fmt.Sprint(worker)), txn.BatchSize(keys))
	tables := []string{"a", "b", "a"}
	for i := range tables {
		txn.AddCommitter(topology, fmt.Sprint("count", i), inTurn(in), countWords(db, tables[(i+worker)%len(tables)]), gale.Parallelism(2))
	}
	if err := topology.Run(ctx); err != nil {
		return 0, err
	}
	return topology.Stats().Component("in/coordinator").Lanes[0].Replays, nil
}

func TestConformance(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		count := func(t *testing.T, address, query string) (n int) {
			must(t, b.connect(t, address).SQL().QueryRow(query).Scan(&n))
			return n
		}
		b.create(t) // skips once for all the checks
		galetest.TestStore(t, galetest.StoreFixture{
			Create: func(t *testing.T) string {
				address := b.create(t)
				exec(t, b.connect(t, address), "CREATE TABLE results (n INTEGER)")
				return address
			},
			Open: func(t *testing.T, address string) txn.Store { return b.connect(t, address) },
			Size: func(t *testing.T, address string) int {
				return count(t, address, "SELECT (SELECT count(*) FROM gale_lanes) + (SELECT count(*) FROM gale_batches) + (SELECT count(*) FROM gale_positions)")
			},
			Write: func(ctx context.Context, tx txn.Tx) error {
				return sqldb.ExecIn(ctx, tx, "INSERT INTO results VALUES (1)")
			},
			Results: func(t *testing.T, address string) int { return count(t, address, "SELECT count(*) FROM results") },
		})
	})
}
