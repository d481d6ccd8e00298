package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/nexmark"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

func runQuery(ctx context.Context, r race.Request, db *sqldb.DB) (race.Reply, error) {
	meter := race.StartMeter()
	rows, err := nexmark.Run(ctx, r.Name, r.Messages, nexmark.At, db)
	reply := meter.Reading()
	reply.Digest = rows
	return reply, err
}

func updateProfiles(ctx context.Context, r race.Request, db *sqldb.DB) (race.Reply, error) {
	t := gale.New("profiles")
	updates := txn.AddSpout(t, "updates", db, txn.Clocked(work.Generate(r.Messages, func(i int64) int64 { return work.ProfileKey(r.Keys, i) })))
	results := state.Add(t, "update", state.ByInt(updates, func(key int64) int64 { return key }), state.Func[int64, []byte, int64]{
		Order: state.AnyOrder,
		OnEvent: func(k *state.Key[[]byte, int64], e event.Of[int64]) error {
			var result int64
			k.Value, result = work.UpdateProfile(k.Value, e.Value)
			k.Emit(result)
			return nil
		},
	})
	return runToDigest(ctx, t, db, results)
}

// countKeys counts the lines of each key in the book. A line is a key, a space and a time in milliseconds.
func countKeys(ctx context.Context, r race.Request, db *sqldb.DB) (race.Reply, error) {
	type line = file.Record[string]
	t := gale.New("keys")
	lines := txn.AddSpout(t, "lines", db, txn.Timed(file.Source([]string{r.Book}, file.Lines()), func(l line) time.Time {
		_, at, _ := strings.Cut(l.Value, " ")
		millis, _ := strconv.ParseInt(at, 10, 64) // the benchmark wrote it
		return time.UnixMilli(millis)
	}, 0))
	byKey := state.ByKey(lines, func(l line) string {
		key, _, _ := strings.Cut(l.Value, " ")
		return key
	})
	return runToDigest(ctx, t, db, state.Add(t, "count", byKey, state.Func[line, int64, int64]{
		TTL: time.Duration(r.TTL) * time.Millisecond,
		OnEvent: func(k *state.Key[int64, int64], _ event.Of[line]) error {
			k.Value++
			k.Emit(k.Value)
			return nil
		},
	}))
}

func runToDigest(ctx context.Context, t *gale.Topology, db *sqldb.DB, results gale.Stream[event.Of[int64]]) (reply race.Reply, err error) {
	sqlcount.AddDigest(t, db, state.Values(results), func(rows *work.Digest, result int64) { rows.Add(result) })
	meter := race.StartMeter()
	if err := work.RunWatched(ctx, t); err != nil {
		return reply, err
	}
	reply = meter.Reading()
	reply.Digest, err = sqlcount.TakeDigest(ctx, db)
	return reply, err
}
