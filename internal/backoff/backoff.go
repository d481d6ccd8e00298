// Package backoff spaces out repeated attempts.
package backoff

import (
	"context"
	"time"
)

// Delay is the wait after the nth failure in a row, counted from 1: first,
// doubled each time, up to limit.
func Delay(n int, first, limit time.Duration) time.Duration {
	d := first
	for ; n > 1 && d > 0 && d < limit; n-- {
		d += min(d, limit-d)
	}
	return min(d, limit)
}

// Outage is the wait after the nth failure in a row to reach an outside system.
func Outage(n int) time.Duration { return Delay(n, 50*time.Millisecond, 2*time.Second) }

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
