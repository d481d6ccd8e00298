package txn_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// filteredJob passes 1 to 50, each twice, through keep, and fails once at the given place.
func filteredJob(db *database, place string, keep func(txn.Attempt, int) bool) *gale.Topology {
	job := newJob()
	in := txn.AddSpout(job, "in", db, txn.FromSlice(append(upTo(50), upTo(50)...)), txn.BatchSize(100))
	kept := gale.AddBasicBolt(job, "filter", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
		a, _ := txn.AttemptOf(ctx)
		if place == "filter" && n == 10 && nameOf(a) == "1.1" {
			return errBoom
		}
		if keep(a, n) {
			out.Emit(n)
		}
		return nil
	}))
	txn.AddCommitter(job, "out", kept.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
		if place == "committer" && b.name() == "1.1" {
			return errBoom
		}
		return insert(ctx, b)
	}}.prepare)
	return job
}

func TestBasicBoltThatRemembersAFailedAttemptIsRefused(t *testing.T) {
	firstTime := func(key func(txn.Attempt, int) string) func(txn.Attempt, int) bool {
		seen := map[string]bool{}
		return func(a txn.Attempt, n int) bool {
			defer func() { seen[key(a, n)] = true }()
			return !seen[key(a, n)]
		}
	}
	for _, place := range []string{"filter", "committer"} {
		bubble(t, place, func(t *testing.T) {
			db := newDatabase()
			err := runJob(t, filteredJob(db, place, firstTime(func(_ txn.Attempt, n int) string { return fmt.Sprint(n) })))
			wantError(t, err, `bolt "filter"`, "must not remember tuples", "txn.BatchBolt")
			db.wantRows(t, nil)

			mustRun(t, filteredJob(db, place, firstTime(func(a txn.Attempt, n int) string { return fmt.Sprint(a.ID, n) })))
			db.wantRows(t, upTo(50))

			db = newDatabase()
			mustRun(t, filteredJob(db, place, func(_ txn.Attempt, n int) bool { return n == 7 }))
			db.wantRows(t, []int{7, 7})
		})
	}
}

type tickingBatchBolt struct{ scripted }

func (*tickingBatchBolt) Tick(context.Context, *gale.Emitter[int]) error { return nil }

func TestTickOnABatchBoltIsAMistake(t *testing.T) {
	wire := func(add func(*gale.Topology, gale.Input[int])) *gale.Topology {
		job := newJob()
		add(job, txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(1))).Shuffle())
		return job
	}
	_, err := wire(func(job *gale.Topology, in gale.Input[int]) {
		txn.AddCommitter(job, "out", in, txn.PerAttempt(func(txn.Attempt) *tickingBatchBolt { return new(tickingBatchBolt) }))
	}).Plan()
	wantError(t, err, `bolt "out"`, "has a method Tick, which is never called", "FinishBatch")

	_, err = wire(func(job *gale.Topology, in gale.Input[int]) {
		txn.AddBatchBolt(job, "out", in, script{}.prepare, gale.TickEvery(time.Second))
	}).Plan()
	wantError(t, err, `bolt "out"`, "gale.TickEvery does not apply to a batch bolt")

	synctest.Test(t, func(t *testing.T) {
		wantError(t, runJob(t, wire(func(job *gale.Topology, in gale.Input[int]) {
			txn.AddCommitter(job, "out", in, txn.PerAttempt(func(txn.Attempt) txn.BatchBolt[int, int] { return new(tickingBatchBolt) }))
		})), "has a method Tick")
	})
}

func TestWritesOfAFailedCommitAreUndoneWhenItsRecordsAreGone(t *testing.T) {
	for _, next := range []string{"the end", "silence", "a stop", "a new run"} {
		bubble(t, next, func(t *testing.T) {
			db, sums, records := newDatabase(), new(table), newTopic(4, "a")
			records.endless = next == "silence" || next == "a stop"
			failure := errBoom
			if next == "a new run" {
				failure = gale.Permanent(errBoom)
			}
			newRun := func() *gale.Topology {
				job := newJob()
				in := txn.AddSpout(job, "in", db, records.opaque(), txn.BatchSize(2))
				txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
					err := sums.updateOpaque(ctx, b)
					if b.TxID == 2 && len(b.tuples) > 0 {
						records.mu.Lock()
						defer records.mu.Unlock()
						records.records["a"] = upTo(2)
						return errors.Join(err, failure)
					}
					return err
				}}.prepare)
				return job
			}
			switch next {
			case "a new run":
				wantError(t, runJob(t, newRun()), "boom")
				sums.wantSums(t, upTo(4))
				fallthrough
			case "the end":
				mustRun(t, newRun())
			case "silence":
				start(t, newRun())
				time.Sleep(time.Minute)
			case "a stop":
				stop := start(t, newRun())
				time.Sleep(time.Second)
				want(t, "error", stop(), nil)
			}
			sums.wantSums(t, upTo(2))
			state := stateOf(t, db)
			want(t, "txid and open batches", []int{int(state.TxID), len(state.Open)}, []int{2, 0})
		})
	}
}

func TestOpaqueBatchThatFailsDuringAStopIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, job := newUnhurriedDatabase(), newJob()
		in := txn.AddSpout(job, "in", db, newTopic(9, "a").opaque(), txn.BatchSize(1))
		txn.AddCommitter(job, "out", in.Shuffle(), script{finish: func(ctx context.Context, b *scripted) error {
			if time.Sleep(time.Second); b.name() == "1.1" {
				return errBoom
			}
			return insert(ctx, b)
		}}.prepare)
		stop := start(t, job)
		time.Sleep(time.Second / 2)
		want(t, "error", stop(), nil)
		db.wantRows(t, upTo(3))
	})
}
