package main

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

func countBook(ctx context.Context, r race.Request, db *sqldb.DB) (race.Reply, error) {
	book, err := r.Lines()
	if err != nil {
		return race.Reply{}, err
	}
	return count(ctx, db, txn.FromSlice(slices.Repeat(book, int(r.Messages)/len(book)+1)[:r.Messages]), work.SplitLine)
}

// countFile is the topology of examples/txwordcount.
func countFile(ctx context.Context, r race.Request, db *sqldb.DB) (race.Reply, error) {
	return count(ctx, db, file.Source([]string{r.Variables["input"]}, file.Lines(), file.Encoding("binary")),
		func(ctx context.Context, line file.Record[string], out *gale.Emitter[string]) error {
			return work.SplitLine(ctx, line.Value, out)
		})
}

func count[T any](ctx context.Context, db *sqldb.DB, source txn.Source[T], split func(context.Context, T, *gale.Emitter[string]) error) (reply race.Reply, err error) {
	t := gale.New("wordcount")
	sqlcount.Add(t, db, gale.AddBasicBolt(t, "split", txn.AddSpout(t, "lines", db, source).Shuffle(), gale.Func(split)))
	meter := race.StartMeter()
	runErr := work.RunWatched(ctx, t)
	reply = meter.Reading()
	reply.Commits = sqlcount.Commits(t)
	reply.Counts, err = sqlcount.Read(ctx, db.SQL())
	return reply, errors.Join(runErr, err)
}
