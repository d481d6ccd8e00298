package file_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
)

func TestSpoutWaitsOutAFullDiskForItsPositions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log, positions, next := write(t, filepath.Join(dir, "log"), "a\n"), filepath.Join(dir, "positions"), filepath.Join(dir, ".positions.new")
	fill := func() bool { return os.Symlink("/dev/full", next) == nil } // not during a save
	topology := gale.New("test", quiet)
	got := galetest.Collect(topology, "got", gale.AddSpout(topology, "in", file.Spout([]string{log}, file.Lines(), file.Follow(), file.Positions(positions))))
	down := func() bool { return strings.Contains(topology.Stats().Component("in").Outage, "no space") }

	await(t, fill)
	run := galetest.Start(t, topology)
	await(t, down)
	if len(got.Values()) > 0 {
		t.Error("a file was read before it was saved")
	}
	must(t, os.Remove(next))
	await(t, func() bool { return len(got.Values()) == 1 && !down() })

	await(t, func() bool { return !down() && strings.Contains(content(t, positions), `"lines":1`) })
	await(t, fill)
	must(t, os.Remove(positions)) // so that it cannot be appended to
	write(t, log, "b\n")
	await(t, func() bool { return len(got.Values()) == 2 && down() })
	must(t, os.Remove(next))
	await(t, func() bool { return !down() })
	run.Stop()
	wantEqual(t, read(t, file.Lines(), log, file.Positions(positions)).clean(t))
}
