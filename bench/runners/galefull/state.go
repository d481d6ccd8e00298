package main

import (
	"context"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/nexmark"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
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
	var rows work.Digest
	work.AddDigest(t, state.Values(results), &rows, func(rows *work.Digest, result int64) { rows.Add(result) })
	meter := race.StartMeter()
	err := work.RunWatched(ctx, t)
	reply := meter.Reading()
	reply.Digest = rows
	return reply, err
}
