package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func relay(_ context.Context, n int, out *gale.Emitter[int]) error {
	out.Emit(n)
	return nil
}

func TestAttemptsRiseAcrossReplaysAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := txn.NewMemoryStore()
		var seen list[string]
		for run := range 3 {
			job := newJob()
			in := txn.AddSpout(job, "in", store, txn.FromSlice(upTo(3)), txn.BatchSize(1), txn.MaxOpen(1), gale.Retry(gale.RetryPolicy{Attempts: 2}))
			gale.AddBasicBolt(job, "look", in.Shuffle(), gale.Func(func(ctx context.Context, n int, _ *gale.Emitter[int]) error {
				a, ok := txn.AttemptOf(ctx)
				if !ok || a.Lane != theLane || a.Lineage == "" || a.Opaque {
					t.Errorf("attempt %+v, %v", a, ok)
				}
				if seen.add(fmt.Sprint(n, " ", a.TxID, " ", a.ID)); n == 2 && run < 2 {
					return errBoom
				}
				return nil
			}))
			want(t, "the run failed", runJob(t, job) != nil, run < 2)
		}
		want(t, "record, txid and id", seen.all(), []string{"1 1 1000001", "2 2 1000001", "2 2 1000002", "2 2 2000001", "2 2 2000002", "2 2 3000001", "3 3 3000001"})
		if _, ok := txn.AttemptOf(t.Context()); ok {
			t.Error("there is an attempt outside any batch")
		}
	})
}

func TestLateTuplesOfAnOldAttemptReachNoNewerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notes list[string]
		job := newJob()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(2)), gale.MessageTimeout(time.Second))
		late := gale.AddBasicBolt(job, "late", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
			if a, _ := txn.AttemptOf(ctx); nameOf(a) == "1.1" && n == 2 {
				time.Sleep(1500 * time.Millisecond)
				n = 99
			}
			return relay(ctx, n, out)
		}))
		txn.AddCommitter(job, "out", late.Shuffle(), noting(&notes).prepare)
		mustRun(t, job)
		want(t, "finished", notes.all(), []string{"1.2 [1 2]"})
	})
}

// gaps has a record, then a batch with none, then another record.
type gaps struct{}

func (gaps) Plan(_ context.Context, previous, _ int) (int, int, error) {
	if previous == 3 {
		return 0, 0, io.EOF
	}
	return previous + 1, (previous + 1) % 2, nil
}

func (gaps) EmitBatch(_ context.Context, n int, out *gale.Emitter[int]) error {
	if n != 2 {
		out.Emit(n)
	}
	return nil
}

func TestEveryTaskFinishesEveryBatchOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bolt, committer list[string]
		job := newJob()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.Exact(just(gaps{}), just(gaps{})))
		mid := txn.AddBatchBolt(job, "mid", in.Global(), noting(&bolt).prepare, gale.Parallelism(2))
		txn.AddCommitter(job, "out", mid.Global(), noting(&committer).prepare, gale.Parallelism(2))
		mustRun(t, job)
		all := []string{"1.1 [1]", "1.1 []", "2.1 []", "2.1 []", "3.1 [3]", "3.1 []"}
		want(t, "batch bolt", sorted(bolt.all()), all)
		want(t, "committer", sorted(committer.all()), all)
	})
}

type markedBolt struct{ *scripted }

func (markedBolt) CommitPhase() {}

func TestBatchesProcessTogetherAndCommitInOrder(t *testing.T) {
	for _, marking := range []string{"builder", "interface"} {
		bubble(t, marking, func(t *testing.T) {
			var processed, committed list[string]
			job := newJob()
			in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(6)), txn.BatchSize(1), txn.MaxOpen(4))
			// Each record has a task of its own, and the earlier ones take longer.
			own := in.Custom(func(_ gale.Task, tasks []int) func(int) []int { return func(n int) []int { return tasks[n-1 : n] } })
			slow := gale.AddBasicBolt(job, "slow", own, gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
				time.Sleep(time.Duration(7-n) * time.Second)
				processed.add(fmt.Sprint(n))
				return relay(ctx, n, out)
			}), gale.Parallelism(6))
			if marking == "builder" {
				txn.AddCommitter(job, "out", slow.Shuffle(), noting(&committed).prepare)
			} else {
				txn.AddBatchBolt(job, "out", slow.Shuffle(), txn.PerAttempt(func(a txn.Attempt) markedBolt {
					return markedBolt{&scripted{script: noting(&committed), Attempt: a}}
				}))
			}
			mustRun(t, job)
			want(t, "processed", strings.Join(processed.all(), " "), "4 3 2 1 6 5")
			want(t, "committed", committed.all(), []string{"1.1 [1]", "2.1 [2]", "3.1 [3]", "4.1 [4]", "5.1 [5]", "6.1 [6]"})
			want(t, "kind", job.Stats().Component("out").Kind, gale.KindCommitter)
		})
	}
}

func TestAllBelowACommitterFinishInItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps list[string]
		db := newDatabase().with(func(_ context.Context, step string) error {
			if step == "after Begin" || step == "Commit" {
				steps.add(step)
			}
			return nil
		})
		named := script{finish: func(ctx context.Context, b *scripted) error {
			steps.add(fmt.Sprint(b.task.Component, b.tuples, insert(ctx, b) == nil))
			return nil
		}}
		job := newJob()
		in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(2)), txn.BatchSize(1), txn.MaxOpen(1))
		first := txn.AddCommitter(job, "first", in.Shuffle(), named.prepare)
		basic := gale.AddBasicBolt(job, "basic", first.Shuffle(), gale.Func(relay))
		second := txn.AddCommitter(job, "second", basic.Shuffle(), named.prepare)
		early := txn.AddBatchBolt(job, "early", in.Shuffle(), named.prepare)
		txn.AddBatchBolt(job, "both", gale.Merge(early.Shuffle(), second.Shuffle()), named.prepare)
		mustRun(t, job)
		want(t, "each step, and whether it had the transaction", steps.all(), []string{
			"early[1] false", "after Begin", "first[1] true", "second[1] true", "both[1 1] true", "Commit",
			"early[2] false", "after Begin", "first[2] true", "second[2] true", "both[2 2] true", "Commit",
		})
	})
}

func TestGroupingsAndNamedStreams(t *testing.T) {
	const side gale.Side[int] = "side"
	for name, c := range map[string]struct {
		input  func(main gale.Stream[int]) gale.Input[int]
		copies int
	}{
		"shuffle":     {gale.Stream[int].Shuffle, 1},
		"global":      {gale.Stream[int].Global, 1},
		"all":         {gale.Stream[int].All, 3},
		"direct":      {gale.Stream[int].Direct, 1},
		"key":         {func(s gale.Stream[int]) gale.Input[int] { return s.ByKey(byValue) }, 1},
		"partial key": {func(s gale.Stream[int]) gale.Input[int] { return s.PartialKey(byValue) }, 1},
		"custom": {func(s gale.Stream[int]) gale.Input[int] {
			return s.Custom(func(_ gale.Task, tasks []int) func(int) []int { return func(int) []int { return tasks[1:] } })
		}, 2},
		"two streams": {func(s gale.Stream[int]) gale.Input[int] { return gale.Merge(s.Shuffle(), side.Of(s).All()) }, 4},
	} {
		bubble(t, name, func(t *testing.T) {
			db, job := newDatabase(), newJob()
			in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(50)), txn.BatchSize(7), gale.Parallelism(2))
			mid := txn.AddBatchBolt(job, "mid", in.Shuffle(), script{
				execute: func(_ context.Context, b *scripted, n int) error {
					if name == "two streams" {
						side.Emitter(b.out).Emit(n)
					}
					return nil
				},
				finish: func(_ context.Context, b *scripted) error {
					if name == "direct" {
						out, _ := b.task.Plan().Component("out")
						for _, n := range b.tuples {
							b.out.To(out.Tasks[n%3]).Emit(n)
						}
						b.tuples = nil
					}
					if b.name() == "3.1" {
						return errBoom
					}
					return nil
				},
			}.prepare, gale.Parallelism(2))
			txn.AddCommitter(job, "out", c.input(mid), script{finish: insert}.prepare, gale.Parallelism(3))
			mustRun(t, job)
			db.wantRows(t, slices.Repeat(upTo(50), c.copies))
		})
	}
}

func TestInjectSeesOnlyTuples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen list[int]
		job := copyJob(newDatabase(), txn.FromSlice(upTo(2)))
		galetest.Inject(job, "out", func(n int) error { seen.add(n); return nil })
		galetest.Run(t, job)
		want(t, "seen", seen.all(), upTo(2))
	})
}

func TestAbandonedInstancesAreTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events list[string]
		job := newJob(gale.DrainTimeout(time.Second))
		in := txn.AddSpout(job, "in", newUnhurriedDatabase(), txn.FromSlice(upTo(3)), txn.BatchSize(1))
		txn.AddCommitter(job, "out", in.Shuffle(), script{
			finish: func(ctx context.Context, b *scripted) error {
				time.Sleep(time.Millisecond)
				switch events.add("finish " + b.name()); b.name() {
				case "1.1":
					return errBoom
				case "2.2":
					<-ctx.Done()
					return ctx.Err()
				}
				return nil
			},
			abandon: func(b *scripted, cause error) {
				events.add(fmt.Sprint("abandon ", b.name(), " ", errors.Is(cause, errBoom)))
				panic("even this does no harm")
			},
		}.prepare)
		stop := start(t, job)
		time.Sleep(time.Second)
		wantError(t, stop(), `before txid 2 of lane "job/in" committed`)
		want(t, "events", sorted(events.all()), []string{
			"abandon 1.1 true", "abandon 2.1 true", "abandon 2.2 false", "abandon 3.1 true", "abandon 3.2 false",
			"finish 1.1", "finish 1.2", "finish 2.2",
		})
	})
}

func TestInTransactionNeverWaitsForAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 200_000
		var received atomic.Int64
		lent := make(chan struct{})
		job := newJob()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(1)), gale.Retry(gale.RetryPolicy{Attempts: 1}))
		out := txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			defer close(lent)
			return txn.InTransaction(ctx, func(txn.Tx) error {
				for n := range flood {
					b.out.Emit(n)
				}
				return nil
			})
		}}.prepare)
		gale.AddBasicBolt(job, "stuck", out.Shuffle(), gale.Func(func(ctx context.Context, _ int, _ *gale.Emitter[int]) error {
			select {
			case <-lent:
				received.Add(1)
			case <-ctx.Done():
			}
			return nil
		}))
		mustRun(t, job)
		want(t, "received", received.Load(), flood+1)
	})
}

func TestTransactionIsLentToOneTaskAtATimeAndOnlyInItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept list[context.Context]
		job, began := newJob(), time.Now()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(1)))
		txn.AddCommitter(job, "out", in.Shuffle(), script{
			execute: func(ctx context.Context, _ *scripted, _ int) error {
				kept.add(ctx)
				return nil
			},
			finish: func(ctx context.Context, _ *scripted) error {
				kept.add(ctx)
				return txn.InTransaction(ctx, func(txn.Tx) error { time.Sleep(time.Second); return nil })
			},
		}.prepare, gale.Parallelism(4))
		mustRun(t, job)
		want(t, "time", time.Since(began).Round(time.Second), 4*time.Second)
		use := func(txn.Tx) error { return nil }
		wantError(t, txn.InTransaction(kept.all()[0], use), "only to FinishBatch in the commit phase")
		wantError(t, txn.InTransaction(context.WithoutCancel(kept.all()[1]), use), "has ended")
	})
}

func TestDeadLettersCommitWithTheirBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, job, records := newDatabase(), newJob(), newTopic(4, "a")
		records.add("a", -5)
		in := txn.AddSpout(job, "in", db, records.partitioned(), txn.BatchSize(3))
		good := gale.AddBasicBolt(job, "check", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
			if n == 2 {
				return txn.Reject(ctx, out, gale.DeadLetter{Value: -2, Origin: "record 2", Cause: errBoom})
			}
			return relay(ctx, n, out)
		}))
		letters := gale.Convert(gale.Merge(txn.DeadLetters.Of(in).Shuffle(), txn.DeadLetters.Of(good).Shuffle()), func(l gale.DeadLetter) int {
			want(t, "component", l.Component, map[any]string{-2: "check", -5: "in"}[l.Value])
			return l.Value.(int)
		})
		txn.AddCommitter(job, "aside", letters, script{finish: insert}.prepare)
		txn.AddCommitter(job, "out", good.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			if time.Sleep(time.Second); b.ID%1_000_000 <= b.TxID {
				return errBoom
			}
			return insert(ctx, b)
		}}.prepare)
		mustRun(t, job)
		db.wantRows(t, []int{1, -2, 3, 4, -5})
		stats := job.Stats().Component("in/coordinator")
		want(t, "dead letters", stats.DeadLetters, 2)
		want(t, "the last", stats.RecentDeadLetters[1].Origin+": "+stats.RecentDeadLetters[1].Cause, "record -5: unreadable")
	})
}

func TestBadRecordWithNowhereToGoEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := newDatabase(), newTopic(3, "a")
		records.add("a", -4)
		wantError(t, runJob(t, copyJob(db, records.partitioned(), txn.BatchSize(2))), "txid 2", "record -4: unreadable", `txn.DeadLetters of "in"`)
		db.wantRows(t, upTo(2))
		records.records["a"][3] = 4
		mustRun(t, copyJob(db, records.partitioned()))
		db.wantRows(t, upTo(4))
	})
}

func TestOnCloseRunsAfterTheLastAttemptOrAFailedPrepare(t *testing.T) {
	for _, prepared := range []error{nil, errBoom} {
		synctest.Test(t, func(t *testing.T) {
			var notes list[string]
			job, closing := newJob(), errors.New("cannot close")
			in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(1)))
			txn.AddCommitter(job, "out", in.Shuffle(), func(task gale.Task) (func(txn.Attempt) *scripted, error) {
				txn.OnClose(task, func() error { notes.add("first"); return closing })
				txn.OnClose(task, func() error { notes.add("second"); return nil })
				newBolt, _ := noting(&notes).prepare(task)
				return newBolt, prepared
			})
			want(t, "the error is returned", errors.Is(runJob(t, job), closing), true)
			if calls := []string{"1.1 [1]", "second", "first"}; prepared == nil {
				want(t, "calls", notes.all(), calls)
			} else {
				want(t, "calls", notes.all(), calls[1:])
			}
		})
	}
}
