package txn_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

func attemptAt(txid, id int64) txn.Attempt {
	return txn.Attempt{Lane: theLane, Lineage: "L", TxID: txid, ID: id}
}

func addOne(n int) int { return n + 1 }

func TestUpdateIsSafeOrRefused(t *testing.T) {
	with := func(change func(*txn.Attempt)) txn.Attempt {
		a := attemptAt(6, 1)
		change(&a)
		return a
	}
	for name, c := range map[string]struct {
		attempt txn.Attempt
		value   int
		problem string
	}{
		"next txid":      {attemptAt(6, 1), 2, ""},
		"replay":         {attemptAt(5, 3), 1, ""},
		"same attempt":   {attemptAt(5, 2), 1, "already written in this attempt"},
		"older attempt":  {attemptAt(5, 1), 1, "another run has taken over"},
		"restored store": {attemptAt(4, 9), 1, "older backup"},
		"lost store":     {with(func(a *txn.Attempt) { a.Lineage = "M" }), 1, "lost or reset"},
		"another lane":   {with(func(a *txn.Attempt) { a.Lane.Partition = "b" }), 1, `belongs to lane "job/in"`},
		"opaque":         {with(func(a *txn.Attempt) { a.Opaque = true }), 1, "use txn.UpdateOpaque"},
	} {
		t.Run(name, func(t *testing.T) {
			var v txn.Value[int]
			want(t, "first error", v.Update(attemptAt(5, 2), addOne), nil)
			before := v
			err := v.Update(c.attempt, addOne)
			want(t, "value", v.Value, c.value)
			want(t, "refused for good", errors.Is(err, gale.ErrPermanent), c.problem != "")
			if c.problem != "" {
				wantError(t, err, c.problem)
				want(t, "untouched", v, before)
			}
		})
	}
}

func TestUpdateOpaqueUndoesEarlierAttempts(t *testing.T) {
	tb := new(table)
	update := func(txid, id int64, records ...int) error {
		return txn.UpdateOpaque(t.Context(), attemptAt(txid, id), tb, sumsOf(records), plus)
	}
	want(t, "error", errors.Join(update(1, 1, 1, 2), update(2, 1, 11, 13)), nil)
	tb.trap = failing("after Put", errBoom)
	wantError(t, update(2, 2, 14), "boom")
	tb.trap = nil
	want(t, "error", update(2, 3, 12, 23), nil)
	tb.wantSums(t, []int{1, 2, 12, 23})
	want(t, "error", errors.Join(update(2, 4), update(3, 1, 5)), nil)
	tb.wantSums(t, []int{1, 2, 5})
	want(t, "journal", tb.get("__gale_journal").Stamp.Keys, []string{"5"})

	wantError(t, update(3, 1, 6), "already written in this attempt")
	for key, problem := range map[string]string{"__gale_journal": "reserved", "caf\xe9": "not UTF-8"} {
		wantError(t, txn.UpdateOpaque(t.Context(), attemptAt(4, 1), tb, map[string]int{key: 1}, plus), problem)
	}
	tb.wantSums(t, []int{1, 2, 5})
}

func TestChangingHelpersWithinATxIDIsRefused(t *testing.T) {
	tb := new(table)
	finish := func(f func(context.Context, *scripted) error, txid, id int64) error {
		return f(t.Context(), &scripted{Attempt: attemptAt(txid, id), tuples: []int{1}})
	}
	want(t, "error", finish(tb.update, 1, 1), nil)
	wantError(t, finish(tb.updateOpaque, 1, 2), "the other of Update and UpdateOpaque")
	want(t, "error", finish(tb.updateOpaque, 2, 1), nil)
	wantError(t, finish(tb.update, 2, 2), "the other of Update and UpdateOpaque")
	tb.wantSums(t, []int{1, 1})
}

func byLastDigit(s gale.Stream[int]) gale.Input[int] {
	return s.ByKey(func(n int) gale.Key { return gale.StringKey(lastDigit(n)) })
}

func TestWiringThatBreaksValuesIsRefused(t *testing.T) {
	fromContext := func(tb *table, ctx context.Context, b *scripted) error {
		b.Attempt, _ = txn.AttemptOf(ctx)
		return tb.update(ctx, b)
	}
	shuffle := gale.Stream[int].Shuffle
	for name, c := range map[string]struct {
		finish    func(*table, context.Context, *scripted) error
		input     func(gale.Stream[int]) gale.Input[int]
		tasks     int
		committer bool
		problem   string
	}{
		"keyed":                 {(*table).update, byLastDigit, 3, true, ""},
		"keyed, by AttemptOf":   {fromContext, byLastDigit, 3, true, ""},
		"shuffled":              {(*table).update, shuffle, 3, true, "several tasks"},
		"shuffled by AttemptOf": {fromContext, shuffle, 3, true, "several tasks"},
		"no committer":          {(*table).update, shuffle, 1, false, "outside the commit phase"},
		"opaque, no committer":  {(*table).updateOpaque, shuffle, 1, false, "outside the commit phase"},
		"opaque, several tasks": {(*table).updateOpaque, byLastDigit, 3, true, "gale.Parallelism(1)"},
	} {
		bubble(t, name, func(t *testing.T) {
			tb, job := new(table), newJob()
			in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(30)))
			add := txn.AddBatchBolt[int, int, *scripted]
			if c.committer {
				add = txn.AddCommitter[int, int, *scripted]
			}
			add(job, "out", c.input(in), script{finish: func(ctx context.Context, b *scripted) error { return c.finish(tb, ctx, b) }}.prepare, gale.Parallelism(c.tasks))
			if c.problem == "" {
				mustRun(t, job)
				tb.wantSums(t, upTo(30))
				return
			}
			wantError(t, runJob(t, job), c.problem)
			tb.wantSums(t, nil)
		})
	}
}

func TestValuesOutliveNoStoreAndServeOneLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sum := func(tb *table, source txn.Source[int]) error {
			job := newJob()
			txn.AddCommitter(job, "out", txn.AddSpout(job, "in", txn.NewMemoryStore(), source).Shuffle(), script{finish: tb.update}.prepare)
			return runJob(t, job)
		}
		tb := new(table)
		want(t, "error", sum(tb, txn.FromSlice(upTo(5))), nil)
		wantError(t, sum(tb, txn.FromSlice(upTo(5))), "lost or reset")
		tb.wantSums(t, upTo(5))
		wantError(t, sum(new(table), newMember(newTopic(30, "a", "b", "c"), "a", "b", "c").source()), "belongs to lane")
	})
}

func TestNeedOneOwner(t *testing.T) {
	const side gale.Side[int] = "side"
	mixed := func(s gale.Stream[int]) gale.Input[int] { return gale.Merge(byLastDigit(s), side.Of(s).Global()) }
	for name, c := range map[string]struct {
		input   func(gale.Stream[int]) gale.Input[int]
		tasks   int
		cluster error
		problem string
	}{
		"one task":  {gale.Stream[int].Shuffle, 1, nil, ""},
		"keyed":     {byLastDigit, 2, nil, ""},
		"global":    {gale.Stream[int].Global, 2, nil, ""},
		"shuffled":  {gale.Stream[int].Shuffle, 2, nil, "one owner per key"},
		"mixed":     {mixed, 2, nil, "one owner per key"},
		"clustered": {byLastDigit, 2, errBoom, "boom"},
	} {
		bubble(t, name, func(t *testing.T) {
			job := newJob()
			in := txn.AddSpout(job, "in", txn.NewMemoryStore(), txn.FromSlice(upTo(1)))
			txn.AddCommitter(job, "out", c.input(in), needingOneOwner, gale.Parallelism(c.tasks))
			err := job.Run(context.WithValue(t.Context(), txnrun.OneOwnerKey{}, func(string) error { return c.cluster }))
			if c.problem == "" {
				want(t, "error", err, nil)
			} else {
				wantError(t, err, `bolt "out"`, c.problem)
			}
		})
	}
}

func needingOneOwner(task gale.Task) (func(txn.Attempt) *scripted, error) {
	newBolt, _ := script{}.prepare(task)
	return newBolt, txn.NeedOneOwner(task)
}

func TestOneOwnerAcrossLanesNeedsACluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(ctx context.Context, source txn.Source[int]) error {
			job := newJob()
			txn.AddCommitter(job, "out", byLastDigit(txn.AddSpout(job, "in", txn.NewMemoryStore(), source)), needingOneOwner)
			return job.Run(ctx)
		}
		records := newTopic(4, "a", "b")
		want(t, "one lane", run(t.Context(), records.partitioned()), nil)
		wantError(t, run(t.Context(), newMember(records, "a", "b").source()), `bolt "out"`, "each partition is a lane of its own")
		clustered := context.WithValue(t.Context(), txnrun.OneOwnerKey{}, func(string) error { return nil })
		want(t, "on a cluster", run(clustered, newMember(records, "a", "b").source()), nil)
	})
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(content))
}

func TestValueFormat(t *testing.T) {
	stored, tb := fixture(t, "values-v1.json"), new(table)
	for txid := range int64(2) {
		want(t, "error", txn.UpdateOpaque(t.Context(), attemptAt(txid+1, 1_000_001), tb, map[string]int{"wind": 3}, plus), nil)
	}
	written, _ := json.Marshal([]txn.Value[int]{tb.get("wind"), tb.get("__gale_journal")})
	want(t, "written", string(written), stored)

	for version, problem := range map[string]string{"1": "", "2": "format version 2", "0": "damaged", "-1": "damaged"} {
		var values []txn.Value[int]
		if err := json.Unmarshal([]byte(strings.ReplaceAll(stored, `"version":1`, `"version":`+version)), &values); err != nil {
			t.Fatal(err)
		}
		if err := values[0].Update(attemptAt(3, 1), addOne); problem == "" {
			want(t, "value", values[0].Value, 7)
		} else {
			wantError(t, err, problem)
			want(t, "value", values[0].Value, 6)
		}
	}
}
