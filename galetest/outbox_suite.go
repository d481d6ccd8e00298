package galetest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gale/gale/txn"
)

// TestOutboxStore checks the promises that [txn.OutboxStore] adds to [txn.Store], on an empty store.
func TestOutboxStore(t *testing.T, store txn.OutboxStore) {
	k, ctx, written := keyedTrial{t: t}, t.Context(), time.UnixMilli(1_700_000_000_123)
	var lane txn.LaneState
	outboxes := func(topology string) (all []txn.Outbox, shown string) {
		all, err := store.Outboxes(ctx, topology)
		k.must(err)
		for _, o := range all {
			shown += fmt.Sprintf("%v %s %t %d %d;", o.Lane, o.Name, o.Inherited, o.Effects, o.Refusals)
		}
		return all, shown
	}
	want := func(what, want string) {
		t.Helper()
		_, got := outboxes("t")
		k.equal(what, got, want, nil)
	}
	open := func(partition string) {
		var err error
		lane, err = store.Claim(ctx, txn.Lane{Topology: "t", Spout: "s", Partition: partition})
		k.must(err)
		k.must(store.OpenOutbox(ctx, lane.Claim, "a"))
	}
	begin := func() txn.OutboxTx {
		tx, err := store.Begin(ctx, txn.Commit{Claim: lane.Claim, TxID: lane.TxID + 1})
		k.must(err)
		return tx.(txn.OutboxTx)
	}
	commit := func(tx txn.Tx) { k.must(tx.Commit(ctx)); lane.TxID++ }
	parcel := func(number int64, data string) txn.Parcel {
		return txn.Parcel{Number: number, Effects: len(data), Written: written, Data: []byte(data)}
	}
	fenced := func(what string, err error) {
		if t.Helper(); !errors.Is(err, txn.ErrFenced) {
			t.Errorf("%s: got %v, want txn.ErrFenced", what, err)
		}
	}

	want("a new store", "")
	open("")
	all, _ := outboxes("t")
	id, stale := all[0].ID, lane.Claim
	open("")
	tx := begin()
	k.must(tx.Post(ctx, id, []txn.Parcel{parcel(0, "lost")}))
	k.must(tx.Rollback(ctx))
	tx = begin()
	k.must(tx.Post(ctx, id, []txn.Parcel{parcel(0, "\x00\xff"), parcel(0, "bcd")}))
	k.must(tx.Post(ctx, id, []txn.Parcel{parcel(0, "e")}))
	want("before the commit", "t/s a false 0 0;")
	commit(tx)
	want("after it", "t/s a false 6 0;")
	all, _ = outboxes("t")
	k.equal("the oldest", all[0].Oldest, written, nil)
	got, err := store.Parcels(ctx, id, 1, 1)
	k.equal("a page", got, []txn.Parcel{parcel(2, "bcd")}, err)

	fenced("an old claim", store.Settle(ctx, stale, id, []txn.ParcelChange{{Number: 1, Was: 2}}))
	fenced("a parcel that has changed", store.Settle(ctx, lane.Claim, id, []txn.ParcelChange{{Number: 1, Was: 2}, {Number: 2, Was: 4}}))
	want("after refused changes", "t/s a false 6 0;")
	k.must(store.Settle(ctx, lane.Claim, id, []txn.ParcelChange{{Number: 2, Was: 3, Left: 1, Data: []byte("d"), Refused: []byte("b")}}))
	for range 2 {
		k.must(store.Settle(ctx, lane.Claim, id, []txn.ParcelChange{{Number: 3, Was: 1, Refused: []byte("e")}}))
	}
	want("with refusals", "t/s a false 3 2;")
	tx = begin()
	_, err = tx.TakeRefusals(ctx, id, 5)
	k.must(errors.Join(err, tx.Rollback(ctx)))
	tx = begin()
	for _, refusal := range [][][]byte{{[]byte("b")}, {[]byte("e")}, nil} {
		taken, err := tx.TakeRefusals(ctx, id, 1)
		k.equal("a refusal", taken, refusal, err)
	}
	k.must(tx.Post(ctx, id, []txn.Parcel{parcel(0, "f")}))
	commit(tx)

	k.must(store.Reset(ctx, "t"))
	open("")
	got, err = store.Parcels(ctx, id, 0, 10)
	k.equal("the parcels after a reset", got, []txn.Parcel{parcel(1, "\x00\xff"), parcel(2, "d"), parcel(4, "f")}, err)
	open("p")
	want("a move to several lanes", "t/s/p a true 4 0;t/s/p a false 0 0;")
	tx = begin()
	fenced("a post to an inherited outbox", tx.Post(ctx, id, []txn.Parcel{parcel(0, "g")}))
	k.must(tx.Rollback(ctx))
	open("q")
	all, _ = outboxes("t")
	k.equal("the heir beside another lane", []any{len(all), all[0].ID, all[0].Lane.Partition}, []any{3, id, "p"}, nil)

	if shapes, ok := store.(txn.ShapeStore); ok {
		k.must(shapes.Rename(ctx, txn.Lane{Topology: "t", Spout: "s"}, txn.Lane{Topology: "u", Spout: "r"}))
		want("the old name", "")
		all, _ = outboxes("u")
		k.equal("the new name", []any{len(all), all[0].ID, all[0].Lane.String(), all[0].Effects}, []any{3, id, "u/r/p", int64(4)}, nil)
	}
}
