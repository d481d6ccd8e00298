// Package work has the jobs that the benchmark and its runners share.
package work

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gale/gale"
)

// PollEvery is the time between snapshots of the stats.
const PollEvery = 100 * time.Millisecond

// RunWatched runs a topology while taking snapshots of its stats, as a
// dashboard would.
func RunWatched(ctx context.Context, t *gale.Topology) error {
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		ticker := time.NewTicker(PollEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				t.Stats()
			case <-done:
				return
			}
		}
	})
	defer watcher.Wait()
	defer close(done)
	return t.Run(ctx)
}

// Instance is the prepare function of a component with one task.
func Instance[T any](v T) func(gale.Task) (T, error) {
	return func(gale.Task) (T, error) { return v, nil }
}

// Sequence emits Value(0) to Value(N-1), tracked.
type Sequence[T any] struct {
	N     int64
	Value func(i int64) T

	next, acked int64
	failure     error
}

func (s *Sequence[T]) Next(_ context.Context, out *gale.SpoutOutput[T, int64]) error {
	for range out.Room() {
		if s.next == s.N {
			return io.EOF
		}
		out.Emit(s.Value(s.next), s.next)
		s.next++
	}
	return nil
}

func (s *Sequence[T]) Ack(int64)                 { s.acked++ }
func (s *Sequence[T]) Fail(_ int64, cause error) { s.failure = cause }

func (s *Sequence[T]) Verify() error {
	switch {
	case s.failure != nil:
		return fmt.Errorf("a message failed: %w", s.failure)
	case s.acked != s.N:
		return fmt.Errorf("%d messages were acked, want %d", s.acked, s.N)
	}
	return nil
}

// Collection gathers what tasks make while they are prepared, side by side.
type Collection[T any] struct {
	mu  sync.Mutex
	All []T
}

func (c *Collection[T]) Add(v T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.All = append(c.All, v)
	return v
}
