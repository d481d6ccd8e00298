package file_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

// The fixtures are of a file elsewhere, which had the first 200 lines of this one.
func fixtureLog(t *testing.T) string {
	return write(t, inTemp(t, "app.log"), joined(numbers(0, 203)))
}

func TestPositionsFormat(t *testing.T) {
	v1, v2 := content(t, "testdata/positions-v1.json"), content(t, "testdata/positions-v2.jsonl")
	for stored, next := range map[string]int{v1: 200, v2: 200, v2[:len(v2)-20]: 100} {
		path, positions := fixtureLog(t), write(t, inTemp(t, "positions"), stored)
		wantEqual(t, read(t, file.Lines(), path, file.Positions(positions)).clean(t), numbers(next, 203)...)
		wantEqual(t, read(t, file.Lines(), write(t, path, "more\n"), file.Positions(positions)).clean(t), "more")
	}
	for text, want := range map[string]string{
		strings.Replace(v1, `"version":1`, `"version":3`, 1): "version 3",
		strings.Replace(v2, `"lines":200`, `"lines":201`, 1): "checksum",
		v1[:50]: "damaged",
		"":      "damaged",
	} {
		positions := write(t, inTemp(t, "positions"), text)
		wantError(t, read(t, file.Lines(), fixtureLog(t), file.Positions(positions)).err, positions, want)
		wantEqual(t, []string{content(t, positions)}, text)
	}
}

// ledgerAt has committed the given positions.
func ledgerAt(t *testing.T, positions map[string]json.RawMessage) (*ledger[string], txn.Claim) {
	l := newLedger[string]()
	state, err := l.store.Claim(t.Context(), txn.Lane{Topology: "test", Spout: "in"})
	must(t, err)
	commit := txn.Commit{Claim: state.Claim, TxID: 1}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		commit.Moves = append(commit.Moves, txn.Move{Partition: name, To: positions[name]})
	}
	tx, err := l.store.Begin(t.Context(), commit)
	must(t, err)
	must(t, tx.Commit(t.Context()))
	return l, state.Claim
}

func TestBatchPositionFormat(t *testing.T) {
	v1, v2 := `{"":`+content(t, "testdata/batch-position-v1.json")+"}", content(t, "testdata/batch-position-v2.json")
	for stored, problem := range map[string]string{
		v1: "", v2: "",
		strings.Replace(v1, `"version":1`, `"version":3`, 1): "version 3",
		strings.Replace(v1, `"offset":`, `"offset":-`, 1):    "damaged",
		strings.Replace(v2, `"offset":`, `"offset":-`, 1):    "damaged",
		strings.Replace(v2, `"known":2`, `"known":3`, 1):     "2 of its 3 files",
	} {
		var positions map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(stored), &positions))
		l, _ := ledgerAt(t, positions)
		path := fixtureLog(t)
		added, err := l.run(t, file.Lines(), path)
		if problem != "" {
			wantError(t, err, problem)
			continue
		}
		must(t, err)
		wantEqual(t, added, numbers(200, 203)...)
		wantEqual(t, l.adds(t, file.Lines(), write(t, path, "more\n")), "more")
	}
}

func TestOpenBatchOfVersion1IsReplayed(t *testing.T) {
	from := `{"version":1,"step":1,"files":[]}`
	l, claim := ledgerAt(t, map[string]json.RawMessage{"": []byte(from)})
	metadata := fmt.Sprintf(`{"version":1,"parts":[{"partition":"","from":%s,"to":%s,"records":200}]}`, from, strings.TrimSpace(content(t, "testdata/batch-position-v1.json")))
	must(t, l.store.Save(t.Context(), claim, txn.OpenBatch{TxID: 2, Metadata: []byte(metadata)}))
	path := fixtureLog(t)
	wantEqual(t, l.adds(t, file.Lines(), path), numbers(0, 203)...)
	wantEqual(t, []int{len(l.attempts[2][0])}, 200)
	wantEqual(t, l.adds(t, file.Lines(), path))
}

func TestSourceStartsWhereASpoutEnded(t *testing.T) {
	l, path, stored := newLedger[string](), fixtureLog(t), content(t, "testdata/positions-v1.json")
	positions := write(t, filepath.Join(filepath.Dir(path), "positions"), stored)
	for _, want := range [][]string{numbers(200, 203), nil} {
		must(t, l.topology(file.Source([]string{filepath.Dir(path)}, file.Lines(), file.Positions(positions))).Run(t.Context()))
		wantEqual(t, l.added, want...)
	}
	wantEqual(t, []string{content(t, positions)}, stored)
}

type moveCounter struct {
	txn.Store
	moves int
}

func (c *moveCounter) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	c.moves += len(commit.Moves)
	return c.Store.Begin(ctx, commit)
}

func TestOnlyChangedPositionsAreWritten(t *testing.T) {
	l, dir, positions := newLedger[string](), t.TempDir(), inTemp(t, "positions")
	store := &moveCounter{Store: l.store}
	l.store = store
	for i := range 20 {
		write(t, filepath.Join(dir, fmt.Sprint(i)), "a\n")
	}
	l.adds(t, file.Lines(), dir)
	read(t, file.Lines(), dir, file.Positions(positions)).clean(t)
	store.moves = 0
	before := content(t, positions)

	write(t, filepath.Join(dir, "7"), "b\n")
	wantEqual(t, l.adds(t, file.Lines(), dir), "b")
	wantEqual(t, []int{store.moves}, 2)
	wantEqual(t, read(t, file.Lines(), dir, file.Positions(positions)).clean(t), "b")
	added, kept := strings.CutPrefix(content(t, positions), before)
	if !kept || strings.Count(added, `"path"`) != strings.Count(added, `"id":18,`) {
		t.Errorf("the file grew by %.500s", added)
	}

	// Outdated positions do not pile up.
	_, last, _ := strings.Cut(content(t, positions), before)
	must(t, os.WriteFile(positions, []byte(before+strings.Repeat(last, 200)), 0o666))
	write(t, filepath.Join(dir, "7"), "c\n")
	wantEqual(t, read(t, file.Lines(), dir, file.Positions(positions)).clean(t), "c")
	if n := strings.Count(content(t, positions), `"path"`); n > 30 {
		t.Errorf("the file has %d positions", n)
	}
}
