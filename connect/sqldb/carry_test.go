package sqldb_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// oneByOne fills a batch with each of its records.
type oneByOne []int64

func (oneByOne) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (o oneByOne) Read(_ context.Context, _ string, from, _ int) (txn.Part[int64, int], error) {
	if from == len(o) {
		return txn.Part[int64, int]{}, io.EOF
	}
	return txn.Part[int64, int]{Records: o[from : from+1], End: from + 1, Bytes: 32 << 20}, nil
}

// costlyState makes its lane's commits worth sharing, and counts them.
type costlyState struct{ commits *int }

func (costlyState) Contained() bool                                                { return true }
func (costlyState) Execute(context.Context, int64, *gale.Emitter[gale.None]) error { return nil }

func (c costlyState) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return txn.BeforeCommit(ctx, func(context.Context) error {
		if *c.commits++; *c.commits == 1 {
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	})
}

func TestBatchesInOneTransactionGiveWhatEachAloneWould(t *testing.T) {
	const big = math.MaxInt64 / 5 * 2
	for name, c := range map[string]struct {
		amounts oneByOne
		sum     int64
		refused int
	}{
		"small": {oneByOne{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 55, 0},
		// The third goes out of range, although the sum of all does not.
		"near the limit": {oneByOne{big, big, big, -big, -big, 1, 2, 3, 4, 5}, 15, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, b backend) {
				db, commits := b.fresh(t), 0
				topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
				in := txn.AddSpout(topology, "in", db, txn.Opaque[int64, int](func(gale.Task) (oneByOne, error) { return c.amounts, nil }))
				txn.AddCommitter(topology, "state", in.Global(), func(task gale.Task) (func(txn.Attempt) costlyState, error) {
					_, err := txn.UseState(task, txn.SpaceOf(task, "state"))
					return func(txn.Attempt) costlyState { return costlyState{&commits} }, err
				})
				key, amount := sqldb.Text("k", func(int64) string { return "k" }).Key(), sqldb.Int("amount", func(n int64) int64 { return n })
				sums := txn.AddCommitter(topology, "sums", in.Shuffle(), sqldb.Upsert(db, "sums", key, amount.Sum()), gale.Parallelism(2))
				txn.AddCommitter(topology, "counts", in.Shuffle(), sqldb.Upsert(db, "counts", key, sqldb.Count[int64]("n")))
				txn.AddCommitter(topology, "last", in.Global(), sqldb.Upsert(db, "last", key, amount.Replace()))
				txn.AddCommitter(topology, "all", in.Shuffle(), sqldb.Insert(db, "amounts", amount))
				txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(sums).Global(), sqldb.DeadLetterCommitter(db, "letters"))
				must(t, topology.Run(t.Context()))
				wantRows(t, db, "SELECT s.amount, n, l.amount, (SELECT count(*) FROM amounts), (SELECT count(*) FROM letters) FROM sums s, counts, last l",
					fmt.Sprintf("%d|10|%d|10|%d", c.sum, c.amounts[9], c.refused))
				if c.refused == 0 && commits >= len(c.amounts) {
					t.Errorf("%d commits, want fewer than batches", commits)
				}
			})
		})
	}
}
