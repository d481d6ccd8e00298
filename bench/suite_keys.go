package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/state"
)

const (
	storeSize metric = "MB stored"

	// livingKeys are more than the cache holds, so they expire from the store's runs too.
	livingKeys = 1_000_000
)

var keysSuite = suite{
	name:    "keys",
	about:   "a count for each key of a file, in synced SQLite; then a new process counts one more line",
	prepare: prepareKeys,
	targets: []target{
		{label: "Ten million keys", metric: peakMemory, of: "many keys", atMost: 256},
		{label: "Restart with ten million keys", metric: firstResult, of: "many keys", atMost: 1000},
		{label: "Restart with 1,000 keys", metric: firstResult, of: "few keys", atMost: 1000},
		{label: "Expiring keys, twice the input", metric: storeSize, of: "expiring", to: "half", atMost: 1.1},
	},
}

// keyCount is a job over a file in which each line has a new key, and is a millisecond after the last.
type keyCount struct {
	lines int64
	ttl   int64 // in milliseconds, or 0
}

func prepareKeys(ctx context.Context, env *environment) (contenders []contender, _ error) {
	living := env.size(livingKeys)
	for _, c := range []struct {
		name string
		keyCount
	}{
		{"few keys", keyCount{lines: fewKeys}}, {"many keys", keyCount{lines: env.size(manyKeys)}},
		{"half", keyCount{3 * living, living}}, {"expiring", keyCount{6 * living, living}},
	} {
		entered, err := c.enter(ctx, env, c.name)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, entered)
	}
	return contenders, nil
}

func (c keyCount) enter(ctx context.Context, env *environment, name string) (contender, error) {
	dir := filepath.Join(env.dir, name)
	db := filepath.Join(dir, "state.db")
	request := race.Request{Work: race.KeyCount, Book: filepath.Join(dir, "input"), TTL: c.ttl, Variables: map[string]string{"db": db}}
	first, firstErr := env.enter(ctx, func(ctx context.Context, process session, s sample) error {
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		s.record(recordRate, c.lines, reply)
		return same(reply.Digest, digestOf(c.lines, 1))
	}, galeFull.named(name))
	restart, restartErr := env.enter(ctx, func(ctx context.Context, process session, s sample) error {
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		s[firstResult] = time.Since(process.started).Seconds() * 1e3
		return same(reply.Digest, digestOf(1, 2))
	}, galeFull.named(name+", restart"))

	return contender{name, func(ctx context.Context, s sample) error {
		defer os.RemoveAll(dir)
		err := errors.Join(os.Mkdir(dir, 0o777), appendKeys(request.Book, 0, c.lines, 0))
		if err == nil {
			err = first.run(ctx, s)
		}
		if err == nil {
			err = c.weigh(ctx, db, s)
		}
		if err != nil || c.ttl > 0 {
			return err
		}
		if err := appendKeys(request.Book, c.lines/2, 1, c.lines); err != nil {
			return err
		}
		return restart.run(ctx, s)
	}}, errors.Join(firstErr, restartErr)
}

// weigh enters the size of the store, and checks that it has the living keys and no others.
func (c keyCount) weigh(ctx context.Context, path string, s sample) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	s[storeSize] = float64(info.Size()) / 1e6
	db, err := sqlite.Open(ctx, path, sqlite.ReadOnly())
	if err != nil {
		return err
	}
	defer db.Close()
	stored, err := state.Summarize(ctx, db, "keys", "count")
	if err != nil {
		return err
	}
	if c.ttl > 0 {
		return same(stored.Keys, c.ttl+1) // a key lives until time is more than its TTL past
	}
	return same(stored.Keys, c.lines)
}

// appendKeys adds n lines, whose keys are numbered from first and whose times begin at millis.
func appendKeys(path string, first, n, millis int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	for i := range n {
		fmt.Fprintf(w, "%016x %d\n", work.Mix(uint64(first+i)), firstMoment+millis+i)
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

// digestOf is that of n rows with the same count.
func digestOf(n, count int64) (rows work.Digest) {
	for range n {
		rows.Add(count)
	}
	return rows
}
