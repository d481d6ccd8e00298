package main

import (
	"context"

	"github.com/gale/gale/bench/internal/race"
)

func init() {
	register(suite{
		name:    "race-exact",
		about:   "exactly-once word count from memory; gale commits to SQLite, synced, and Trident to memory",
		prepare: prepareRaceExact,
		targets: []target{{metric: wordRate, of: "gale", to: "Trident", atLeast: 5}},
		panels:  []panel{{3, "Exactly once: gale into SQLite, Trident into memory", wordRate}},
	})
}

func prepareRaceExact(ctx context.Context, env *environment) ([]contender, error) {
	input := env.text.resized(raceCopies * len(env.text.lines))
	request, err := env.request(race.ExactCount, input)
	if err != nil {
		return nil, err
	}
	return field(ctx, env.warm, countWords(request, input, nil), append([]entrant{galeExact}, env.tuned(trident())...)...)
}
