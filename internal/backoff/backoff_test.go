package backoff

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelay(t *testing.T) {
	for _, c := range []struct {
		n                  int
		first, limit, want time.Duration
	}{
		{1, 3, 100, 3},
		{4, 3, 100, 24},
		{7, 3, 100, 100},
		{1, 300, 100, 100},
		{math.MaxInt, 0, 100, 0},
		{math.MaxInt, 3, math.MaxInt64, math.MaxInt64},
	} {
		if got := Delay(c.n, c.first, c.limit); got != c.want {
			t.Errorf("Delay(%d, %d, %d) = %d, want %d", c.n, c.first, c.limit, got, c.want)
		}
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		first, second := Sleep(ctx, 2*time.Second), Sleep(ctx, 2*time.Second)
		if first != nil || !errors.Is(second, context.DeadlineExceeded) || time.Since(began) != 3*time.Second {
			t.Errorf("got %v and %v after %v, want nil and the deadline after 3s", first, second, time.Since(began))
		}
	})
}
