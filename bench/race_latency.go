package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale/bench/internal/race"
)

const (
	medianLatency metric = "p50 ms"
	tailLatency   metric = "p99 ms"

	latencyRate  = 2000
	latencyLines = 5 * latencyRate
)

func init() {
	register(suite{
		name:    "race-latency",
		about:   fmt.Sprintf("from emit to ack in the word count, at %d lines a second; the first fifth of each run is left out", latencyRate),
		prepare: prepareRaceLatency,
		targets: []target{{metric: tailLatency, of: "gale", to: "Storm", atMost: 1.0 / 3}},
		panels:  []panel{{5, "Emit to ack at 2,000 lines a second", tailLatency}},
	})
}

func prepareRaceLatency(ctx context.Context, env *environment) ([]contender, error) {
	input := env.text.resized(min(len(env.text.lines), latencyLines))
	request, err := env.request(race.WordCount, input)
	if err != nil {
		return nil, err
	}
	request.PerSecond = latencyRate
	return field(ctx, env.warm, countWords(request, input, func(_ session, reply race.Reply, s *sample) {
		settled := slices.Sorted(slices.Values(reply.Latencies[len(reply.Latencies)/5:]))
		*s = sample{} // the rate is given
		s.record(medianLatency, settled[len(settled)/2])
		s.record(tailLatency, settled[len(settled)*99/100])
		s.recordCost(reply)
	}), append([]entrant{galePlain}, env.tuned(stormLatency())...)...)
}
