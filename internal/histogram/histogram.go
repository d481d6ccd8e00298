// Package histogram counts durations in buckets that are at most an eighth as
// wide as their values.
package histogram

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	stepBits = 3
	steps    = 1 << stepBits
	buckets  = 46 * steps // up to about three days
)

// Histogram is safe for concurrent use. Its zero value is empty.
type Histogram struct{ counts [buckets]atomic.Uint64 }

// Add counts d, n times.
func (h *Histogram) Add(d time.Duration, n int) { h.counts[bucketOf(d)].Add(uint64(n)) }

// AddTo adds the counts so far to c.
func (h *Histogram) AddTo(c *Counts) {
	for i := range c {
		c[i] += h.counts[i].Load()
	}
}

func bucketOf(d time.Duration) int {
	if d < steps {
		return int(max(d, 0))
	}
	shift := bits.Len64(uint64(d)) - stepBits - 1
	return min(shift*steps+int(d>>shift), buckets-1)
}

func middleOf(bucket int) time.Duration {
	if bucket < steps {
		return time.Duration(bucket)
	}
	shift := bucket/steps - 1
	return time.Duration(bucket%steps+steps)<<shift + 1<<shift/2
}

// Counts is a copy of one or more histograms.
type Counts [buckets]uint64

// Since returns what was counted after the earlier copy.
func (c *Counts) Since(earlier *Counts) *Counts {
	var diff Counts
	for i := range c {
		diff[i] = c[i] - earlier[i]
	}
	return &diff
}

// Quantile returns the duration that the share q of all counted do not exceed,
// or 0 if there are none.
func (c *Counts) Quantile(q float64) time.Duration {
	var total, seen uint64
	for _, n := range c {
		total += n
	}
	rank := max(uint64(math.Ceil(q*float64(total))), 1)
	for i, n := range c {
		if seen += n; seen >= rank {
			return middleOf(i)
		}
	}
	return 0
}
