package window

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Span is a key's state for one open session, or for one part of a window by count.
type Span[A any] struct {
	First, Last event.Time
	Sum         A
}

// Sessions returns windows that end after more than gap without an event. Events
// exactly one gap apart belong together, and one event can join two sessions.
// The result's time is that of the last event plus the gap.
func Sessions[T, A any](gap time.Duration, a Aggregate[T, A]) state.Func[T, []Span[A], Result[A]] {
	var mistake error
	if gap < time.Microsecond {
		mistake = fmt.Errorf("the gap is %v, want a microsecond or more", gap)
	}
	f := newFunc[[]Span[A]](a, mistake, "sessions with a gap of %v", gap)
	f.OnEvent = func(k *state.Key[[]Span[A], Result[A]], e event.Of[T]) error {
		i := len(k.Value)
		for i > 0 && k.Value[i-1].Last.Add(gap) >= e.Time {
			i--
		}
		if i == len(k.Value) || k.Value[i].First > e.Time.Add(gap) {
			k.Value = slices.Insert(k.Value, i, Span[A]{First: e.Time, Last: e.Time})
			// The timer stays as the session grows, and is set again if it proves early.
			k.SetFirstTimer(e.Time.Add(gap) + 1)
		}
		s := &k.Value[i]
		s.First, s.Last = min(s.First, e.Time), max(s.Last, e.Time)
		a.Add(&s.Sum, e)
		if i+1 < len(k.Value) && k.Value[i+1].First <= s.Last.Add(gap) {
			a.Merge(&s.Sum, &k.Value[i+1].Sum)
			s.Last = k.Value[i+1].Last
			k.Value = slices.Delete(k.Value, i+1, i+2)
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[[]Span[A], Result[A]], _ state.Timer) error {
		for ; len(k.Value) > 0; k.Value = k.Value[1:] {
			s := &k.Value[0]
			if end := s.Last.Add(gap); end >= k.Watermark() {
				k.SetTimer(end + 1)
				break
			}
			k.EmitAt(s.Last.Add(gap), a.result(k.Name, s.First, s.Last, &s.Sum))
		}
		return nil
	}
	f.Windows = func(open *[]Span[A]) int { return len(*open) }
	return f
}
