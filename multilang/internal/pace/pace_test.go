package pace

import (
	"testing"
	"time"
)

// backlog has a child read n tuples at the given speed, and returns how many it is then given.
func backlog(p *Pacer, now *time.Duration, n int, each time.Duration) int64 {
	for range n {
		*now += each
		p.Reach(min(p.Reached()+1, p.Sent()), *now)
		for p.HasRoom() {
			p.Send(*now)
		}
	}
	return p.Sent() - p.Reached()
}

func TestBacklogFollowsSpeed(t *testing.T) {
	var now time.Duration
	p := New(50*time.Millisecond, 10)
	for i, step := range []struct {
		tuples int
		each   time.Duration
		want   int64
	}{
		{10, time.Microsecond, 1}, // still wary
		{500, time.Microsecond, Ceiling},
		{500, 5 * time.Millisecond, 10},
		{20, time.Second, 1},
		{500, time.Millisecond, 50},
	} {
		if got := backlog(p, &now, step.tuples, step.each); got != step.want {
			t.Errorf("step %d: the backlog is %d, want %d", i, got, step.want)
		}
	}
}

func TestIdleTimeIsNotSlowness(t *testing.T) {
	var now time.Duration
	p := New(50*time.Millisecond, 0)
	backlog(p, &now, 500, time.Microsecond)
	p.Reach(p.Sent(), now)
	now += time.Hour
	p.Reach(p.Send(now), now+time.Microsecond)
	if got := backlog(p, &now, 1, time.Microsecond); got != Ceiling {
		t.Errorf("the backlog is %d", got)
	}
}
