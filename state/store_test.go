package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

type twoMaps struct{ A, B Map[string] }

func runOn(ctx context.Context, store txn.Store, records int, f func(*twoMaps)) error {
	t := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
	in := txn.AddSpout(t, "in", store, txn.Clocked(txn.FromSlice(make([]string, records))), txn.BatchSize(1))
	Add(t, "f", ByKey(in, func(string) string { return "k" }), Func[string, twoMaps, string]{
		OnEvent: func(k *Key[twoMaps, string], _ event.Of[string]) error { f(&k.Value); return nil }})
	return t.Run(ctx)
}

func TestSharedItemsAreRefused(t *testing.T) {
	err := runOn(t.Context(), txn.NewMemoryStore(), 1, func(v *twoMaps) { v.A.Set("x", "y"); v.B = v.A })
	if !strings.Contains(fmt.Sprint(err), "value.A and value.B share") {
		t.Errorf("got %v", err)
	}
}

func TestLongNamesFitAnIndex(t *testing.T) {
	name := strings.Repeat("n", 3000)
	row := namedTree{name: ".A"}.row("k", name, []byte{1})
	var s stored
	if err := s.addItem(row); err != nil || len(row.Name) > maxNameBytes || !bytes.Equal(findTree(s.apart, ".A").get(name).encoded, []byte{1}) {
		t.Errorf("the row's name has %d bytes, and reading it gave %v", len(row.Name), err)
	}
}

// damaging spoils each string "good" as it is written.
type damaging struct{ txn.KeyedStore }

type damagingTx struct{ txn.KeyedTx }

func (s damaging) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := s.KeyedStore.Begin(ctx, commit)
	keyed, _ := tx.(txn.KeyedTx)
	return damagingTx{keyed}, err
}

func (tx damagingTx) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	for i, row := range changes.Rows {
		changes.Rows[i].Value = bytes.ReplaceAll(row.Value, []byte("\x44good"), []byte("\xffgood"))
	}
	return tx.KeyedTx.Write(ctx, space, changes)
}

func TestADamagedItemIsAnError(t *testing.T) {
	store := damaging{txn.NewMemoryStore().(txn.KeyedStore)}
	if err := runOn(t.Context(), store, 1, func(v *twoMaps) { v.A.Set("x", "good") }); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Read[twoMaps](t.Context(), store, "t", "f", "k"); !errors.Is(err, errDamaged) {
		t.Errorf("Read gave %v", err)
	}
	if err := runOn(t.Context(), store, 2, func(v *twoMaps) { v.A.Get("x") }); !errors.Is(err, errDamaged) || !strings.Contains(err.Error(), `key "k"`) {
		t.Errorf("the run gave %v", err)
	}
}

func TestReadSeesWholeCommitsWhileTheTopologyRuns(t *testing.T) {
	store := txn.NewMemoryStore()
	running, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for last, more := 0, true; more; runtime.Gosched() {
			more = running.Err() == nil
			v, _, err := Read[twoMaps](t.Context(), store, "t", "f", "k")
			if n := v.A.Len(); err != nil || n != v.B.Len() || n < last || !more && n != 80 {
				t.Errorf("after %d items it read %d and %d, and %v", last, n, v.B.Len(), err)
				return
			}
			last = v.A.Len()
		}
	})
	err := runOn(running, store, 80, func(v *twoMaps) {
		v.A.Set(fmt.Sprint(v.A.Len()), "a")
		v.B.Set(fmt.Sprint(v.B.Len()), "b")
	})
	stop()
	if reader.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestCacheCountsItsTrueBytes(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	for _, limit := range []int{4 << 20, 5 << 20, 6 << 20, 7 << 20} {
		before, c := heap(), newCache(limit, true)
		for i := 0; c.old == nil || len(c.young) < len(c.old)-1; i++ {
			c.put(fmt.Sprintf("%09d", i), stored{row: make([]byte, 17)})
		}
		if used := heap() - before; used > limit {
			t.Errorf("a cache of %d bytes takes %d", limit, used)
		}
		runtime.KeepAlive(c)
	}
}
