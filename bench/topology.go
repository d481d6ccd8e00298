package main

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gale/gale"
)

const (
	// channelBuffer is the size of the baselines' channels.
	channelBuffer = 4096
	pollEvery     = 100 * time.Millisecond
)

// runWatched runs a topology while taking snapshots of its stats, as a
// dashboard would.
func runWatched(ctx context.Context, t *gale.Topology) error {
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		ticker := time.NewTicker(pollEvery)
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

// instance is the prepare function of a component with one task.
func instance[T any](v T) func(gale.Task) (T, error) {
	return func(gale.Task) (T, error) { return v, nil }
}

// sequenceSpout emits value(0) to value(n-1), tracked.
type sequenceSpout[T any] struct {
	n     int64
	value func(i int64) T

	next, acked int64
	failure     error
}

func (s *sequenceSpout[T]) Next(_ context.Context, out *gale.SpoutOutput[T, int64]) error {
	for range out.Room() {
		if s.next == s.n {
			return io.EOF
		}
		out.Emit(s.value(s.next), s.next)
		s.next++
	}
	return nil
}

func (s *sequenceSpout[T]) Ack(int64)                 { s.acked++ }
func (s *sequenceSpout[T]) Fail(_ int64, cause error) { s.failure = cause }

func (s *sequenceSpout[T]) verify() error {
	switch {
	case s.failure != nil:
		return fmt.Errorf("a message failed: %w", s.failure)
	case s.acked != s.n:
		return fmt.Errorf("%d messages were acked, want %d", s.acked, s.n)
	}
	return nil
}

// collection gathers what tasks make while they are prepared, side by side.
type collection[T any] struct {
	mu  sync.Mutex
	all []T
}

func (c *collection[T]) add(v T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, v)
	return v
}
