package file_test

import (
	"context"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func TestAPausedSourceSeesItsFilesGrowAndGo(t *testing.T) {
	t.Parallel()
	path, mistyped := write(t, inTemp(t, "in"), "a\n"), inTemp(t, "ni")
	topology := gale.New("test", quiet)
	lines := txn.AddSpout(topology, "in", txn.NewMemoryStore(), file.Source([]string{path, mistyped}, file.Lines(), file.Follow()))
	galetest.Collect(topology, "collect", lines)
	run := galetest.Start(t, topology)
	in := func() gale.ComponentStats { return topology.Stats().Component("in/coordinator") }
	run.Until(func() bool { return in().Records.Committed == 1 })
	wantEqual(t, in().Missing, mistyped)

	topology.Pause()
	time.Sleep(300 * time.Millisecond) // for the read in progress
	write(t, path, joined(numbers(0, 1000)))
	run.Until(func() bool { return in().Gauges[gale.GaugeLagBytes] == 8000 })
	topology.Resume()
	run.Until(func() bool { return in().Gauges[gale.GaugeLagBytes] == 0 && in().Records.Committed == 1001 })

	write(t, mistyped, "")
	must(t, os.Remove(path))
	run.Until(func() bool { return slices.Equal(in().Missing, []string{path}) })
}

func TestProgressShowsWithinABlock(t *testing.T) {
	path := finished(t, inTemp(t, "in"), joined(numbers(0, 1000)))
	synctest.Test(t, func(t *testing.T) {
		topology := gale.New("test", quiet)
		lines := gale.AddSpout(topology, "in", file.Spout([]string{path}, file.Lines()))
		gale.AddBasicBolt(topology, "slow", lines.Shuffle(), gale.Func(func(context.Context, file.Record[string], *gale.Emitter[gale.None]) error {
			time.Sleep(20 * time.Millisecond)
			return nil
		}))
		galetest.Start(t, topology)
		for range 9 {
			time.Sleep(2 * time.Second)
			in := topology.Stats().Component("in")
			if done := int64(in.Gauges[gale.GaugeInputDone]) / 8; in.Acked == 0 || done > in.Acked || done < in.Acked-10 {
				t.Errorf("%d lines are shown as done, and %d are", done, in.Acked)
			}
		}
	})
}
