package txn_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

type byHand struct{}

func (byHand) Execute(context.Context, gale.Tuple[int], *gale.Output[int]) error { return nil }

var discardLetters = gale.DeadLetters(func(context.Context, gale.DeadLetter) error { return nil })

func TestEachWiringMistakeIsReportedOnce(t *testing.T) {
	store, source, bolt := txn.NewMemoryStore(), txn.FromSlice(upTo(1)), script{}.prepare
	batches := func(job *gale.Topology, name string) gale.Input[int] {
		return txn.AddSpout(job, name, store, source).Shuffle()
	}
	plain := func(job *gale.Topology) gale.Input[int] {
		return gale.AddSpout(job, "plain", gale.FromChan(make(chan int))).Shuffle()
	}
	with := func(option gale.SpoutOption) func(*gale.Topology) {
		return func(job *gale.Topology) { txn.AddSpout(job, "in", store, source, option) }
	}
	for mistake, wire := range map[string]func(*gale.Topology){
		`spout "in": the store is nil`:      func(job *gale.Topology) { txn.AddSpout(job, "in", nil, source) },
		`spout "in": the source is empty`:   func(job *gale.Topology) { txn.AddSpout(job, "in", store, txn.Source[int]{}) },
		`spout "in": batch size is -1`:      with(txn.BatchSize(-1)),
		`spout "in": batch interval is -1s`: with(txn.BatchInterval(-time.Second)),
		`spout "in": max open batches is 0`: with(txn.MaxOpen(0)),
		`spout "in": parallelism is 0`:      with(gale.Parallelism(0)),
		`spout "in": message timeout`:       with(gale.MessageTimeout(-1)),
		`spout "in": an option is nil`:      with(nil),
		`spout "in": gale.MaxPending does not apply to batches; limit them with txn.MaxOpen`: with(gale.MaxPending(5)),
		`spout "in": gale.DeadLetters does not apply to batches; subscribe`:                  with(discardLetters),
		`spout "plain": the options of package txn apply only to batches`: func(job *gale.Topology) {
			gale.AddSpout(job, "plain", gale.FromChan(make(chan int)), txn.BatchSize(5))
		},
		`spout "__in": the name starts with`: func(job *gale.Topology) { batches(job, "__in") },
		`spout "in": another component`:      func(job *gale.Topology) { batches(job, "in"); batches(job, "in") },
		`bolt "out": prepare is nil`: func(job *gale.Topology) {
			txn.AddCommitter(job, "out", batches(job, "in"), txn.PerAttempt[*scripted](nil))
		},
		`bolt "first": it is a batch bolt with no batch spout`: func(job *gale.Topology) {
			txn.AddCommitter(job, "out", txn.AddBatchBolt(job, "first", plain(job), bolt).Shuffle(), bolt)
		},
		`bolt "first": it has no input`: func(job *gale.Topology) {
			batches(job, "in")
			txn.AddCommitter(job, "out", txn.AddBatchBolt(job, "first", gale.Input[int]{}, bolt).Shuffle(), bolt)
		},
		`bolt "first": it takes both batches of "in" and tuples from outside`: func(job *gale.Topology) {
			txn.AddCommitter(job, "out", txn.AddBatchBolt(job, "first", gale.Merge(plain(job), batches(job, "in")), bolt).Shuffle(), bolt)
		},
		`bolt "out": it takes the batches of several spouts, ["a" "b"]`: func(job *gale.Topology) {
			txn.AddCommitter(job, "out", gale.Merge(batches(job, "a"), batches(job, "b")), bolt)
		},
		`bolt "manual": it acks by hand`: func(job *gale.Topology) {
			txn.AddCommitter(job, "out", gale.AddBolt(job, "manual", batches(job, "in"), just(byHand{})).Shuffle(), bolt)
		},
	} {
		t.Run(mistake, func(t *testing.T) {
			job := newJob()
			wire(job)
			_, err := job.Plan()
			if wantError(t, err, mistake); strings.Contains(err.Error(), "\n") {
				t.Errorf("more than one mistake: %v", err)
			}
		})
	}
}

type ticking struct{}

func (ticking) Execute(context.Context, int, *gale.Emitter[int]) error { return nil }

func (ticking) Tick(_ context.Context, out *gale.Emitter[int]) error {
	out.Emit(1)
	return nil
}

func TestMistakesThatShowOnlyInARun(t *testing.T) {
	for mistake, wire := range map[string]func(*gale.Topology, gale.Input[int]){
		`a tuple from "ticking" belongs to no batch`: func(job *gale.Topology, in gale.Input[int]) {
			txn.AddCommitter(job, "out", gale.AddBasicBolt(job, "ticking", in, just(ticking{})).Shuffle(), script{}.prepare)
		},
		"add it with txn.AddCommitter": func(job *gale.Topology, in gale.Input[int]) {
			txn.AddBatchBolt(job, "out", in, txn.PerAttempt(func(txn.Attempt) txn.BatchBolt[int, int] { return markedBolt{} }))
		},
		"it returned nil": func(job *gale.Topology, in gale.Input[int]) {
			txn.AddCommitter(job, "out", in, just[func(txn.Attempt) *scripted](nil))
		},
	} {
		bubble(t, mistake, func(t *testing.T) {
			job := newJob()
			wire(job, txn.AddSpout(job, "in", txn.NewMemoryStore(), newEndlessTopic(1, "a").opaque()).Shuffle())
			wantError(t, runJob(t, job), `bolt "out"`, mistake)
		})
	}
}

func TestTwoSpoutsShareAStoreAndTheTopologysOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, job := newDatabase(), newJob(txn.BatchSize(2), gale.Parallelism(2), gale.MaxPending(1), discardLetters)
		gale.AddSpout(job, "plain", gale.FromSeq(slices.Values(upTo(1))), gale.Parallelism(1))
		txn.AddCommitter(job, "x", txn.AddSpout(job, "a", db, txn.FromSlice(upTo(6))).Shuffle(), script{finish: insert}.prepare)
		txn.AddCommitter(job, "y", txn.AddSpout(job, "b", db, txn.FromSlice(upTo(6)), txn.BatchSize(3)).Shuffle(), script{finish: insert}.prepare)
		mustRun(t, job)
		mustRun(t, job)
		db.wantRows(t, append(upTo(6), upTo(6)...))
		lanes, _ := db.Lanes(t.Context(), "job")
		want(t, "txids", []int64{lanes[0].TxID, lanes[1].TxID}, []int64{3, 2})
	})
}
