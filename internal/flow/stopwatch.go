package flow

import (
	"sync"
	"time"
)

// Stopwatch adds up the time during which anyone has it started. It is safe for
// concurrent use, and its zero value is stopped at zero.
type Stopwatch struct {
	mu     sync.Mutex
	starts int
	since  time.Time
	total  time.Duration
}

// Start must be followed by Stop.
func (s *Stopwatch) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starts++; s.starts == 1 {
		s.since = time.Now()
	}
}

// Stop ends one Start.
func (s *Stopwatch) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starts--; s.starts == 0 {
		s.total += time.Since(s.since)
	}
}

// Running reports whether any Start is open.
func (s *Stopwatch) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.starts > 0
}

// Total includes the stretch now running.
func (s *Stopwatch) Total() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starts > 0 {
		return s.total + time.Since(s.since)
	}
	return s.total
}
