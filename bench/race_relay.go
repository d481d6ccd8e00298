package main

import (
	"context"
	"fmt"

	"github.com/gale/gale/bench/internal/race"
)

func init() {
	register(suite{
		name:    "race-relay",
		about:   "spout, relay, sink, one number a message, every message tracked",
		prepare: prepareRaceRelay,
		targets: []target{{metric: messageRate, of: "gale", to: "Storm", atLeast: 20}},
		panels:  []panel{{2, "Spout, relay, sink, tracked", messageRate}},
	})
}

func prepareRaceRelay(ctx context.Context, env *environment) ([]contender, error) {
	request := race.Request{Work: race.Relay, Messages: env.text.words}
	return field(ctx, env.warm, func(ctx context.Context, process session, s *sample) error {
		reply, err := process.call(ctx, request)
		if err == nil && reply.Relayed != request.Messages {
			err = fmt.Errorf("wrong result: %d numbers reached the sink in their place, want %d", reply.Relayed, request.Messages)
		}
		s.recordRun(messageRate, request.Messages, reply)
		return err
	}, append([]entrant{galePlain}, env.tuned(stormRelay())...)...)
}
