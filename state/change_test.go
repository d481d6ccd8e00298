package state_test

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

// runOn runs a Func over records, of which a store may have seen some.
func runOn[S any](t *testing.T, store txn.Store, bolt string, f state.Func[string, S, string], records ...string) error {
	topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
	in := txn.AddSpout(topology, "in", store, txn.Timed(txn.FromSlice(records), timeOf, 0))
	if f.OnEvent == nil {
		f.OnEvent = func(*state.Key[S, string], event.Of[string]) error { return nil }
	}
	state.Add(topology, bolt, state.ByKey(in, keyOf), f, gale.Parallelism(1+len(records)%3))
	return topology.Run(t.Context())
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

type (
	added struct {
		Count int
		Note  string
	}
	retyped struct{ Count string }
)

func TestChangesOfTheType(t *testing.T) {
	store := txn.NewMemoryStore()
	wantError(t, runOn(t, store, "f", fun{OnEvent: count}, "a1", "b1"), "")
	wantError(t, runOn(t, store, "f", state.Func[string, added, string]{}, "a1", "b1", "a2"), "")
	wantError(t, runOn(t, store, "f", state.Func[string, retyped, string]{}), "value.Count was stored as int, and is now string")
	wantError(t, runOn(t, store, "f", fun{Meaning: "other"}), `it is now "other"`)
	wantError(t, runOn(t, store, "g", fun{}), `set Name to "f"`)
	wantError(t, runOn(t, store, "g", fun{Name: "f"}, "a1", "b1", "a2"), "")
	_, _, err := state.Read[retyped](t.Context(), store, "t", "f", "b")
	wantError(t, err, "value.Count")

	migrating := state.Func[string, retyped, string]{Migration: state.From(func(old added) retyped { return retyped{fmt.Sprint(old.Count, "!")} })}
	records := []string{"a1", "b1", "a2", "a3", "a4", "a5"}
	wantError(t, runOn(t, store, "f", migrating, records[:4]...), "")
	wantError(t, runOn(t, store, "f", migrating, records[:5]...), "")
	wantError(t, runOn(t, store, "f", state.Func[string, retyped, string]{}, records...), "")
	for _, key := range []string{"a", "b"} {
		value, _, err := state.Read[retyped](t.Context(), store, "t", "f", key)
		equal(t, fmt.Sprint(value, err), "{1!} <nil>")
	}
}

func TestTimeToLiveAddedLaterDeletesOldKeys(t *testing.T) {
	store := txn.NewMemoryStore()
	wantError(t, runOn(t, store, "f", fun{OnEvent: count}, "a1", "b50"), "")
	wantError(t, runOn(t, store, "f", fun{OnEvent: count, TTL: time.Minute}, "a1", "b50", "c100"), "")
	for key, want := range map[string]bool{"a": false, "b": true} {
		if _, found, err := state.Read[memory](t.Context(), store, "t", "f", key); found != want || err != nil {
			t.Errorf("%s: found is %v, and the error %v", key, found, err)
		}
	}
}

// testdata/keys-v2.txt has a description, and then rows and items. The key a is in a run, with a list
// in chunks and a timer at 9 seconds. The key c is in a log.
func TestFormatVersion2(t *testing.T) {
	text, err := os.ReadFile("testdata/keys-v2.txt")
	wantError(t, err, "")
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	var changes txn.KeyChanges
	for _, line := range lines[1:] {
		var row txn.KeyRow
		var item txn.ItemRow
		if _, err := fmt.Sscanf(line, "item %x %x %x", &item.Key, &item.Name, &item.Value); err == nil {
			changes.Items = append(changes.Items, item)
			continue
		}
		_, err := fmt.Sscanf(line, "row %x %d %d %d %x", &row.Key, &row.Hash, &row.Due, &row.Wake, &row.Value)
		wantError(t, err, "")
		changes.Rows = append(changes.Rows, row)
	}
	store, space := txn.NewMemoryStore(), txn.Space{Topology: "t", Name: "f"}
	lane, _ := store.Claim(t.Context(), txn.Lane{Topology: "other"})
	tx, _ := store.Begin(t.Context(), txn.Commit{Claim: lane.Claim, TxID: 1})
	wantError(t, tx.(txn.KeyedTx).Describe(t.Context(), space, []byte(lines[0])), "")
	wantError(t, tx.(txn.KeyedTx).Write(t.Context(), space, changes), "")
	wantError(t, tx.Commit(t.Context()), "")

	wantError(t, runOn(t, store, "f", fun{OnTimer: func(k *key, _ state.Timer) error { k.Value.Count *= 10; return nil }}, "b10"), "")
	for key, want := range map[string]string{"a": "30 7 130 hi <nil>", "c": "30 7 1 hi <nil>"} {
		value, _, err := state.Read[memory](t.Context(), store, "t", "f", key)
		seen, _ := value.Seen.Get("x")
		log := slices.Collect(value.Log.All())
		equal(t, fmt.Sprintf("%d %d %d %s %v", value.Count, seen, len(log), log[len(log)-1], err), want)
	}
}

func TestChangesReachKeysThatHaveLeftTheCache(t *testing.T) {
	store := txn.NewMemoryStore()
	wantError(t, runOn(t, store, "f", fun{OnEvent: count, CacheBytes: 1}, "a1", "b50"), "")
	migrating := state.Func[string, retyped, string]{CacheBytes: 1, TTL: time.Minute, Migration: state.From(func(old memory) retyped { return retyped{fmt.Sprint(old.Count, "!")} })}
	wantError(t, runOn(t, store, "f", migrating, "a1", "b50", "c100"), "")
	for key, want := range map[string]string{"a": "{} false <nil>", "b": "{1!} true <nil>"} {
		equal(t, fmt.Sprint(state.Read[retyped](t.Context(), store, "t", "f", key)), want)
	}
}
