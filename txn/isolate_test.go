package txn_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestIsolatedRecordBecomesALetterInTheSameCommit(t *testing.T) {
	const poison = 5
	refusal := txn.Isolate(gale.Permanent(errBoom))
	for _, where := range []string{"Execute", "FinishBatch", "Commit"} {
		t.Run(where, func(t *testing.T) {
			eachSource(t, 9, func(t *testing.T, source func(trap) txn.Source[int]) {
				var unnoticed bool // the open transaction holds the poison
				var singly list[int]
				db := newDatabase().with(func(_ context.Context, step string) error {
					if step == "Commit" && unnoticed {
						return refusal
					}
					return nil
				})
				job, began := newJob(), time.Now()
				in := txn.AddSpout(job, "in", db, source(nil), txn.BatchSize(3), gale.Retry(gale.RetryPolicy{Attempts: 1, Backoff: time.Hour, MaxBackoff: time.Hour}))
				out := txn.AddCommitter(job, "out", in.Shuffle(), script{
					execute: func(_ context.Context, b *scripted, n int) error {
						if where == "Execute" && n == poison && !b.Singly {
							return refusal
						}
						return nil
					},
					finish: func(ctx context.Context, b *scripted) error {
						at := slices.Index(b.tuples, poison)
						if unnoticed = at >= 0 && !b.Singly; unnoticed && where == "FinishBatch" {
							return refusal
						}
						if b.Singly {
							singly.add(int(b.TxID))
						}
						if at >= 0 && b.Singly {
							b.tuples = slices.Delete(b.tuples, at, at+1)
							if err := txn.Reject(ctx, b.out, gale.DeadLetter{Value: -poison, Cause: errBoom}); err != nil {
								return err
							}
						}
						return insert(ctx, b)
					},
				}.prepare)
				letters := gale.Convert(txn.DeadLetters.Of(out).Shuffle(), func(l gale.DeadLetter) int { return l.Value.(int) })
				txn.AddCommitter(job, "aside", letters, script{finish: insert}.prepare)
				mustRun(t, job)
				db.wantRows(t, []int{1, 2, 3, 4, -poison, 6, 7, 8, 9})
				want(t, "dead letters", job.Stats().Component("in/coordinator").DeadLetters, 1)
				want(t, "replays", laneStats(job)[0].Replays, 0)
				want(t, "errors", len(job.Stats().Component("out").Errors)+len(job.Stats().Component("in/coordinator").Errors), 0)
				want(t, "some batches went in bulk", len(singly.all()) < int(stateOf(t, db).TxID), true)
				want(t, "replayed at once", time.Since(began) < time.Minute, true)
			})
		})
	}
}

func TestIsolateInASinglyAttemptEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var singly list[bool]
		job := newJob()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(3)))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(_ context.Context, b *scripted) error {
			singly.add(b.Singly)
			return txn.Isolate(errBoom)
		}}.prepare)
		wantError(t, runJob(t, job), "txid 1", "boom")
		want(t, "attempts", singly.all(), []bool{false, true})
	})
}

func TestRejectingIsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob()
		in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(10)), gale.Retry(gale.RetryPolicy{Attempts: 1}))
		out := txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) (err error) {
			for _, n := range b.tuples {
				time.Sleep(10 * time.Second)
				err = errors.Join(err, txn.Reject(ctx, b.out, gale.DeadLetter{Value: n, Cause: errBoom}))
			}
			return err
		}}.prepare)
		txn.AddCommitter(job, "aside", gale.Convert(txn.DeadLetters.Of(out).Shuffle(), func(gale.DeadLetter) int { return 0 }), script{}.prepare)
		mustRun(t, job)
		want(t, "dead letters", job.Stats().Component("in/coordinator").DeadLetters, 10)
	})
}
