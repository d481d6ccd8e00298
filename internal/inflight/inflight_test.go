package inflight

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

func TestLook(t *testing.T) {
	for name, c := range map[string]struct {
		limited bool
		load    Load
		looks   int
		want    int
	}{
		"one calm look is not enough":    {true, Load{}, 1, 64},
		"idle bolts double it":           {true, Load{}, 3, 256},
		"up to the ceiling":              {true, Load{}, 50, Ceiling},
		"not if the spout has no more":   {false, Load{}, 9, 64},
		"nor if a bolt is stuck":         {true, Load{Stuck: true}, 9, 64},
		"a full budget holds it":         {true, Load{Work: 200 * ms, Service: 10 * ms}, 9, 64},
		"too much work shrinks it":       {true, Load{Work: 640 * ms, Service: 10 * ms}, 1, 16},
		"the timeout caps the budget":    {true, Load{Work: 2000 * ms, Service: 100 * ms}, 1, 8},
		"it never falls below the floor": {true, Load{Work: time.Hour}, 1, 4},
	} {
		w := New(4, 2*time.Second)
		w.limit = 64
		for range c.looks {
			w.Look(w.NextLook(), w.Limit(), c.limited, c.load)
		}
		if w.Limit() != c.want {
			t.Errorf("%s: the limit is %d, want %d", name, w.Limit(), c.want)
		}
	}
}

func TestOnlyAQuickRoundOfAcksDoublesTheLimit(t *testing.T) {
	w := New(4, time.Minute)
	for _, step := range []struct {
		acks int
		at   time.Duration
		want int
	}{{3, 0, 4}, {1, ms / 2, 8}, {8, 5 * ms, 8}, {8, 5 * ms, 16}} {
		if w.Acked(step.acks, step.at); w.Limit() != step.want {
			t.Fatalf("after %+v the limit is %d", step, w.Limit())
		}
	}
}

func TestLooksAtAStuckBoltGetRarer(t *testing.T) {
	w, looks := New(1, time.Minute), 0
	for ; w.NextLook() < 10*time.Second; looks++ {
		w.Look(w.NextLook(), 1, true, Load{Stuck: true})
	}
	if looks > 110 {
		t.Errorf("%d looks in 10 s, want about 100", looks)
	}
}

func TestOneBoltAlwaysFinishesItsQueueInHalfTheTimeout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		timeout := time.Duration(rapid.Int64Range(int64(100*ms), int64(time.Hour)).Draw(t, "timeout"))
		service := time.Duration(rapid.Int64Range(1, int64(timeout/2)).Draw(t, "service"))
		w := New(1, timeout)
		for range 60 {
			work := time.Duration(w.Limit()) * service
			if work > timeout/2 {
				t.Fatalf("a limit of %d queues %v", w.Limit(), work)
			}
			w.Look(w.NextLook(), w.Limit(), true, Load{Work: work, Service: service})
		}
		if work := time.Duration(w.Limit()) * service; work < minBudget && w.Limit() < Ceiling {
			t.Fatalf("a limit of %d queues only %v", w.Limit(), work)
		}
	})
}
