package shard

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

var space = txn.Space{Topology: "t", Name: "f"}

// trial uses the first shard alone, so that it grows quickly.
type trial struct {
	*testing.T
	txn.KeyedTx
	set   *Set
	shard *Shard
}

func must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func newTx(t testing.TB) txn.KeyedTx {
	store := txn.NewMemoryStore()
	lane, err := store.Claim(t.Context(), txn.Lane{Topology: "t"})
	must(t, err)
	tx, err := store.Begin(t.Context(), txn.Commit{Claim: lane.Claim, TxID: 1})
	must(t, err)
	must(t, tx.(txn.KeyedTx).Describe(t.Context(), space, []byte("{}")))
	return tx.(txn.KeyedTx)
}

func (tr *trial) open() {
	var err error
	tr.set, err = Open(tr.Context(), tr.KeyedTx, space, txn.OwnedBy(0, 1))
	must(tr, err)
	tr.shard = tr.set.Shards[0]
}

func (tr *trial) find(key string) Lookup {
	found := []Lookup{{Record: Record{Key: key}, Shard: tr.shard, Hash: Hash(key)}}
	must(tr, tr.set.Find(tr.Context(), found))
	return found[0]
}

func (tr *trial) storedBytes() (size int) {
	rows, err := tr.Scan(tr.Context(), space, txn.KeyScan{Hashes: txn.OwnedBy(0, 1), Limit: 1 << 30})
	must(tr, err)
	for _, row := range rows {
		size += len(row.Value)
	}
	items, err := tr.Items(tr.Context(), space, []string{tr.shard.name(logItems)})
	must(tr, err)
	for _, item := range items {
		size += len(item.Value)
	}
	return size
}

func TestAgainstAMap(t *testing.T) {
	for seed, limit := range []int{1, 20 << 10, 300 << 10, 1 << 30} {
		random, want := rand.New(rand.NewPCG(uint64(seed), 0)), map[string]Record{}
		tr := &trial{T: t, KeyedTx: newTx(t)}
		tr.open()
		// pass wants one visit to each key that is due, and unless it only reads, deletes them.
		pass := func(now event.Time, readOnly bool) {
			left := maps.Clone(want)
			p := &Pass{Watermark: now, Clock: now, ReadOnly: readOnly, Limit: limit, Visit: func(keys []Lookup) error {
				for _, k := range keys {
					if r := left[k.Key]; r.Value == nil || !r.isDue(moment{now, now}) || !bytes.Equal(r.Value, k.Value) {
						t.Fatalf("limit %d: at %d it visits %q, which is not due or not the newest", limit, now, k.Key)
					}
					if delete(left, k.Key); !readOnly {
						k.Replace(nil, event.Never, event.Never)
						delete(want, k.Key)
					}
				}
				return nil
			}}
			must(t, tr.set.DueInLog(t.Context(), tr.shard, p))
			must(t, tr.set.DueInRuns(t.Context(), p))
			for key, r := range left {
				if r.isDue(moment{now, now}) {
					t.Fatalf("limit %d: at %d it misses %q", limit, now, key)
				}
			}
		}
		for now := range event.Time(40) {
			for range 100 {
				key := fmt.Sprint("k", random.IntN(2000))
				got := tr.find(key)
				if !bytes.Equal(got.Value, want[key].Value) {
					t.Fatalf("limit %d: %q has %q, want %q", limit, key, got.Value, want[key].Value)
				}
				r := Record{Key: key, Value: fmt.Appendf(nil, "%700d", random.Int()), Due: now + event.Time(random.IntN(80)), Wake: event.Never}
				switch random.IntN(8) {
				case 0:
					delete(want, key)
					got.Replace(nil, event.Never, event.Never)
					continue
				case 1:
					r.Due, r.Wake = event.Never, r.Due
				}
				want[key] = r
				got.Replace(r.Value, r.Due, r.Wake)
			}
			tr.shard.Totals.Bytes = 700 * int64(len(want))
			must(t, tr.set.Trim(t.Context(), limit))
			if pass(now, false); random.IntN(3) == 0 {
				must(t, tr.set.Flush(t.Context()))
				tr.open()
			}
		}
		tr.find("k")
		seen := map[string]bool{}
		tr.shard.Totals.Keys = int64(len(want))
		must(t, tr.set.Revise(t.Context(), tr.shard, Revision{Generation: 1}, &Pass{Limit: limit, Visit: func(keys []Lookup) error {
			for _, k := range keys {
				seen[k.Key] = true
				k.Replace(k.Value, k.Due, k.Wake)
			}
			return nil
		}}))
		if len(seen) != len(want) {
			t.Errorf("limit %d: a revision visits %d keys of %d", limit, len(seen), len(want))
		}
		pass(event.EndOfTime, true)
		pass(event.EndOfTime, false)
		must(t, tr.set.Trim(t.Context(), 1))
		for i := range 2000 {
			if key := fmt.Sprint("k", i); len(tr.find(key).Value) > 0 {
				t.Fatalf("limit %d: %q has come back", limit, key)
			}
		}
		must(t, tr.set.Flush(t.Context()))
		if size := tr.storedBytes(); size > 32<<10 {
			t.Errorf("limit %d: with no key, it stores %d bytes", limit, size)
		}
	}
}

// writeCounter counts the bytes of the pages that are written.
type writeCounter struct {
	txn.KeyedTx
	bytes int
}

func (w *writeCounter) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	for _, row := range changes.Rows {
		w.bytes += len(row.Value)
	}
	return w.KeyedTx.Write(ctx, space, changes)
}

func TestExpiryFromRunsWritesLittleAndLeavesNothing(t *testing.T) {
	const batches, perBatch, life, limit = 300, 30, 120, 400 << 10
	store := &writeCounter{KeyedTx: newTx(t)}
	tr := &trial{T: t, KeyedTx: store}
	tr.open()
	value, most := make([]byte, 150), 0
	tr.shard.Totals = Totals{Keys: life * perBatch, Bytes: life * perBatch * 160}
	for now := range event.Time(batches) {
		for i := range perBatch {
			k := tr.find(fmt.Sprint("k", now*perBatch+event.Time(i)))
			k.Replace(value, now+life, event.Never)
		}
		must(t, tr.set.Trim(t.Context(), limit))
		p := &Pass{Watermark: now, Limit: limit, Visit: func(keys []Lookup) error {
			for _, k := range keys {
				k.Replace(nil, event.Never, event.Never)
			}
			return nil
		}}
		must(t, tr.set.DueInLog(t.Context(), tr.shard, p))
		must(t, tr.set.DueInRuns(t.Context(), p))
		records := 0
		for _, r := range tr.shard.runs {
			records += int(r.records)
		}
		most = max(most, records)
	}
	if times := float64(store.bytes) / (batches * perBatch * 170); times > 3 {
		t.Errorf("each record was written %.1f times", times)
	}
	if most == 0 || most > (life+1)*perBatch {
		t.Errorf("the runs had up to %d records, for %d keys", most, life*perBatch)
	}
}

func TestMemoryIsCountedAndKeptToItsLimit(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	tr := &trial{T: t, KeyedTx: newTx(t)}
	tr.open()
	before := heap()
	for i := range 40_000 {
		key := fmt.Sprint("k", i)
		tr.find(key)
		tr.shard.Put(&Record{key, make([]byte, 17), event.Never, event.Never, false}, Hash(key))
	}
	if counted, _ := tr.set.Memory(); heap()-before > counted+counted/10 {
		t.Errorf("it counts %d bytes, and takes %d", counted, heap()-before)
	}
	const limit = 40 << 10
	must(t, tr.set.Trim(t.Context(), limit))
	if logs, filters := tr.set.Memory(); logs+filters > limit || len(tr.find("k7").Value) != 17 {
		t.Errorf("it takes %d and %d bytes, and has %v", logs, filters, tr.find("k7"))
	}
}

func TestTrimFreesAnEmptyTable(t *testing.T) {
	tr := &trial{T: t, KeyedTx: newTx(t)}
	tr.open()
	k := tr.find("old")
	k.Replace([]byte{1}, event.Never, event.Never)
	tr.shard.Totals = Totals{Keys: 1, Bytes: 100}
	must(t, tr.set.Trim(t.Context(), 64))
	for _, value := range [][]byte{make([]byte, 100), nil} {
		for i := range 1000 {
			k := tr.find(fmt.Sprint("k", i))
			k.Replace(value, event.Never, event.Never)
		}
	}
	must(t, tr.set.Flush(t.Context()))
	must(t, tr.set.Trim(t.Context(), 1<<10))
	if logs, _ := tr.set.Memory(); logs > 1<<10 {
		t.Errorf("%d bytes for %d records, %d runs", logs, tr.shard.used, len(tr.shard.runs))
	}
}

func TestAbsentKeysSeldomReachTheStore(t *testing.T) {
	tr := &trial{T: t, KeyedTx: newTx(t)}
	tr.open()
	for i := range 5000 {
		key := fmt.Sprint("k", i)
		tr.find(key)
		tr.shard.Put(&Record{key, make([]byte, 50), event.Never, event.Never, false}, Hash(key))
		if tr.shard.Totals.Bytes += 60; i%500 == 0 {
			must(t, tr.set.Trim(t.Context(), 50<<10))
		}
	}
	if len(tr.shard.runs) == 0 || tr.set.Misses > 300 {
		t.Errorf("%d of 5000 new keys were looked for in %d runs", tr.set.Misses, len(tr.shard.runs))
	}
}

// FuzzStored wants no panic from any head, log, filter or page.
func FuzzStored(f *testing.F) {
	record := (&Record{"ka", []byte{1}, 5, event.Never, false}).appendTo(nil)
	s := &Shard{written: int64(len(record)), next: 1, runs: []*run{{id: 1, pages: 1, records: 1}}}
	f.Add(s.head().Value, record, filter{1<<64 - 1}.encode(), record)
	f.Fuzz(func(t *testing.T, head, log, filter, page []byte) {
		tx := newTx(t)
		must(t, tx.Write(t.Context(), space, txn.KeyChanges{
			Rows:  []txn.KeyRow{{Key: s.name(headRow), Value: head}, {Key: s.filterKey(s.runs[0]), Value: filter}, {Key: s.pageKey(s.runs[0], 0), Value: page}},
			Items: []txn.ItemRow{{Key: s.name(logItems), Value: log}},
		}))
		set, err := Open(t.Context(), tx, space, txn.OwnedBy(0, 1))
		if err == nil {
			_ = set.Find(t.Context(), []Lookup{{Shard: set.Shards[0], Record: Record{Key: "kb"}, Hash: Hash("kb")}})
			_ = set.DueInRuns(t.Context(), &Pass{Limit: 1 << 20, Visit: func([]Lookup) error { return nil }})
		}
	})
}
