package batch

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSizeAfterOneBatch(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		fixed, records         int
		processing, committing time.Duration
		want                   int
	}{
		"fixed":                {5, 5, time.Hour, 0, 5},
		"instant":              {0, 64, 0, 0, 512},
		"half a second":        {0, 64, 500 * ms, 0, 128},
		"a short batch":        {0, 2, ms, 0, 64},
		"an empty batch":       {0, 0, time.Hour, 0, 64},
		"slow, far from limit": {0, 64, 5000 * ms, 0, 64},
		"a slow commit":        {0, 64, ms, 2000 * ms, 128},
		"near the timeout":     {0, 64, ms, 16000 * ms, 16},
		"hopeless":             {0, 64, time.Hour, 0, 1},
	} {
		s := NewSizer(c.fixed, 32*time.Second)
		s.Observe(c.records, c.processing, c.committing)
		if s.Size() != c.want || s.Guessing() != (c.records == 0) {
			t.Errorf("%s: size %d, want %d; guessing %v", name, s.Size(), c.want, s.Guessing())
		}
	}
}

func TestSizeSettlesWithinTheTimeout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const timeout = 30 * time.Second
		s := NewSizer(0, timeout)
		for range 3 { // the bolts change speed
			each := time.Duration(1) << rapid.IntRange(0, 32).Draw(t, "log2 of nanoseconds per record")
			for range 10 {
				s.Observe(s.Size(), time.Duration(s.Size())*each, time.Millisecond)
			}
			took := time.Duration(s.Size()) * each
			if s.Size() < 1 || s.Size() > maxSize || took > timeout/4 || took+each < processWithin*9/10 && s.Size() < maxSize {
				t.Fatalf("batches of %d take %v", s.Size(), took)
			}
		}
	})
}
