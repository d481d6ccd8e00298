package main

import (
	"context"
	"slices"
	"time"

	"github.com/gale/gale/bench/internal/race"
)

const firstResult metric = "ms to the first result"

func init() {
	register(suite{
		name:    "race-footprint",
		about:   "the word count in a new process, with a small heap for the JVMs; the time is from starting it to the first word counted",
		prepare: prepareRaceFootprint,
		targets: []target{
			{metric: peakMemory, of: "gale", to: "Storm", atMost: 0.1},
			{metric: peakMemory, of: "gale", to: "Flink", atMost: 0.1},
			{metric: firstResult, of: "gale", to: "Storm", atMost: 0.01},
			{metric: firstResult, of: "gale", to: "Flink", atMost: 0.01},
		},
		panels: []panel{{6, "Peak memory, with small heaps", peakMemory}, {7, "From the start to the first result", firstResult}},
	})
}

func prepareRaceFootprint(ctx context.Context, env *environment) ([]contender, error) {
	request, err := env.request(race.WordCount, env.text)
	if err != nil {
		return nil, err
	}
	heaps := func(peer entrant, _ []entrant) []entrant {
		return env.tuned(withHeap(peer, 128), []entrant{withHeap(peer, 64), withHeap(peer, 96), withHeap(peer, 256)})
	}
	return field(ctx, env.cold, countWords(request, env.text, func(process session, reply race.Reply, s *sample) {
		s.record(firstResult, time.UnixMicro(reply.FirstResult).Sub(process.started).Seconds()*1e3)
	}), slices.Concat([]entrant{galePlain}, heaps(flink()), heaps(stormWordCount()))...)
}
