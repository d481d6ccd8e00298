package galetest

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/gale/gale"
)

// nextClock adds up the time during which some task is in Next.
type nextClock struct {
	mu    sync.Mutex
	calls int // in progress
	since time.Time
	spent time.Duration
}

func (c *nextClock) add(calls int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.calls > 0 {
		c.spent += now.Sub(c.since)
	}
	c.calls, c.since = c.calls+calls, now
	return c.spent
}

func (c *nextClock) total() time.Duration { return c.add(0) }

type timedSpout[T, ID any] struct {
	gale.Spout[T, ID]
	clock *nextClock
}

func timed[T, ID any, S gale.Spout[T, ID]](prepare func(gale.Task) (S, error), clock *nextClock) func(gale.Task) (timedSpout[T, ID], error) {
	return func(task gale.Task) (timedSpout[T, ID], error) {
		spout, err := prepare(task)
		return timedSpout[T, ID]{spout, clock}, err
	}
}

func (s timedSpout[T, ID]) Next(ctx context.Context, out *gale.SpoutOutput[T, ID]) error {
	s.clock.add(1)
	defer s.clock.add(-1)
	return s.Spout.Next(ctx, out)
}

func (s timedSpout[T, ID]) Activate(ctx context.Context, out *gale.SpoutOutput[T, ID]) error {
	if a, ok := s.Spout.(gale.Activator[T, ID]); ok {
		return a.Activate(ctx, out)
	}
	return nil
}

func (s timedSpout[T, ID]) Deactivate(ctx context.Context, out *gale.SpoutOutput[T, ID]) error {
	if a, ok := s.Spout.(gale.Activator[T, ID]); ok {
		return a.Deactivate(ctx, out)
	}
	return nil
}

func (s timedSpout[T, ID]) Close() error {
	if closer, ok := s.Spout.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
