package txn_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// costlyStore is a store whose commits take time, and so are worth sharing.
type costlyStore struct {
	txn.KeyedStore
	fault func(step string, txid int64) error

	mu      sync.Mutex
	saves   int
	commits []int64 // the last txid of each transaction
}

func (s *costlyStore) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	s.mu.Lock()
	s.saves++
	s.mu.Unlock()
	return s.KeyedStore.Save(ctx, claim, batch)
}

func (s *costlyStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := s.KeyedStore.Begin(ctx, commit)
	if err != nil {
		return nil, err
	}
	return &costlyTx{tx.(txn.KeyedTx), s, commit.TxID}, nil
}

type costlyTx struct {
	txn.KeyedTx
	store *costlyStore
	txid  int64
}

func (tx *costlyTx) Continue(ctx context.Context, commit txn.Commit) error {
	tx.txid = commit.TxID
	return errors.Join(tx.store.fault("continue", tx.txid), tx.KeyedTx.(txn.SharedTx).Continue(ctx, commit))
}

func (tx *costlyTx) Commit(ctx context.Context) error {
	time.Sleep(10 * time.Millisecond)
	if err := tx.store.fault("commit", tx.txid); err != nil {
		return errors.Join(err, tx.Rollback(ctx))
	}
	tx.store.mu.Lock()
	defer tx.store.mu.Unlock()
	tx.store.commits = append(tx.store.commits, tx.txid)
	return errors.Join(tx.KeyedTx.Commit(ctx), tx.store.fault("answer", tx.txid))
}

// keptSum adds its input up in memory, and writes the sum only before a commit.
type keptSum struct {
	store  *costlyStore
	leaks  bool
	sum    int
	last   txn.Attempt
	writes int
	ids    map[int64]int64 // the last attempt's, by txid
}

var sumSpace = txn.Space{Topology: "t", Name: "sum"}

type summing struct {
	*keptSum
	attempt txn.Attempt
	added   int
}

func (s *summing) CanUndo()        {}
func (s *summing) Contained() bool { return !s.leaks }

func (s *summing) Execute(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
	s.added += n
	return nil
}

func (s *summing) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	time.Sleep(30 * time.Millisecond)
	a := s.attempt
	if a.ID <= s.ids[a.TxID] {
		return gale.Permanent(errors.New("an attempt's ID has not risen"))
	}
	s.ids[a.TxID] = a.ID
	if a.TxID != s.last.TxID+1 {
		s.sum = storedSum(s.store)
	}
	s.sum, s.last = s.sum+s.added, a
	if err := s.store.fault("finish", a.TxID); err != nil {
		return err
	}
	return txn.BeforeCommit(ctx, func(ctx context.Context) error {
		s.writes++
		return errors.Join(s.store.fault("write", a.TxID), txn.InTransaction(ctx, func(tx txn.Tx) error {
			row := txn.KeyRow{Value: []byte(strconv.Itoa(s.sum)), Due: event.Never, Wake: event.Never}
			keyed := tx.(txn.KeyedTx)
			return errors.Join(keyed.Describe(ctx, sumSpace, []byte("sum")), keyed.Write(ctx, sumSpace, txn.KeyChanges{Rows: []txn.KeyRow{row}}))
		}))
	})
}

func storedSum(store txn.KeyedStore) int {
	var row txn.KeyRow
	_ = store.ReadKeys(context.Background(), func(from txn.KeyReader) error {
		rows, err := from.Rows(context.Background(), sumSpace, []string{""})
		if len(rows) > 0 {
			row = rows[0]
		}
		return err
	})
	sum, _ := strconv.Atoi(string(row.Value))
	return sum
}

// countUp gives the numbers up to its end. It fills batches with few of them, by saying that they are large.
type countUp struct {
	end       int
	committed *int
}

func (countUp) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (c countUp) Read(ctx context.Context, _ string, from, limit int) (txn.Part[int, int], error) {
	return c.Reread(ctx, "", from, min(from+min(limit, 10), c.end))
}

func (c countUp) Reread(_ context.Context, _ string, from, to int) (part txn.Part[int, int], err error) {
	for n := from; n < to; n++ {
		part.Records = append(part.Records, n+1)
	}
	if part.End, part.Bytes = to, 16<<20; to == c.end {
		err = io.EOF
	}
	return part, err
}

func (c countUp) Committed(_ context.Context, _ string, position int) error {
	*c.committed = position
	return nil
}

func runKeptSum(t *testing.T, kept *keptSum, fault func(step string, txid int64) error, options ...gale.SpoutOption) error {
	const end = 400
	kept.store, kept.ids = &costlyStore{KeyedStore: txn.NewMemoryStore().(txn.KeyedStore), fault: fault}, map[int64]int64{}
	topology, told := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler))), 0
	source := txn.Partitioned[int, int](func(gale.Task) (countUp, error) { return countUp{end, &told}, nil })
	txn.AddCommitter(topology, "sum", txn.AddSpout(topology, "in", kept.store, source, options...).Global(), func(task gale.Task) (func(txn.Attempt) *summing, error) {
		_, err := txn.UseState(task, sumSpace)
		return func(a txn.Attempt) *summing { return &summing{keptSum: kept, attempt: a} }, err
	})
	err := topology.Run(t.Context())
	if got, want := storedSum(kept.store), told*(told+1)/2; got != want || err == nil && told != end {
		t.Errorf("the sum is %d, and the source was told of %d records of %d, whose sum is %d", got, told, end, want)
	}
	for _, c := range topology.Stats().Components {
		if len(c.Lanes) > 0 && c.Lanes[0].Records != int64(told) {
			t.Errorf("the stats count %d records, and %d are committed", c.Lanes[0].Records, told)
		}
	}
	return err
}

func noFault(string, int64) error { return nil }

func TestBatchesShareATransactionOnlyInAContainedLane(t *testing.T) {
	for name, c := range map[string]struct {
		leaks, shares bool
		size          int
	}{"contained": {shares: true}, "leaking": {leaks: true}, "sized": {size: 10}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				kept := &keptSum{leaks: c.leaks}
				if err := runKeptSum(t, kept, noFault, txn.BatchSize(c.size)); err != nil {
					t.Fatal(err)
				}
				// 40 batches and a provisional one. 16 commits' time holds 6 batches.
				commits, saves := 41, 40
				if c.shares {
					commits, saves = 9, 1
				}
				if s := kept.store; len(s.commits) != commits || kept.writes != commits || s.saves != saves || s.commits[0] != 1 {
					t.Errorf("%d writes and %d saves, and commits after txids %v; want %d commits and %d saves", kept.writes, s.saves, s.commits, commits, saves)
				}
			})
		})
	}
}

func TestAFaultInASharedTransactionLosesNothing(t *testing.T) {
	for _, step := range []string{"continue", "finish", "write", "commit", "answer"} {
		for name, cause := range map[string]error{"own": errors.New("no"), "outage": gale.Outage(errors.New("no")), "record": txn.Isolate(errors.New("no"))} {
			t.Run(step+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					faults := map[int64]bool{5: true, 20: true, 36: true}
					err := runKeptSum(t, new(keptSum), func(at string, txid int64) error {
						left := len(faults)
						maps.DeleteFunc(faults, func(from int64, _ bool) bool { return at == step && txid >= from })
						if len(faults) < left {
							return cause
						}
						return nil
					})
					if err != nil || len(faults) > 1 {
						t.Errorf("got %v, with the faults %v left", err, faults)
					}
				})
			})
		}
	}
}

func TestBatchesBeforeALastingFaultCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept, broken := new(keptSum), gale.Permanent(errors.New("broken"))
		err := runKeptSum(t, kept, func(step string, txid int64) error {
			if step == "finish" && txid == 5 {
				return broken
			}
			return nil
		})
		if sum := storedSum(kept.store); !errors.Is(err, broken) || sum != 40*41/2 {
			t.Errorf("got %v and the sum %d, want the fault and the sum of four batches", err, sum)
		}
	})
}

// slowCommitter takes a second over each batch, and notes how far the source has been read by then.
type slowCommitter struct {
	read  *atomic.Int64
	ahead *[]int64
}

func (slowCommitter) Execute(context.Context, int, *gale.Emitter[gale.None]) error { return nil }

func (c slowCommitter) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	time.Sleep(time.Second)
	*c.ahead = append(*c.ahead, c.read.Load())
	return nil
}

// slowReads takes a moment over each read, so that the first commit has begun before the second ends.
type slowReads struct {
	countUp
	read *atomic.Int64
}

func (s slowReads) Read(ctx context.Context, partition string, from, limit int) (txn.Part[int, int], error) {
	time.Sleep(time.Millisecond)
	s.read.Add(1)
	return s.countUp.Read(ctx, partition, from, limit)
}

func TestReadingGoesOnDuringACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := slowCommitter{new(atomic.Int64), new([]int64)}
		topology := gale.New("t")
		source := txn.Partitioned[int, int](func(gale.Task) (slowReads, error) { return slowReads{countUp{60, new(int)}, c.read}, nil })
		in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), source, txn.BatchSize(10), txn.MaxOpen(4))
		txn.AddCommitter(topology, "out", in.Global(), txn.PerAttempt(func(txn.Attempt) slowCommitter { return c }))
		if err := topology.Run(t.Context()); err != nil || !slices.Equal(*c.ahead, []int64{4, 5, 6, 6, 6, 6}) {
			t.Errorf("got %v, and %v batches read by the end of each commit; want four open ones", err, *c.ahead)
		}
	})
}
