package main

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale/bench/internal/race"
)

func init() {
	register(suite{
		name:    "race-wordcount",
		about:   "lines, split, count, from memory; gale and Storm track every word, and Flink takes a checkpoint each second",
		prepare: prepareRaceWordCount,
		targets: []target{
			{metric: wordRate, of: "gale", to: "Storm", atLeast: 10},
			{metric: wordRate, of: "gale", to: "Flink", atLeast: 4},
			{metric: wordRate, of: "gale", to: "one loop", atLeast: 1.1},
			{metric: wordRate, of: "gale, 2 tasks", to: "one loop"},
		},
		panels: []panel{{1, "Word count, every word tracked", wordRate}},
	})
}

func prepareRaceWordCount(ctx context.Context, env *environment) ([]contender, error) {
	input := env.text.resized(raceCopies * len(env.text.lines))
	request, err := env.request(race.WordCount, input)
	if err != nil {
		return nil, err
	}
	contenders, err := field(ctx, env.warm, countWords(request, input, nil),
		slices.Concat([]entrant{galePlain}, env.tuned(flink()), env.tuned(stormWordCount()))...)
	if err != nil {
		return nil, err
	}
	request.Tasks = 2
	wider, widerErr := env.warm(ctx, entrant{name: "gale, 2 tasks", program: galePlain.program}, countWords(request, input, nil))
	request.Work = race.Loop
	loop, err := env.warm(ctx, entrant{name: "one loop", program: galePlain.program}, countWords(request, input, nil))
	return slices.Insert(contenders, 1, wider, loop), errors.Join(widerErr, err)
}
