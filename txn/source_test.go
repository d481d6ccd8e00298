package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestMetadataIsStoredBeforeAnyEmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps list[string]
		note := func(_ context.Context, step string) error {
			switch step {
			case "Save":
				time.Sleep(time.Second)
			case "after Save", "EmitBatch":
				steps.add(step)
			}
			return nil
		}
		mustRun(t, copyJob(newDatabase().with(note), countTo(2, note), gale.Parallelism(2)))
		want(t, "steps", steps.all(), []string{"after Save", "EmitBatch", "EmitBatch"})
	})
}

func TestReplayAfterARestart(t *testing.T) {
	for name, c := range map[string]struct {
		source func(*topic) txn.Source[int]
		replay []string
	}{
		"exact":       {func(*topic) txn.Source[int] { return txn.FromSlice(upTo(7)) }, []string{"2.1 [3 4]", "3.1 [5 6]", "4.1 [7]"}},
		"partitioned": {(*topic).partitioned, []string{"2.1 [3 4]", "3.1 [5 6]", "4.1 [7]"}},
		"opaque":      {(*topic).opaque, []string{"2.1 [3 4 5 6 7]"}},
	} {
		bubble(t, name, func(t *testing.T) {
			store, records := txn.NewMemoryStore(), newTopic(7, "a", "b")
			job := newJob()
			in := txn.AddSpout(job, "in", store, c.source(records), txn.BatchSize(2), txn.MaxOpen(9))
			txn.AddCommitter(job, "out", in.Shuffle(), script{
				execute: func(context.Context, *scripted, int) error { time.Sleep(time.Second); return nil },
				finish: func(_ context.Context, b *scripted) error {
					if want(t, "opaque", b.Opaque, name == "opaque"); b.TxID == 2 {
						return gale.Permanent(errBoom)
					}
					return nil
				},
			}.prepare)
			wantError(t, runJob(t, job), "txid 2")

			var notes list[string]
			job = newJob()
			in = txn.AddSpout(job, "in", store, c.source(records), txn.BatchSize(50), gale.Parallelism(3))
			txn.AddCommitter(job, "out", in.Shuffle(), noting(&notes).prepare)
			mustRun(t, job)
			want(t, "batches", notes.all(), c.replay)
		})
	}
}

func TestLatePartitionJoinsOnlyAnOpaqueReplay(t *testing.T) {
	for name, batches := range map[string][]string{"partitioned": {"1.1 [1]", "1.2 [1]", "2.1 [2]"}, "opaque": {"1.1 [1]", "1.2 [1 2]"}} {
		bubble(t, name, func(t *testing.T) {
			var notes list[string]
			job, records := newJob(), newEndlessTopic(1, "old")
			source := map[string]txn.Source[int]{"partitioned": records.partitioned(), "opaque": records.opaque()}[name]
			in := txn.AddSpout(job, "in", txn.NewMemoryStore(), source, gale.Parallelism(2))
			txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
				if _ = noting(&notes).finish(ctx, b); b.name() == "1.1" {
					records.add("new", 2)
					return errBoom
				}
				return nil
			}}.prepare)
			start(t, job)
			time.Sleep(time.Minute)
			want(t, "batches", notes.all(), batches)
		})
	}
}

func TestInputThatChangedUnderTheStoreEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		wantError(t, runJob(t, copyJob(db.with(failing("Begin", errBoom)), newTopic(4, "a").partitioned())), "opening the transaction: boom")
		wantError(t, runJob(t, copyJob(db, newTopic(3, "a").partitioned())), `partition "a" had 4 records`, "now has 3")

		db = newDatabase()
		mustRun(t, copyJob(db, txn.FromSlice(upTo(4))))
		wantError(t, runJob(t, copyJob(db, txn.FromSlice(upTo(3)))), "the slice has only 3")
		mustRun(t, copyJob(db, txn.FromSlice(upTo(6))))
		db.wantRows(t, upTo(6))
	})
}

// trickle is an exact source that never ends.
type trickle struct{ counter }

func (s trickle) Plan(ctx context.Context, previous [2]int, limit int) ([2]int, int, error) {
	batch, n, _ := s.counter.Plan(ctx, previous, limit)
	return batch, n, nil
}

func TestBatchesCloseByTimeAndIdleWritesNothing(t *testing.T) {
	for _, kind := range []string{"exact", "partitioned", "opaque"} {
		bubble(t, kind, func(t *testing.T) {
			var last, calls atomic.Int64
			records := newEndlessTopic(0)
			exact := just(trickle{counter{last: func() int { return int(last.Load()) }, task: gale.Task{Count: 1}}})
			source := map[string]txn.Source[int]{"exact": txn.Exact(exact, exact), "partitioned": records.partitioned(), "opaque": records.opaque()}[kind]
			db := newDatabase().with(func(context.Context, string) error { calls.Add(1); return nil })
			job := copyJob(db, source)
			start(t, job)
			for round := range 2 {
				synctest.Wait()
				before := calls.Load()
				time.Sleep(time.Minute)
				want(t, "calls to the store", calls.Load(), before)
				for range 2 {
					records.add("a", int(last.Add(1)))
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(300 * time.Millisecond)
				db.wantRows(t, upTo(2*round+2))
				want(t, "commits", laneStats(job)[0].Commits, int64(round+1))
			}
		})
	}
}

// reading is a source with one partition, made of its Read.
type reading[P any] func(from P, limit int) (txn.Part[int, P], error)

func (reading[P]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (f reading[P]) Read(_ context.Context, _ string, from P, limit int) (txn.Part[int, P], error) {
	return f(from, limit)
}

func (f reading[P]) source() txn.Source[int] { return txn.Opaque(just(f)) }

func TestBatchesCloseByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := copyJob(newDatabase(), reading[int](func(from, _ int) (txn.Part[int, int], error) {
			if from == 6 {
				return txn.Part[int, int]{}, io.EOF
			}
			return txn.Part[int, int]{Records: []int{from}, End: from + 1, Bytes: 8 << 20}, nil
		}).source())
		mustRun(t, job)
		want(t, "commits", laneStats(job)[0].Commits, 3)
	})
}

func TestASourceIsAskedForNoMoreThanABatchMayWeigh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records, fit = 2000, 100
		most := 0
		mustRun(t, copyJob(newDatabase(), reading[int](func(from, limit int) (txn.Part[int, int], error) {
			if most = max(most, limit); from == records {
				return txn.Part[int, int]{}, io.EOF
			}
			n := min(limit, records-from)
			return txn.Part[int, int]{Records: upTo(n), End: from + n, Bytes: n * (16 << 20 / fit)}, nil
		}).source()))
		want(t, "the largest read", most, fit+1)
	})
}

func endingAt[P any](end P) txn.Source[int] {
	return reading[P](func(P, int) (txn.Part[int, P], error) { return txn.Part[int, P]{Records: []int{1}, End: end}, io.EOF }).source()
}

func TestSourceMistakesEndTheRun(t *testing.T) {
	type hidden struct{ n int }
	for problem, source := range map[string]txn.Source[int]{
		"stayed at position 0":    endingAt(0),
		"in exported fields":      endingAt(hidden{1}),
		"cannot be stored: json":  endingAt(make(chan int)),
		"text that is not UTF-8":  endingAt("caf\xe9.txt"),
		"use concrete types":      endingAt[any](1<<60 + 1),
		`name "a\x00" cannot be`:  newTopic(1, "a\x00").opaque(),
		"txid 1: connection: EOF": countTo(1, failing("Plan", fmt.Errorf("connection: %w", io.EOF))),
		"panic: boom":             countTo(1, func(context.Context, string) error { panic(errBoom) }),
		"boom":                    txn.Opaque(func(gale.Task) (*consumer, error) { return nil, errBoom }),
	} {
		bubble(t, problem, func(t *testing.T) {
			db := newDatabase()
			wantError(t, runJob(t, copyJob(db, source)), problem)
			db.wantRows(t, nil)
		})
	}
}

func TestSourceMayChangeThePositionItIsGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		mustRun(t, copyJob(db, reading[map[string]int](func(at map[string]int, _ int) (part txn.Part[int, map[string]int], err error) {
			if at == nil {
				at = map[string]int{}
			}
			if at["n"]++; at["n"] == 3 {
				err = io.EOF
			}
			return txn.Part[int, map[string]int]{Records: []int{at["n"]}, End: at}, err
		}).source()))
		db.wantRows(t, upTo(3))
	})
}

type listener struct {
	consumer
	events *list[string]
}

func (l *listener) Committed(_ context.Context, partition string, position int) error {
	l.events.add(fmt.Sprint(partition, position))
	return errBoom
}

func (l *listener) Close() error {
	l.events.add("closed")
	return nil
}

func TestSourceHearsOfCommitsAndIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events list[string]
		db := newDatabase()
		for _, n := range []int{3, 4} {
			mustRun(t, copyJob(db, txn.Partitioned(just(&listener{consumer{topic: newTopic(n, "a")}, &events})), txn.BatchSize(2)))
		}
		want(t, "events", events.all(), []string{"a2", "a3", "closed", "a3", "a4", "closed"})
	})
}

func TestBatchSizeGrowsWithFastBolts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		job := copyJob(db, txn.FromSlice(upTo(100_000)))
		mustRun(t, job)
		if commits := laneStats(job)[0].Commits; commits < 4 || commits > 12 || len(db.rows.all()) != 100_000 {
			t.Errorf("%d rows in %d commits", len(db.rows.all()), commits)
		}
	})
}

func TestSlowBoltNeedsNoTuning(t *testing.T) {
	for name, c := range map[string]struct {
		records, fast int
		each          time.Duration
		replays       bool
	}{
		"10 ms":          {3000, 0, 10 * time.Millisecond, false},
		"400 ms":         {300, 0, 400 * time.Millisecond, false},
		"2 s":            {200, 0, 2 * time.Second, false},
		"suddenly 50 ms": {4000, 1000, 50 * time.Millisecond, true},
	} {
		bubble(t, name, func(t *testing.T) {
			db, job := newDatabase(), newJob()
			in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(c.records)))
			slow := gale.AddBasicBolt(job, "slow", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
				if n > c.fast {
					time.Sleep(c.each)
				}
				return relay(ctx, n, out)
			}))
			txn.AddCommitter(job, "out", slow.Shuffle(), script{finish: insert}.prepare)
			mustRun(t, job)
			db.wantRows(t, upTo(c.records))
			if !c.replays {
				want(t, "replays", laneStats(job)[0].Replays, 0)
			}
		})
	}
}

func TestMemoryAndBookkeepingAreFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const early, late = 200, 2000 // txids
		var heap, open list[int]
		store, job := txn.NewMemoryStore(), newJob()
		db := &database{store, new(list[int]), func(_ context.Context, step string) error {
			if step != "after Commit" {
				return nil
			}
			state := stateOf(t, store)
			if open.add(len(state.Open)); state.TxID == early || state.TxID == late {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				heap.add(int(memory.HeapAlloc))
			}
			return nil
		}}
		in := txn.AddSpout(job, "in", db, newTopic(20*late, "a", "b").partitioned(), txn.BatchSize(20))
		flaky := script{finish: func(_ context.Context, b *scripted) error {
			if b.TxID%10 == 0 && b.ID%1_000_000 == 1 {
				return errors.New("flaky")
			}
			return nil
		}}
		txn.AddCommitter(job, "out", txn.AddBatchBolt(job, "mid", in.Shuffle(), flaky.prepare).Shuffle(), flaky.prepare)
		mustRun(t, job)
		// An attempt that is kept takes a kilobyte.
		if grown := heap.all()[1] - heap.all()[0]; grown > 250*(late-early) {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		want(t, "most batches left open by a commit", slices.Max(open.all()) <= 2, true)
		want(t, "open at the end", len(stateOf(t, store).Open), 0)
	})
}
