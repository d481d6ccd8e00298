package main

import (
	"context"
	"runtime"

	"github.com/gale/gale/bench/internal/work"
)

const allocations metric = "allocations per message"

func init() {
	register(suite{
		name:  "allocation",
		about: "the whole process's allocations in the second half of a tracked relay",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			n := max(env.text.words, 4)
			return []contender{
				steadyAllocations("gale", n, work.AddBasicRelay),
				steadyAllocations("gale, manual acks", n, addManualRelay),
			}, nil
		},
		// Not 0, because a buffer still grows now and then. One allocation for
		// each chunk of 4,096 would be over this bound.
		targets: []target{
			{metric: allocations, of: "gale", atMost: 0.0001},
			{metric: allocations, of: "gale, manual acks", atMost: 0.0001},
		},
	})
}

// steadyAllocations takes no snapshots of the stats, since those allocate.
func steadyAllocations(name string, n int64, add addRelay) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		var before, after runtime.MemStats
		from, to := n/2, n-1
		t, verify := newRelay(n, func(i int64) int64 {
			switch i {
			case from:
				runtime.ReadMemStats(&before)
			case to:
				runtime.ReadMemStats(&after)
			}
			return i
		}, add)
		if err := t.Run(ctx); err != nil {
			return err
		}
		s.record(allocations, float64(after.Mallocs-before.Mallocs)/float64(to-from))
		return verify()
	}}
}
