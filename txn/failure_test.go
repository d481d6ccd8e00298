package txn_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestFailureReplaysTheBatchAndTheLaterOnes(t *testing.T) {
	for cause, fail := range map[string]func(context.Context) error{
		`": boom`:     func(context.Context) error { return errBoom },
		"panic: boom": func(context.Context) error { panic(errBoom) },
		"timed out":   hang,
	} {
		for _, place := range []string{"basic", "mid Execute", "mid FinishBatch", "out Execute", "out FinishBatch"} {
			bubble(t, place+"/"+cause, func(t *testing.T) {
				at := func(ctx context.Context, here string) error {
					if a, _ := txn.AttemptOf(ctx); here == place && nameOf(a) == "2.1" {
						time.Sleep(time.Millisecond) // until the third has begun
						return fail(ctx)
					}
					return nil
				}
				var log strings.Builder
				var committed list[string]
				db, job, began := newUnhurriedDatabase(), newJob(gale.Logger(slog.New(slog.NewTextHandler(&log, nil)))), time.Now()
				in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(3)), txn.BatchSize(1))
				basic := gale.AddBasicBolt(job, "basic", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
					out.Emit(n)
					return at(ctx, "basic")
				}))
				bolt := script{
					execute: func(ctx context.Context, b *scripted, _ int) error { return at(ctx, b.task.Component+" Execute") },
					finish: func(ctx context.Context, b *scripted) error {
						if err := at(ctx, b.task.Component+" FinishBatch"); err != nil || b.task.Component == "mid" {
							return err
						}
						committed.add(b.name())
						return insert(ctx, b)
					},
				}
				txn.AddCommitter(job, "out", txn.AddBatchBolt(job, "mid", basic.Shuffle(), bolt.prepare).Shuffle(), bolt.prepare)
				mustRun(t, job)
				db.wantRows(t, upTo(3))
				if !strings.Contains(log.String(), "replaying txid") {
					t.Errorf("the log has no replay: %s", &log)
				}
				wantError(t, fmt.Errorf("%v", job.Stats().Component("in/coordinator").Errors), "replaying txid", strings.Fields(place)[0], cause)
				if cause != "timed out" { // a task that hangs may hold up the first batch too
					want(t, "committed", committed.all(), []string{"1.1", "2.2", "3.2"})
					want(t, "replays", laneStats(job)[0].Replays, 2)
					want(t, "replayed at once", time.Since(began) < 50*time.Millisecond, true)
				}
			})
		}
	}
}

func TestRepeatedFailuresBackOffAndEndTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries list[time.Duration]
		db, job, began := newDatabase(), newJob(), time.Now()
		in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(3)), txn.BatchSize(1), gale.Retry(gale.RetryPolicy{Attempts: 5, Backoff: time.Second, MaxBackoff: 3 * time.Second}))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			if b.TxID == 2 {
				tries.add(time.Since(began).Round(100*time.Millisecond) / time.Second)
				return errors.Join(insert(ctx, b), errBoom)
			}
			return insert(ctx, b)
		}}.prepare)
		err := runJob(t, job)
		wantError(t, err, "txid 2", `bolt "out"`, "boom", "5 failures in a row")
		if failed, ok := errors.AsType[*txn.BatchError](err); !ok || nameOf(failed.Attempt) != "2.5" || !errors.Is(err, errBoom) {
			t.Errorf("%v does not wrap the attempt and its cause", err)
		}
		want(t, "seconds", tries.all(), []time.Duration{0, 0, 1, 3, 6})
		db.wantRows(t, upTo(1))
	})
}

func TestOnlyABatchsOwnFailuresCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, job, failures := newDatabase(), newJob(), map[int64]int{}
		in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(5)), txn.BatchSize(1), gale.Retry(gale.RetryPolicy{Attempts: 3}))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			if failures[b.TxID]++; failures[b.TxID] < 3 {
				return errBoom
			}
			return insert(ctx, b)
		}}.prepare)
		mustRun(t, job)
		db.wantRows(t, upTo(5))
	})
}

// poisonedJob fails for good on record 3, while the earlier batches are slow to commit.
func poisonedJob(db *database) *gale.Topology {
	job := newJob()
	in := txn.AddSpout(job, "in", db, txn.FromSlice(upTo(5)), txn.BatchSize(1))
	checked := gale.AddBasicBolt(job, "check", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
		if n == 3 {
			return gale.Permanent(errBoom)
		}
		return relay(ctx, n, out)
	}))
	txn.AddCommitter(job, "out", checked.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
		time.Sleep(time.Second)
		return insert(ctx, b)
	}}.prepare)
	return job
}

func TestPermanentErrorEndsTheRunAfterTheEarlierBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		err := runJob(t, poisonedJob(db))
		want(t, "the error", fmt.Sprint(err), `gale: spout "in": txid 3: bolt "check": boom`)
		failed, ok := errors.AsType[*txn.BatchError](err)
		if !ok {
			t.Fatalf("%v is no BatchError", err)
		}
		failed.Attempt.Lane.Partition = "b"
		want(t, "in a partition's lane", failed.Error(), `txid 3 of partition "b": bolt "check": boom`)
		db.wantRows(t, upTo(2))
	})
}

func TestPermanentErrorOutlastsTheDrainDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := start(t, poisonedJob(newDatabase().with(failing("Commit", errDown))))
		time.Sleep(time.Minute)
		wantError(t, stop(), `bolt "check": boom`, "before txid 1")
	})
}

// failing is a trap that always fails one step.
func failing(step string, err error) trap {
	return func(_ context.Context, at string) error {
		if at == step {
			return err
		}
		return nil
	}
}

func TestAMinutesOutageLosesNothing(t *testing.T) {
	for name, steps := range map[string][]string{
		"store at the start": {"Load", "Claim"},
		"store":              {"Load", "Save", "Begin", "Commit", "Rollback"},
		"silent store":       {"Load", "Save", "Begin", "Commit", "Rollback"},
		"commits":            {"Commit"},
		"source":             {"Plan", "Partitions", "Read"},
		"reads":              {"EmitBatch", "Read"},
		"committer":          {"FinishBatch"},
		"silent committer":   {"FinishBatch"},
	} {
		t.Run(name, func(t *testing.T) {
			eachSource(t, 40, func(t *testing.T, source func(trap) txn.Source[int]) {
				from := time.Now().Add(2500 * time.Millisecond)
				if name == "store at the start" {
					from = time.Now()
				}
				down := func(ctx context.Context, step string) error {
					switch since := time.Since(from); {
					case since < 0 || since > time.Minute || !slices.Contains(steps, step):
						return nil
					case strings.HasPrefix(name, "silent"):
						return hang(ctx)
					}
					return errDown
				}
				db, job := newDatabase().with(down), newJob()
				in := txn.AddSpout(job, "in", db, source(down), txn.BatchSize(3), gale.Retry(gale.RetryPolicy{Attempts: 1}), gale.MessageTimeout(5*time.Second))
				txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
					if time.Sleep(time.Second); name == "silent committer" {
						b.task.SetOutage(errDown)
					}
					if err := down(ctx, "FinishBatch"); err != nil {
						return err
					}
					b.task.SetOutage(nil)
					return insert(ctx, b)
				}}.prepare)
				var during atomic.Value
				time.AfterFunc(30*time.Second, func() { during.Store(job.Stats().Component("in/coordinator").Outage) })
				mustRun(t, job)
				db.wantRows(t, upTo(40))
				after := job.Stats().Component("in/coordinator")
				if during.Load() == nil || during.Load() == "" || after.Outage != "" || after.DeadLetters != 0 {
					t.Errorf("the outage was %q during and %q after, with %d dead letters", during.Load(), after.Outage, after.DeadLetters)
				}
			})
		})
	}
}

func TestUnknownCommitOutcomeIsSettledFromTheStore(t *testing.T) {
	for step, finished := range map[string][]string{"Commit": {"1.1 [1]", "1.2 [1]"}, "after Commit": {"1.1 [1]"}} {
		bubble(t, step, func(t *testing.T) {
			var lost time.Time
			db := newDatabase().with(func(_ context.Context, at string) error {
				if at == step && lost.IsZero() {
					lost = time.Now()
					return errDown
				}
				if time.Since(lost) < time.Minute {
					return errDown
				}
				return nil
			})
			var notes list[string]
			job := copyJob(db, txn.FromSlice(upTo(1)))
			txn.AddCommitter(job, "notes", gale.StreamNamed[int](job, "in", gale.DefaultStream).Shuffle(), noting(&notes).prepare)
			mustRun(t, job)
			db.wantRows(t, upTo(1))
			want(t, "finished", notes.all(), finished)
			want(t, "commits", laneStats(job)[0].Commits, 1)
		})
	}
}

func TestSecondRunFencesTheFirst(t *testing.T) {
	for _, kind := range []func(*topic) txn.Source[int]{(*topic).partitioned, (*topic).opaque} {
		synctest.Test(t, func(t *testing.T) {
			db, records := newDatabase(), newEndlessTopic(3, "a")
			first, second := copyJob(db, kind(records)), copyJob(db, kind(records))
			stopFirst := start(t, first)
			time.Sleep(time.Second)
			stopSecond := start(t, second)
			time.Sleep(time.Second)
			records.add("a", 4, 5)
			time.Sleep(time.Second)
			want(t, "the first", first.Stats().State, gale.StateStopped)
			err := stopFirst()
			wantError(t, err, "run one process per store and topology name")
			want(t, "is ErrFenced", errors.Is(err, txn.ErrFenced), true)
			want(t, "the second's error", stopSecond(), nil)
			want(t, "commits of the first", laneStats(first)[0].Commits, 1)
			db.wantRows(t, upTo(5))
		})
	}
}

func TestPauseAndStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := newDatabase(), newEndlessTopic(2, "a")
		job := copyJob(db, records.partitioned(), txn.BatchInterval(time.Minute))
		job.Pause()
		stop := start(t, job)
		time.Sleep(2 * time.Minute)
		db.wantRows(t, nil)
		job.Resume()
		time.Sleep(time.Second)
		job.Pause()
		synctest.Wait()
		records.add("a", 3)
		time.Sleep(2 * time.Minute)
		db.wantRows(t, upTo(2)) // what was read before the pause
		job.Resume()
		time.Sleep(time.Second)
		stopped := time.Now()
		want(t, "error", stop(), nil)
		want(t, "stopped at once", time.Since(stopped) < time.Second, true)
		db.wantRows(t, upTo(3))
	})
}

func TestStopCommitsTheOpenBatchesAndOpensNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		slow := db.with(func(_ context.Context, step string) error {
			if step == "Begin" { // not in the transaction, which Save would wait for
				time.Sleep(time.Second)
			}
			return nil
		})
		stop := start(t, copyJob(slow, newTopic(9, "a").opaque(), txn.BatchSize(1)))
		time.Sleep(1500 * time.Millisecond)
		want(t, "error", stop(), nil)
		db.wantRows(t, upTo(4))
	})
}

func TestStopDoesNotSitOutAnOutageWithNothingOpen(t *testing.T) {
	for _, step := range []string{"Load", "Save", "Plan"} {
		bubble(t, step, func(t *testing.T) {
			down := failing(step, errDown)
			stop := start(t, copyJob(newDatabase().with(down), countTo(1, down)))
			time.Sleep(time.Minute)
			want(t, "error", stop(), nil)
		})
	}
}

func TestStatsShowOpenBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob()
		in := txn.AddSpout(job, "in", newUnhurriedDatabase(), txn.FromSlice(upTo(3)), txn.BatchSize(1))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(_ context.Context, b *scripted) error {
			if time.Sleep(time.Second); b.name() == "2.1" {
				return errBoom
			}
			return nil
		}}.prepare)
		start(t, job)
		time.Sleep(2500 * time.Millisecond)
		lane := laneStats(job)[0]
		for i, b := range lane.Open {
			want(t, "since", time.Since(b.Since).Round(100*time.Millisecond), 500*time.Millisecond)
			lane.Open[i].Since = time.Time{}
			// The later batch's tuple may be waiting behind the committer's call.
			lane.Open[i].Phase = strings.Replace(b.Phase, "processing", "processed", 1)
		}
		want(t, "lane", lane, gale.LaneStats{Name: "job/in", Committed: 1, Commits: 1, Replays: 2, Records: 1, Open: []gale.BatchStats{
			{TxID: 2, Attempt: 1_000_002, Phase: "committing", Cause: `bolt "out": boom`},
			{TxID: 3, Attempt: 1_000_002, Phase: "processed"},
		}})
		time.Sleep(time.Minute)
		want(t, "at the end", laneStats(job), []gale.LaneStats{{Name: "job/in", Committed: 3, Commits: 3, Replays: 2, Records: 3}})
	})
}
