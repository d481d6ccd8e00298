package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

const (
	sqlBookkeeping metric = "bytes of state"

	// sqlCopies of the default text take over 20 commits, as a batch closes at 32 MiB.
	sqlCopies = 12
	// sqlFixedBatch is in lines, and small enough that even the shorter input fills every open batch.
	sqlFixedBatch = 20_000
)

func init() {
	register(suite{
		name:    "sql",
		about:   fmt.Sprintf("exactly-once word count, synced, with default settings, from a file of %d times the text; the tracked count reads from memory", sqlCopies),
		prepare: prepareSQLRate,
		targets: []target{
			{metric: wordRate, of: "into SQLite", to: "tracked, in memory", atLeast: 0.5},
			{metric: commits, of: "into SQLite", atLeast: 20},
		},
	})
	register(suite{
		name:    "sql-memory",
		about:   fmt.Sprintf("the most that the count into SQLite adds to the live heap, in batches of %d lines, and the state that it leaves", sqlFixedBatch),
		prepare: prepareSQLMemory,
		targets: []target{
			{metric: fileHeap, of: "input, ten times", to: "input", atMost: 1.5},
			{metric: sqlBookkeeping, of: "input, ten times", to: "input", atMost: 1.1},
		},
	})
}

// textFile is a text that is also on disk.
type textFile struct {
	*text
	path string
}

func repeatInFile(env *environment, copies int) (textFile, error) {
	once, repeated := env.text, env.text.resized(copies*len(env.text.lines))
	f, err := os.Create(filepath.Join(env.dir, fmt.Sprint("text", copies)))
	if err != nil {
		return textFile{}, err
	}
	content := strings.Join(once.lines, "\n") + "\n"
	for i := 0; i < copies && err == nil; i++ {
		_, err = f.WriteString(content)
	}
	// Synced now, so that no commit waits for it.
	return textFile{repeated, f.Name()}, errors.Join(err, f.Sync(), f.Close())
}

type openDatabase func(context.Context) (*sqldb.DB, error)

func newSQLite(env *environment) openDatabase {
	return func(ctx context.Context) (*sqldb.DB, error) {
		dir, err := os.MkdirTemp(env.dir, "sqlite")
		if err != nil {
			return nil, err
		}
		return sqlite.Open(ctx, filepath.Join(dir, "counts.db"))
	}
}

func prepareSQLRate(_ context.Context, env *environment) ([]contender, error) {
	input, err := repeatInFile(env, sqlCopies)
	if err != nil {
		return nil, err
	}
	contenders := []contender{trackedWordCount("tracked, in memory", input.text, work.AddBasicCount), sqlRate("into SQLite", input, newSQLite(env))}
	server, err := testservice.StartPostgres(testservice.Config{Benchmark: true})
	if errors.Is(err, testservice.ErrNotInstalled) {
		return contenders, nil
	} else if err != nil {
		return nil, err
	}
	env.onClose(server.Close)
	return append(contenders, sqlRate("into PostgreSQL", input, func(ctx context.Context) (*sqldb.DB, error) {
		url, err := server.NewDatabase()
		if err != nil {
			return nil, err
		}
		return postgres.Open(ctx, url)
	})), nil
}

func sqlRate(name string, input textFile, open openDatabase) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		db, err := open(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		t := newSQLWordCount(db, input.path)
		err = s.measure(wordRate, input.words, func() error { return work.RunWatched(ctx, t) }, func() error { return verifyTable(ctx, db, input.text) })
		s.record(commits, float64(sqlcount.Commits(t)))
		return err
	}}
}

// newSQLWordCount is the topology of examples/txwordcount.
func newSQLWordCount(db *sqldb.DB, path string, options ...gale.SpoutOption) *gale.Topology {
	t := gale.New("wordcount")
	lines := txn.AddSpout(t, "lines", db, file.Source([]string{path}, file.Lines(), file.Encoding("binary")), options...)
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(func(ctx context.Context, line file.Record[string], out *gale.Emitter[string]) error {
		return work.SplitLine(ctx, line.Value, out)
	}))
	sqlcount.Add(t, db, words)
	return t
}

func verifyTable(ctx context.Context, db *sqldb.DB, want *text) error {
	counts, err := sqlcount.Read(ctx, db)
	if err != nil {
		return err
	}
	return want.verify(counts)
}

func prepareSQLMemory(_ context.Context, env *environment) ([]contender, error) {
	once, err := repeatInFile(env, 1)
	if err != nil {
		return nil, err
	}
	tenfold, err := repeatInFile(env, 10)
	return []contender{sqlMemory("input", once, newSQLite(env)), sqlMemory("input, ten times", tenfold, newSQLite(env))}, err
}

func sqlMemory(name string, input textFile, open openDatabase) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		db, err := open(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		before, _ := heapAndHandles()
		running, stop := context.WithCancel(ctx)
		var most, state float64
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for ; running.Err() == nil; time.Sleep(20 * time.Millisecond) {
				heap, _ := heapAndHandles()
				most = max(most, heap-before)
			}
		})
		err = newSQLWordCount(db, input.path, txn.BatchSize(sqlFixedBatch)).Run(ctx)
		stop()
		watcher.Wait()
		if err != nil {
			return err
		}
		err = db.SQL().QueryRowContext(ctx, `SELECT sum(payload) FROM dbstat WHERE name GLOB '*gale_*'`).Scan(&state)
		s.record(fileHeap, most/1e6)
		s.record(sqlBookkeeping, state)
		return errors.Join(err, verifyTable(ctx, db, input.text))
	}}
}
