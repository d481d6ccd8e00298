package txn_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// nth is a trap that calls f in place of the nth call of a step.
func nth(step string, n int64, f func(context.Context) error) trap {
	var calls atomic.Int64
	return func(ctx context.Context, at string) error {
		if at == step && calls.Add(1) == n {
			return f(ctx)
		}
		return nil
	}
}

func troubleOf(job *gale.Topology) error {
	c := job.Stats().Component("in/coordinator")
	return fmt.Errorf("outage: %s; errors: %v", c.Outage, c.Errors)
}

func TestHungSourceCallIsEndedAndTriedAgain(t *testing.T) {
	for _, step := range []string{"Partitions", "Read", "Reread", "Plan", "Committed"} {
		bubble(t, step, func(t *testing.T) {
			db, records := newDatabase(), newTopic(6, "a")
			var calls atomic.Int64
			once := nth(step, 1, hang)
			f := func(ctx context.Context, at string) error {
				if at == step {
					calls.Add(1)
				}
				return once(ctx, at)
			}
			source := txn.Partitioned(just(&consumer{topic: records, trap: f}))
			switch step {
			case "Plan":
				source = countTo(6, f)
			case "Reread":
				wantError(t, runJob(t, copyJob(db.with(failing("Begin", gale.Permanent(errBoom))), records.partitioned())), "boom")
			}
			job, began := copyJob(db, source, gale.Retry(gale.RetryPolicy{Attempts: 1})), time.Now()
			mustRun(t, job)
			db.wantRows(t, upTo(6))
			want(t, "time", time.Since(began).Round(10*time.Second), 30*time.Second)
			want(t, "called again", calls.Load() >= 2, true)
			wantError(t, troubleOf(job), "the source's "+step, "made no progress for 30s")
		})
	}
}

func TestRecordsReadBeforeAHungCallCommit(t *testing.T) {
	bubble(t, "at the timeout", func(t *testing.T) {
		db := newDatabase()
		stop := start(t, copyJob(db, txn.Opaque(just(&consumer{topic: newEndlessTopic(10, "a"), trap: nth("Read", 2, hang)}))))
		time.Sleep(31 * time.Second)
		db.wantRows(t, upTo(10))
		want(t, "error", stop(), nil)
	})
	bubble(t, "at a stop", func(t *testing.T) {
		db := newDatabase()
		stop := start(t, copyJob(db, txn.Opaque(just(&consumer{topic: newEndlessTopic(10, "a"), trap: nth("Read", 2, hang)}))))
		time.Sleep(time.Second)
		stopped := time.Now()
		want(t, "error", stop(), nil)
		want(t, "stopped soon", time.Since(stopped) < 2*time.Second, true)
		db.wantRows(t, upTo(10))
	})
}

func TestSourceCallThatIgnoresItsContextIsNamed(t *testing.T) {
	const named = `the source's Read of partition "a" has not returned`
	for _, returns := range []bool{true, false} {
		bubble(t, fmt.Sprint("returns=", returns), func(t *testing.T) {
			var log strings.Builder
			release, db, records := make(chan struct{}), newDatabase(), newEndlessTopic(10, "a")
			deaf := nth("Read", 2, func(context.Context) error { <-release; return nil })
			job := newJob(gale.Logger(slog.New(slog.NewTextHandler(&log, nil))))
			in := txn.AddSpout(job, "in", db, txn.Opaque(just(&consumer{topic: records, trap: deaf})))
			txn.AddCommitter(job, "out", in.Shuffle(), script{finish: insert}.prepare)
			stop := start(t, job)
			time.Sleep(time.Minute)
			db.wantRows(t, upTo(10))
			wantError(t, errors.New(job.Stats().Component("in/coordinator").Outage), named)
			if records.add("a", 11); returns {
				close(release)
				time.Sleep(time.Minute)
				want(t, "outage", job.Stats().Component("in/coordinator").Outage, "")
				want(t, "error", stop(), nil)
				db.wantRows(t, upTo(11))
			} else {
				wantError(t, stop(), named)
				close(release)
			}
			wantError(t, errors.New(strings.ReplaceAll(log.String(), `\`, "")), named)
		})
	}
}

func TestSlowSourceCallGetsThrough(t *testing.T) {
	for name, took := range map[string]time.Duration{"silent": 190 * time.Second, "extending": 100 * time.Second} {
		bubble(t, name, func(t *testing.T) {
			slow := func(ctx context.Context, step string) error {
				for i := 0; step == "Read" && i < 1000 && ctx.Err() == nil; i++ {
					if time.Sleep(100 * time.Millisecond); name == "extending" {
						txn.Extend(ctx)
					}
				}
				return ctx.Err()
			}
			db, began := newDatabase(), time.Now()
			mustRun(t, copyJob(db, txn.Opaque(just(&consumer{topic: newTopic(3, "a"), trap: slow}))))
			db.wantRows(t, upTo(3))
			want(t, "time", time.Since(began).Round(10*time.Second), took)
		})
	}
}

func TestBatchAbandonedWhileBeingSavedIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := start(t, copyJob(newDatabase().with(nth("Save", 1, hang)), countTo(1, nil), gale.MessageTimeout(time.Hour)))
		time.Sleep(time.Second)
		err := stop()
		wantError(t, err, "before txid 1", "the next run replays it")
		want(t, "is ErrStopped", errors.Is(err, gale.ErrStopped), true)
	})
}

func TestSilentStoreShowsWithinSeconds(t *testing.T) {
	for _, step := range []string{"Load", "Claim", "Save", "Begin", "write", "Commit"} {
		bubble(t, step, func(t *testing.T) {
			paused := nth(step, 1, func(context.Context) error { time.Sleep(10 * time.Second); return nil })
			db, job := newDatabase().with(paused), newJob()
			in := txn.AddSpout(job, "in", db, newEndlessTopic(3, "a").partitioned())
			txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
				return errors.Join(txn.InTransaction(ctx, func(txn.Tx) error { return paused(ctx, "write") }), insert(ctx, b))
			}}.prepare)
			start(t, job)
			time.Sleep(6 * time.Second)
			wantError(t, troubleOf(job), "outage: the store has not answered for 5s;")
			time.Sleep(6 * time.Second)
			wantError(t, troubleOf(job), "outage: ;")
			db.wantRows(t, upTo(3))
		})
	}
}

func TestSaveThatWaitsForASlowCommitterIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, job, records := newDatabase(), newJob(), newEndlessTopic(1, "a")
		in := txn.AddSpout(job, "in", db, records.partitioned(), txn.BatchSize(1))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			time.Sleep(20 * time.Second)
			return insert(ctx, b)
		}}.prepare)
		start(t, job)
		time.Sleep(time.Second)
		records.add("a", 2)
		time.Sleep(time.Minute)
		db.wantRows(t, upTo(2))
		wantError(t, troubleOf(job), "outage: ; errors: []")
	})
}

func TestBatchThatMovesOrWaitsBehindASinkDoesNotTimeOut(t *testing.T) {
	for name, pause := range map[string]func(n int) time.Duration{
		"steady":  func(int) time.Duration { return 5 * time.Second },
		"blocked": func(n int) time.Duration { return time.Duration(max(2-n, 0)) * 5 * time.Minute },
	} {
		bubble(t, name, func(t *testing.T) {
			var shown list[int]
			db := newDatabase()
			job := copyJob(db, txn.FromSlice(upTo(60)), txn.BatchSize(20))
			gale.AddBasicBolt(job, "pager", gale.StreamNamed[int](job, "in", gale.DefaultStream).Shuffle(), gale.Func(func(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
				time.Sleep(pause(n))
				shown.add(n)
				return nil
			}))
			mustRun(t, job)
			db.wantRows(t, upTo(60))
			want(t, "shown", shown.all(), upTo(60))
			want(t, "replays", laneStats(job)[0].Replays, 0)
		})
	}
}
