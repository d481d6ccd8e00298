package batch

import "time"

const (
	firstSize = 64
	maxSize   = 1 << 20
	maxGrowth = 8
	// processWithin keeps results fresh, and batches large enough that a commit's fixed cost is small.
	processWithin = time.Second
)

// Sizer finds the number of records per batch that the bolts get through in good time.
type Sizer struct {
	size     int
	fixed    bool
	observed bool
	timeout  time.Duration
}

// NewSizer returns a sizer that keeps to the fixed size, or adapts if that is 0.
func NewSizer(fixed int, timeout time.Duration) *Sizer {
	if fixed > 0 {
		return &Sizer{size: fixed, fixed: true}
	}
	return &Sizer{size: firstSize, timeout: timeout}
}

// Size is the most records for the next batch.
func (s *Sizer) Size() int { return s.size }

// Guessing reports whether the size rests on nothing yet.
func (s *Sizer) Guessing() bool { return !s.fixed && !s.observed }

// Observe takes the time that a batch spent in each phase. The size shrinks only
// when the timeout comes near, since a phase may be slow whatever the size.
func (s *Sizer) Observe(records int, processing, committing time.Duration) {
	if s.fixed || records == 0 {
		return
	}
	s.observed = true
	safe := s.timeout / 8
	scaled := func(allowed, took time.Duration) int {
		return int(float64(records) * min(float64(allowed)/float64(max(took, 1)), maxGrowth))
	}
	if slower := max(processing, committing); slower > 2*safe {
		s.size = max(min(s.size, scaled(safe, slower)), 1)
		return
	}
	s.size = min(max(s.size, min(scaled(min(processWithin, safe), processing), scaled(safe, committing))), maxSize)
}
