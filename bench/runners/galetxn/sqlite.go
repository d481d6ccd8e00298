package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

func countIntoSQLite(r race.Request) (race.Reply, error) {
	ctx := context.Background()
	book, err := r.Lines()
	if err != nil {
		return race.Reply{}, err
	}
	dir, err := os.MkdirTemp(".", "run") // the runner's folder is removed with it
	if err != nil {
		return race.Reply{}, err
	}
	db, err := sqlite.Open(ctx, filepath.Join(dir, "counts.db"))
	if err != nil {
		return race.Reply{}, err
	}
	defer db.Close()
	t := gale.New("wordcount")
	lines := txn.AddSpout(t, "lines", db, txn.FromSlice(slices.Repeat(book, int(r.Messages)/len(book)+1)[:r.Messages]))
	sqlcount.Add(t, db, gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(work.SplitLine)))

	meter := race.StartMeter()
	runErr := work.RunWatched(ctx, t)
	reply := meter.Reading()
	reply.Commits = sqlcount.Commits(t)
	reply.Counts, err = sqlcount.Read(ctx, db)
	return reply, errors.Join(runErr, err)
}
