package file_test

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

// A pager takes nothing for several message timeouts, and then everything.
func TestPagerGetsEachLineOnce(t *testing.T) {
	const timeout = 400 * time.Millisecond
	lines := numbers(0, 10_000) // more than a pipe holds
	for name, build := range map[string]func(*gale.Topology){
		"sink": func(topology *gale.Topology) {
			in := gale.AddSpout(topology, "in", file.Spout([]string{write(t, inTemp(t, "in"), joined(lines))}, file.Lines()))
			gale.AddBolt(topology, "out", gale.Convert(in.Shuffle(), func(r file.Record[string]) string { return r.Value }), file.Sink("-", file.Lines()))
		},
		"committer, with a replay": func(topology *gale.Topology) {
			in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.FromSlice(lines), txn.BatchSize(len(lines)))
			printed := txn.AddCommitter(topology, "out", in.Global(), file.Committer("-", file.Lines()))
			failed := false
			txn.AddCommitter(topology, "after", printed.Global(), txn.PerAttempt(func(txn.Attempt) *gatherer[gale.None] {
				return &gatherer[gale.None]{finish: func([]gale.None) (err error) {
					if !failed {
						failed, err = true, errors.New("again")
					}
					return err
				}}
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, w, err := os.Pipe()
			must(t, err)
			defer r.Close()
			defer func(was *os.File) { os.Stdout = was }(os.Stdout)
			os.Stdout = w
			topology := gale.New("test", quiet, gale.MessageTimeout(timeout))
			build(topology)
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			done := make(chan error, 1)
			go func() { done <- errors.Join(topology.Run(ctx), w.Close()) }()
			time.Sleep(2 * timeout)
			text, err := io.ReadAll(r)
			must(t, errors.Join(err, <-done))
			wantEqual(t, []int{len(text)}, len(joined(lines)))
		})
	}
}
