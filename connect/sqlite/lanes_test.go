package sqlite_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

type tally struct{ n *int }

func (c tally) Execute(context.Context, int, *gale.Emitter[gale.None]) error { *c.n++; return nil }
func (tally) FinishBatch(context.Context, *gale.Emitter[gale.None]) error    { return nil }

func TestASpoutThatChangesItsLaneIsNotCountedTwice(t *testing.T) {
	for _, together := range []bool{true, false} {
		db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = db.Close() })
		var counts [2]int
		job := func(name string, together bool) *gale.Topology {
			topology := gale.New(name, gale.Logger(slog.New(slog.DiscardHandler)))
			var options []gale.SpoutOption
			for i, spout := range []string{"a", "b"} {
				in := txn.AddSpout(topology, spout, db, txn.FromSlice([]int{1, 2}).Named("topic "+spout), options...)
				txn.AddCommitter(topology, "count-"+spout, in.Global(), func(task gale.Task) (func(txn.Attempt) tally, error) {
					_, err := txn.Declare(task, txn.Result{Kind: "table", Name: spout})
					return func(txn.Attempt) tally { return tally{&counts[i]} }, err
				})
				if together {
					options = append(options, txn.InLaneOf("a"))
				}
			}
			return topology
		}
		if err := errors.Join(job("old", together).Run(t.Context()), job("old", together).Run(t.Context())); err != nil {
			t.Fatal(err)
		}
		if _, refused := errors.AsType[*txn.ChangeError](job("old", !together).Run(t.Context())); !refused {
			t.Errorf("together at first: %v; the change was not refused", together)
		}
		_, err = txn.Rename(t.Context(), job("new", together).Run, "old")
		if err = errors.Join(err, job("new", together).Run(t.Context())); err != nil || counts != [2]int{2, 2} {
			t.Errorf("together: %v; counted %v, with error %v", together, counts, err)
		}
	}
}
