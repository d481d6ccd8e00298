// Package inflight decides how many messages a spout task may have in flight.
//
// The limit doubles while it holds the spout back and the bolts have little
// queued, whether because they are quick or because they hold tuples and sit
// idle. It shrinks when the queues hold more work than the budget. The package
// has no goroutine or clock.
package inflight

import "time"

const (
	// Ceiling is the most that the limit grows to.
	Ceiling = 1 << 17

	// The budget for queued work is budgetCalls of the slowest call, at least
	// minBudget, and at most timeout/timeoutShare. One doubling can overshoot it twofold.
	minBudget    = 5 * time.Millisecond
	budgetCalls  = 16
	timeoutShare = 8

	minPeriod      = time.Millisecond
	maxStuckPeriod = 100 * time.Millisecond
)

// Load is what the bolts downstream of the spout have before them.
type Load struct {
	// Work is the time they need for what is queued, at their measured speed.
	Work time.Duration
	// Service is the slowest one's time per tuple.
	Service time.Duration
	// Stuck is set if one has finished nothing since the last look although it
	// had work, or reports an outage. Work is then no guide.
	Stuck bool
}

// Limiter is the limit of one spout task. Times are offsets from any fixed start.
type Limiter struct {
	limit     int
	floor     int
	maxBudget time.Duration

	nextLook time.Duration
	period   time.Duration
	calm     bool // the last look found room to grow

	roundStart time.Duration
	roundAcks  int
}

// New returns a limiter that starts at floor and never goes below it.
func New(floor int, timeout time.Duration) *Limiter {
	floor = min(max(floor, 1), Ceiling)
	return &Limiter{limit: floor, floor: floor, maxBudget: timeout / timeoutShare}
}

// Limit is the number of messages allowed in flight.
func (l *Limiter) Limit() int { return l.limit }

// NextLook is when Look is next due.
func (l *Limiter) NextLook() time.Duration { return l.nextLook }

// Acked counts n acks that came while the limit was holding the spout back.
// A whole limit of messages acked within moments needs no look at the bolts to grow.
func (l *Limiter) Acked(n int, now time.Duration) {
	if l.roundAcks += n; l.roundAcks < l.limit {
		return
	}
	if now-l.roundStart < min(minPeriod, l.maxBudget) {
		l.grow()
	}
	l.roundStart, l.roundAcks = now, 0
}

// Look adjusts the limit to the load. Limited says that the spout would emit
// more if the limit let it.
func (l *Limiter) Look(now time.Duration, inFlight int, limited bool, load Load) {
	budget := min(max(budgetCalls*load.Service, minBudget), l.maxBudget)
	wasCalm := l.calm
	l.calm = limited && !load.Stuck && load.Work <= budget
	switch {
	case load.Work > 2*budget:
		fits := int(float64(inFlight) * float64(budget) / float64(load.Work))
		l.limit = max(min(l.limit, fits), l.floor)
	case l.calm && wasCalm: // one look alone can fall between a bolt's ack and the next emit
		l.grow()
	}
	// By the next look, what is queued now has been through.
	period := max(load.Work, 2*load.Service)
	if load.Stuck {
		period = max(period, min(2*l.period, maxStuckPeriod))
	}
	l.period = max(min(period, l.maxBudget), minPeriod)
	l.nextLook = now + l.period
}

func (l *Limiter) grow() { l.limit = min(2*l.limit, Ceiling) }
