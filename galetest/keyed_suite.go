package galetest

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// TestKeyedStore checks the promises that [txn.KeyedStore] adds to [txn.Store], on an empty store.
func TestKeyedStore(t *testing.T, store txn.KeyedStore) {
	k := keyedTrial{t, store}
	ctx, all := t.Context(), txn.Hashes{To: math.MaxUint32}
	space, other := txn.Space{Topology: "t", Name: "a"}, txn.Space{Topology: "u", Name: "a"}
	// Keys are any bytes, and sort as bytes. There are more than a store would put in one statement.
	keys := []string{"", "\x00", "A", "a", "a\x00", "b'\"\\"}
	for i := range 300 {
		keys = append(keys, fmt.Sprintf("\xff%03d", i))
	}
	var rows []txn.KeyRow
	for i, key := range keys {
		rows = append(rows, txn.KeyRow{Key: key, Hash: math.MaxUint32 - uint32(i), Value: []byte{byte(i), 0}, Due: event.Time(i/2 - 1), Wake: event.Never})
	}
	rows[0].Due, rows[0].Wake = event.Never, 7
	items := []txn.ItemRow{{Key: "a", Name: "x\x00", Value: []byte{1}}, {Key: "a", Name: "y", Value: []byte{2}}, {Key: "a\x00", Name: "", Value: []byte{3}}}

	for _, s := range []txn.Space{space, other} {
		tx := k.begin(s.Topology)
		k.must(tx.Describe(ctx, s, []byte("é")))
		k.must(tx.Write(ctx, s, txn.KeyChanges{Rows: rows, Items: items}))
		got, err := tx.Rows(ctx, s, append([]string{"absent"}, keys...))
		slices.SortFunc(got, func(a, b txn.KeyRow) int { return strings.Compare(a.Key, b.Key) })
		k.equal("a transaction's own rows", got, rows, err)
		row, _, err := k.read(s, "a")
		k.equal("a value before its commit", row.Value, []byte(nil), err)
		k.must(tx.Commit(ctx))
	}
	spaces, err := store.Spaces(ctx, "t")
	k.equal("the spaces", spaces, map[string][]byte{"a": []byte("é")}, err)
	due, wake, err := store.Earliest(ctx, space, all)
	k.equal("the earliest", []event.Time{due, wake}, []event.Time{-1, 7}, err)
	due, wake, err = store.Earliest(ctx, space, txn.Hashes{To: rows[4].Hash})
	k.equal("the earliest of some hashes", []event.Time{due, wake}, []event.Time{1, event.Never}, err)

	tx := k.begin("t")
	for _, c := range []struct {
		scan txn.KeyScan
		want []txn.KeyRow
	}{
		{txn.KeyScan{Hashes: all, Limit: 3}, rows[:3]},
		{txn.KeyScan{Hashes: all, After: &rows[0], Limit: 1000}, rows[1:]},
		{txn.KeyScan{Hashes: txn.Hashes{From: rows[5].Hash, To: rows[2].Hash}, Limit: 1000}, rows[2:6]},
		{txn.KeyScan{Hashes: all, Order: txn.ByDue, Until: 1, Limit: 1000}, rows[1:6]},
		{txn.KeyScan{Hashes: all, Order: txn.ByDue, Until: event.EndOfTime, After: &rows[2], Limit: 2}, rows[3:5]},
		{txn.KeyScan{Hashes: all, Order: txn.ByWake, Until: event.EndOfTime, Limit: 1000}, rows[:1]},
	} {
		got, err := tx.Scan(ctx, space, c.scan)
		k.equal(fmt.Sprintf("the scan %+v", c.scan), got, c.want, err)
	}
	k.must(tx.Write(ctx, space, txn.KeyChanges{Rows: []txn.KeyRow{{Key: "a"}}, Deleted: items}))
	k.must(tx.Rollback(ctx))

	tx = k.begin("t")
	changed := txn.KeyRow{Key: "a", Hash: rows[3].Hash, Value: []byte("new"), Due: event.Never, Wake: 5}
	again := txn.ItemRow{Key: "a", Name: "y", Value: []byte{9}}
	k.must(tx.Write(ctx, space, txn.KeyChanges{Rows: []txn.KeyRow{{Key: "\x00"}, changed, {Key: "absent"}}, Deleted: items[:2], Items: []txn.ItemRow{again}}))
	gotItems, err := tx.Items(ctx, space, []string{"a\x00", "A"})
	k.equal("items after a rollback", gotItems, items[2:], err)
	k.must(tx.Commit(ctx))
	row, gotItems, err := k.read(space, "a")
	k.equal("a changed key", []any{row, gotItems}, []any{changed, []txn.ItemRow{again}}, err)
	due, wake, err = store.Earliest(ctx, space, all)
	k.equal("the earliest after changes", []event.Time{due, wake}, []event.Time{0, 5}, err)

	k.must(store.Reset(ctx, "t"))
	spaces, err = store.Spaces(ctx, "t")
	k.equal("the spaces after a reset", len(spaces), 0, err)
	row, _, err = k.read(other, "a")
	k.equal("another topology's key", row, rows[3], err)
	tx = k.begin("t")
	k.must(tx.Describe(ctx, space, []byte("again")))
	left, err := tx.Scan(ctx, space, txn.KeyScan{Hashes: all, Limit: 1})
	k.equal("rows after a reset", len(left), 0, err)
	k.must(tx.Rollback(ctx))
}

type keyedTrial struct {
	t     *testing.T
	store txn.KeyedStore
}

func (k keyedTrial) must(err error) {
	if k.t.Helper(); err != nil {
		k.t.Fatal(err)
	}
}

func (k keyedTrial) equal(what string, got, want any, err error) {
	k.t.Helper()
	if k.must(err); !reflect.DeepEqual(got, want) {
		k.t.Errorf("%s: got %.400s, want %.400s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// read returns what is committed under a key.
func (k keyedTrial) read(space txn.Space, key string) (row txn.KeyRow, items []txn.ItemRow, err error) {
	err = k.store.ReadKeys(k.t.Context(), func(from txn.KeyReader) error {
		rows, err := from.Rows(k.t.Context(), space, []string{key})
		if len(rows) > 0 {
			row = rows[0]
		}
		if err == nil {
			items, err = from.Items(k.t.Context(), space, []string{key})
		}
		return err
	})
	return row, items, err
}

func (k keyedTrial) begin(topology string) txn.KeyedTx {
	k.t.Helper()
	state, err := k.store.Claim(k.t.Context(), txn.Lane{Topology: topology, Spout: "s"})
	k.must(err)
	tx, err := k.store.Begin(k.t.Context(), txn.Commit{Claim: state.Claim, TxID: state.TxID + 1})
	k.must(err)
	keyed, ok := tx.(txn.KeyedTx)
	if !ok {
		k.t.Fatalf("a %T is no txn.KeyedTx", tx)
	}
	return keyed
}
