package main

import (
	"context"

	"github.com/gale/gale/bench/internal/nexmark"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
)

const (
	nexmarkEvents = 4_000_000
	// checkedEvents are few enough for SQLite, and enough for a window to close before the end.
	checkedEvents = 150_000
)

func nexmarkSuites() (queries []suite) {
	all := &group{"nexmark", "**Nexmark, geometric mean**", 3}
	for _, query := range nexmark.Queries {
		queries = append(queries, suite{
			name: query, about: "Nexmark, from a generator; gale's state is in synced SQLite, and Flink's on the heap", group: all, chart: "Nexmark " + query,
			prepare: func(ctx context.Context, env *environment) ([]contender, error) {
				return prepareNexmark(ctx, env, query)
			},
			targets: []target{{label: "Nexmark " + query, metric: recordRate, of: "gale", to: "Flink", atLeast: 1}},
		})
	}
	return queries
}

// prepareNexmark holds each contender to SQL's answer for the first events, and to the others' for all.
func prepareNexmark(ctx context.Context, env *environment, query string) ([]contender, error) {
	n := env.size(nexmarkEvents)
	answer, err := nexmark.Answer(ctx, query, min(n, checkedEvents), nexmark.At)
	if err != nil {
		return nil, err
	}
	checked, answers := map[string]bool{}, map[int64]work.Digest{min(n, checkedEvents): answer}
	run := func(ctx context.Context, process session, n int64, s sample) error {
		reply, err := process.call(ctx, race.Request{Work: race.Nexmark, Name: query, Messages: n})
		if err != nil {
			return err
		}
		if _, known := answers[n]; !known {
			answers[n] = reply.Digest
		}
		s.record(recordRate, n, reply)
		return same(reply.Digest, answers[n])
	}
	return env.field(ctx, func(ctx context.Context, process session, s sample) error {
		if n > checkedEvents && !checked[process.name] {
			checked[process.name] = true
			if err := run(ctx, process, checkedEvents, sample{}); err != nil {
				return err
			}
		}
		return run(ctx, process, n, s)
	}, galeFull, env.inBothAPIs(query, flink))
}
