package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

const positionBytes metric = "bytes of positions for one more line"

const linesPerFile = 100

func init() {
	register(suite{
		name:    "file-growth",
		about:   "1,000 and 10,000 files of 100 lines, counted exactly once into SQLite; then the 10,000 followed",
		prepare: prepareFileGrowth,
		targets: []target{
			{metric: cpuSeconds, of: "files, ten times", to: "files", atMost: 12},
			{metric: fileHeap, of: "files, ten times", to: "files", atMost: 12},
			{metric: coreShare, of: "followed", atMost: 5},
			{metric: positionBytes, of: "followed", atMost: 1000},
		},
	})
}

func prepareFileGrowth(_ context.Context, env *environment) ([]contender, error) {
	// A tiny input only checks the harness.
	few, wait := min(1000, 1+int(env.text.bytes)/40_000), min(10*time.Second, time.Duration(env.text.bytes)*time.Microsecond)
	small, smallErr := newFileSet(filepath.Join(env.dir, "few"), few)
	large, err := newFileSet(filepath.Join(env.dir, "many"), 10*few)
	return []contender{
		{"files", small.readOnce},
		{"files, ten times", large.readOnce},
		{"followed", func(ctx context.Context, s *sample) error { return large.follow(ctx, s, wait) }},
	}, errors.Join(smallErr, err)
}

// fileSet is a folder of equal files.
type fileSet struct {
	folder string
	lines  int64
}

func newFileSet(folder string, files int) (*fileSet, error) {
	err := os.Mkdir(folder, 0o777)
	for i := 0; i < files && err == nil; i++ {
		err = writeLines(filepath.Join(folder, fmt.Sprint(i, ".log")), slices.Repeat([]string{"line"}, linesPerFile))
	}
	return &fileSet{folder, int64(files) * linesPerFile}, errors.Join(err, os.Chtimes(folder, time.Time{}, time.Now().Add(-time.Hour)))
}

// watchedStore counts the bytes of the positions that are committed, and if asked finds the peak of the heap.
type watchedStore struct {
	*sqldb.DB
	bytes atomic.Int64
	heap  *float64
}

func (w *watchedStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	for _, move := range commit.Moves {
		w.bytes.Add(int64(len(move.To)))
	}
	if w.heap != nil {
		*w.heap = max(*w.heap, liveHeap())
	}
	return w.DB.Begin(ctx, commit)
}

// count calls use with a topology that counts the lines in a fresh database, and checks the count afterwards.
func (f *fileSet) count(ctx context.Context, use func(*gale.Topology, *watchedStore) error, options ...file.Option) error {
	dir, err := os.MkdirTemp(filepath.Dir(f.folder), "state")
	if err != nil {
		return err
	}
	db, err := sqlite.Open(ctx, filepath.Join(dir, "state.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	t, store := gale.New("files"), &watchedStore{DB: db}
	lines := txn.AddSpout(t, "lines", store, file.Source([]string{f.folder}, file.Lines(), options...))
	sqlcount.Add(t, db, gale.AddBasicBolt(t, "text", lines.Shuffle(), gale.Func(func(_ context.Context, r file.Record[string], out *gale.Emitter[string]) error {
		out.Emit(r.Value)
		return nil
	})))
	if err := use(t, store); err != nil {
		return err
	}
	counts, err := sqlcount.Read(ctx, db)
	if err == nil && counts["line"] != f.lines {
		err = fmt.Errorf("wrong result: %d lines were counted, want %d", counts["line"], f.lines)
	}
	return err
}

func (f *fileSet) readOnce(ctx context.Context, s *sample) error {
	return f.count(ctx, func(t *gale.Topology, store *watchedStore) error {
		before, _ := heapAndHandles()
		store.heap = new(float64)
		err := s.measure(fileLineRate, f.lines, func() error { return t.Run(ctx) }, func() error { return nil })
		s.record(fileHeap, max(*store.heap-before, 1)/1e6)
		return err
	})
}

func (f *fileSet) follow(ctx context.Context, s *sample, wait time.Duration) error {
	return f.count(ctx, func(t *gale.Topology, store *watchedStore) error {
		running, stop := context.WithCancel(ctx)
		done := make(chan error, 1)
		go func() { done <- t.Run(running); stop() }()
		caughtUp := func() {
			for ; running.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if counts, _ := sqlcount.Read(running, store.DB); counts["line"] >= f.lines { // the table may be yet to come
					return
				}
			}
		}
		caughtUp()
		debug.FreeOSMemory() // or the runtime does so meanwhile, on our account
		cpuBefore, start := work.CPUTime(), time.Now()
		time.Sleep(wait)
		s.record(coreShare, 100*(work.CPUTime()-cpuBefore).Seconds()/time.Since(start).Seconds())

		store.bytes.Store(0)
		err := appendLine(filepath.Join(f.folder, "0.log"))
		if f.lines++; err == nil {
			caughtUp()
		}
		s.record(positionBytes, float64(store.bytes.Load()))
		stop()
		if runErr := <-done; !errors.Is(runErr, context.Canceled) {
			return errors.Join(err, runErr)
		}
		return err
	}, file.Follow())
}

func appendLine(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString("line\n")
	return errors.Join(err, f.Close())
}
