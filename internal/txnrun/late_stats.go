package txnrun

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gale/gale"
)

// lateError refuses a record that more lateness would have let count.
type lateError struct {
	error
	needed time.Duration
}

func (e lateError) Unwrap() error { return e.error }

// lateSteps are values of lateness that a person might choose.
var lateSteps = []time.Duration{
	100 * time.Millisecond, time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour,
}

func (l *lane) startLateness() {
	if l.stats.Lateness != nil { // the lane is claimed again
		return
	}
	for _, m := range l.coordinator.members {
		if m.timing == nil || m.timing.clocked {
			continue
		}
		s := gale.LatenessStats{Spout: m.spout, Allowed: m.timing.Lateness, FollowsClock: m.timing.FollowClock}
		for _, step := range lateSteps {
			if step > s.Allowed {
				s.Steps = append(s.Steps, gale.LateStep{Lateness: step})
			}
		}
		l.stats.Lateness = append(l.stats.Lateness, s)
	}
}

// countLateness adds a committed batch's late records. It changes copies, since the stats share what was published.
func (l *lane) countLateness(c *content) {
	if c.late == 0 {
		return
	}
	l.stats.Lateness = slices.Clone(l.stats.Lateness)
	for i := range l.stats.Lateness {
		s := &l.stats.Lateness[i]
		s.Steps = slices.Clone(s.Steps)
		for _, p := range c.Parts {
			if m := l.coordinator.memberOf(p.Partition); m != nil && m.spout == s.Spout {
				addLate(s, p.rejected)
			}
		}
	}
}

func addLate(s *gale.LatenessStats, letters []gale.DeadLetter) {
	for _, letter := range letters {
		late, ok := errors.AsType[lateError](letter.Cause)
		if !ok {
			continue
		}
		s.Records++
		s.Max = max(s.Max, late.needed)
		s.Sum += min(late.needed, math.MaxInt64-s.Sum)
		for i, step := range s.Steps {
			if late.needed <= step.Lateness {
				s.Steps[i].Records++
			}
		}
	}
}
