package retry

import "time"

// Allowance is how long a write may take before its server counts as down. It
// grows for a server that is only slow, whose write would otherwise be cut off
// and repeated for ever.
type Allowance struct {
	Least  time.Duration // 0 is no limit
	earned time.Duration
}

// Limit is the time for the next write.
func (a *Allowance) Limit() time.Duration {
	if a.Least == 0 {
		return 0
	}
	return max(a.Least, a.earned)
}

// Observe takes the time of a write that succeeded, or that a server which answers left unfinished at the limit.
func (a *Allowance) Observe(took time.Duration) { a.earned = 2 * took }
