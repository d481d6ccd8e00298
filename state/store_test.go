package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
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

// damaging spoils each string "good" as it is written, and counts the bytes.
type damaging struct {
	txn.KeyedStore
	written *int
}

type damagingTx struct {
	txn.KeyedTx
	written *int
}

func (s damaging) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := s.KeyedStore.Begin(ctx, commit)
	keyed, _ := tx.(txn.KeyedTx)
	return damagingTx{keyed, s.written}, err
}

func (tx damagingTx) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	for i, row := range changes.Items {
		changes.Items[i].Value = bytes.ReplaceAll(row.Value, []byte("\x44good"), []byte("\xffgood"))
		*tx.written += len(row.Value)
	}
	return tx.KeyedTx.Write(ctx, space, changes)
}

func TestADamagedItemIsAnError(t *testing.T) {
	store := damaging{txn.NewMemoryStore().(txn.KeyedStore), new(int)}
	if err := runOn(t.Context(), store, 1, func(v *twoMaps) { v.A.Set("x", "good") }); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Read[twoMaps](t.Context(), store, "t", "f", "k"); !errors.Is(err, shard.ErrDamaged) {
		t.Errorf("Read gave %v", err)
	}
	if err := runOn(t.Context(), store, 2, func(v *twoMaps) { v.A.Get("x") }); !errors.Is(err, shard.ErrDamaged) || !strings.Contains(err.Error(), `key "k"`) {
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

func TestOnlyTheChunksThatChangeAreWritten(t *testing.T) {
	store := damaging{txn.NewMemoryStore().(txn.KeyedStore), new(int)}
	err := runOn(t.Context(), store, 1, func(v *twoMaps) {
		for i := range 2000 {
			v.A.Set(fmt.Sprint(i), strings.Repeat("x", 100))
		}
	})
	all := *store.written
	err = errors.Join(err, runOn(t.Context(), store, 2, func(v *twoMaps) {
		for range v.A.All() {
		}
		v.A.Set("7", "seven")
	}))
	if err != nil || *store.written-all > all/20 {
		t.Errorf("it wrote %d bytes, then %d more, and gave %v", all, *store.written-all, err)
	}
}

func TestMapsAgainstPlainOnes(t *testing.T) {
	store, random, want := txn.NewMemoryStore(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	err := runOn(t.Context(), store, 30, func(v *twoMaps) {
		if got := maps.Collect(v.A.All()); !maps.Equal(got, want) || v.A.Len() != len(want) {
			t.Errorf("it has %d entries and yields %d, want the same %d", v.A.Len(), len(got), len(want))
		}
		for range random.IntN(300) {
			name := fmt.Sprint(random.IntN(1000))
			want[name] = strings.Repeat(name, 1<<random.IntN(11)/8)
			v.A.Set(name, want[name])
		}
		last, share := "", random.IntN(12)
		for name := range v.A.From(fmt.Sprint(random.IntN(10))) {
			if name <= last {
				t.Errorf("%q comes after %q", name, last)
			}
			if last = name; random.IntN(10) < share {
				v.A.Delete(name)
				delete(want, name)
			}
		}
	})
	err = errors.Join(err, runOn(t.Context(), store, 31, func(v *twoMaps) { *v = twoMaps{} }))
	sum, _ := Summarize(t.Context(), store.(txn.KeyedStore), "t", "f")
	if err != nil || sum != (Summary{Due: event.Never}) {
		t.Errorf("at the end it has %+v, and gave %v", sum, err)
	}
}
