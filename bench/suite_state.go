package main

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
)

// The values of stateKeys are over ten times gale's default cache, so those of a tenth fill it.
const stateKeys, stateUpdates = 500_000, 1_000_000

var stateSuite = suite{
	name:    "state",
	about:   "updates of scattered keys with 768 bytes each, in synced SQLite and in RocksDB; and with a tenth of the keys, and of both",
	prepare: prepareState,
	chart:   "State past the cache",
	targets: []target{
		{label: "State ten times the cache", metric: recordRate, of: "gale", to: "Flink", atLeast: 1},
		{label: "Ten times the input", metric: seconds, of: "fewer keys", to: "base", atMost: 11},
		{label: "Ten times the input and keys", metric: seconds, of: "gale", to: "base", atMost: 11},
		{label: "Ten times the input and keys", metric: peakMemory, of: "gale", to: "base", atMost: 1.25},
	},
}

func prepareState(ctx context.Context, env *environment) ([]contender, error) {
	update := func(keys, n int64) turn {
		want := work.ProfileAnswer(keys, n)
		return func(ctx context.Context, process session, s sample) error {
			reply, err := process.call(ctx, race.Request{Work: race.Profiles, Keys: keys, Messages: n})
			if err != nil {
				return err
			}
			s.record(recordRate, n, reply)
			return same(reply.Digest, want)
		}
	}
	keys, n := env.size(stateKeys/10), env.size(stateUpdates/10)
	large, largeErr := env.field(ctx, update(10*keys, 10*n), galeFull, env.tuned(flinkOnRocksDB()))
	long, longErr := env.field(ctx, update(keys, 10*n), galeFull.named("fewer keys"), nil)
	base, err := env.field(ctx, update(keys, n), galeFull.named("base"), nil)
	return slices.Concat(large, long, base), errors.Join(largeErr, longErr, err)
}
