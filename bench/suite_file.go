package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
)

const (
	fileLineRate metric = "M lines/s"
	fileHeap     metric = "MB live heap"
	fileHandles  metric = "descriptors"
)

func init() {
	register(suite{
		name:    "file",
		about:   "each line of a file as a string; gale tracks it to a bolt and checks its UTF-8",
		prepare: prepareFileRate,
		targets: []target{
			{metric: fileLineRate, of: "line spout", to: "bufio.Scanner", atLeast: 0.5},
			{metric: fileLineRate, of: "line spout, positions", to: "bufio.Scanner", atLeast: 0.5},
			{metric: fileLineRate, of: "line spout", to: "bufio.Scanner, no strings"},
		},
	})
	register(suite{
		name:    "file-memory",
		about:   "the most that the line spout adds to the live heap, and to the open descriptors",
		prepare: prepareFileMemory,
		targets: []target{
			{metric: fileHeap, of: "input, ten times", to: "input"},
			{metric: fileHeap, of: "input, ten times", atMost: 64},
			{metric: fileHeap, of: "1,000 followed files", atMost: 64},
			{metric: fileHandles, of: "1,000 followed files", atMost: 64},
		},
	})
}

// lineTally sums up lines, so that a lost, doubled or cut one shows.
type lineTally struct{ lines, bytes int64 }

func tallyOf(lines []string, copies int64) (t lineTally) {
	for _, line := range lines {
		t.lines, t.bytes = t.lines+copies, t.bytes+copies*int64(len(line))
	}
	return t
}

func (t *lineTally) verify(want lineTally) error {
	if *t != want {
		return fmt.Errorf("got %+v, want %+v", *t, want)
	}
	return nil
}

func writeLines(path string, lines []string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666)
}

func prepareFileRate(_ context.Context, env *environment) ([]contender, error) {
	path, positions := filepath.Join(env.dir, "text"), filepath.Join(env.dir, "positions")
	// Reading is so fast that the text is read several times, to be long enough to time.
	const copies = 5
	want := tallyOf(env.text.lines, copies)
	paths := make([]string, copies)
	for i := range paths {
		paths[i] = fmt.Sprint(path, i)
		if err := writeLines(paths[i], env.text.lines); err != nil {
			return nil, err
		}
	}
	scanner := func(name string, take func(*bufio.Scanner, *lineTally)) contender {
		return contender{name, func(_ context.Context, s *sample) error {
			got := new(lineTally)
			return s.measure(fileLineRate, want.lines, func() error { return scanFiles(paths, got, take) }, func() error { return got.verify(want) })
		}}
	}
	spout := func(name string, options ...file.Option) contender {
		return contender{name, func(ctx context.Context, s *sample) error {
			defer os.Remove(positions)
			t, got := newLineTopology(paths, options...)
			return s.measure(fileLineRate, want.lines, func() error { return work.RunWatched(ctx, t) }, func() error { return got.verify(want) })
		}}
	}
	var kept string // as a program's lines do, these outlive the loop
	return []contender{
		scanner("bufio.Scanner", func(s *bufio.Scanner, t *lineTally) {
			for s.Scan() {
				kept = s.Text()
				t.lines, t.bytes = t.lines+1, t.bytes+int64(len(kept))
			}
		}),
		scanner("bufio.Scanner, no strings", func(s *bufio.Scanner, t *lineTally) {
			for s.Scan() {
				t.lines, t.bytes = t.lines+1, t.bytes+int64(len(s.Bytes()))
			}
		}),
		spout("line spout"),
		spout("line spout, positions", file.Positions(positions)),
	}, nil
}

func scanFiles(paths []string, got *lineTally, take func(*bufio.Scanner, *lineTally)) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		scanner := bufio.NewScanner(f)
		scanner.Buffer(make([]byte, 64<<10), 16<<20)
		take(scanner, got)
		if err := errors.Join(scanner.Err(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func newLineTopology(paths []string, options ...file.Option) (*gale.Topology, *lineTally) {
	t := gale.New("lines")
	padded := new(struct {
		_ [128]byte
		lineTally
		_ [128]byte
	})
	got := &padded.lineTally
	lines := gale.AddSpout(t, "lines", file.Spout(paths, file.Lines(), append(options, file.KeepBlankLines())...))
	gale.AddBasicBolt(t, "tally", lines.Shuffle(), gale.Func(func(_ context.Context, r file.Record[string], _ *gale.Emitter[gale.None]) error {
		got.lines, got.bytes = got.lines+1, got.bytes+int64(len(r.Value))
		return nil
	}))
	return t, got
}

func prepareFileMemory(_ context.Context, env *environment) ([]contender, error) {
	const files = 1000
	lines, path, logs := env.text.lines, filepath.Join(env.dir, "text"), filepath.Join(env.dir, "logs")
	err := errors.Join(writeLines(path, lines), writeLines(path+"10", slices.Repeat(lines, 10)), os.Mkdir(logs, 0o777))
	share := lines[:max(len(lines)/files, 1)]
	for i := 0; i < files && err == nil; i++ {
		err = writeLines(filepath.Join(logs, fmt.Sprint("app", i, ".log")), share)
	}
	return []contender{
		lineMemory("input", path, tallyOf(lines, 1)),
		lineMemory("input, ten times", path+"10", tallyOf(lines, 10)),
		lineMemory("1,000 followed files", logs, tallyOf(share, files), file.Follow()),
	}, err
}

func lineMemory(name, path string, want lineTally, options ...file.Option) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t, got := newLineTopology([]string{path}, options...)
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		heapBefore, handlesBefore := heapAndHandles()
		var heap, handles float64
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				done := t.Stats().Component("lines").Acked >= want.lines
				h, d := heapAndHandles()
				if heap, handles = max(heap, h-heapBefore), max(handles, d-handlesBefore); done {
					stop()
				}
			}
		})
		err := t.Run(ctx)
		stop()
		watcher.Wait()
		if err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
		s.record(fileHeap, heap/1e6)
		s.record(fileHandles, handles)
		return got.verify(want)
	}}
}

// heapAndHandles collects garbage first. Descriptors count as 0 where /dev/fd does not list them.
func heapAndHandles() (heap, handles float64) {
	runtime.GC()
	open, _ := os.ReadDir("/dev/fd")
	return liveHeap(), float64(len(open))
}

// liveHeap is as of the last collection.
func liveHeap() float64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return float64(live[0].Value.Uint64())
}
