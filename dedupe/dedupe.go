// Package dedupe passes on one event of those that have the same key within a
// horizon. The horizon begins at the first of them, by time and then place, and
// includes its end. The next event after it begins a new one.
package dedupe

import (
	"fmt"
	"math"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Forever is a horizon that lasts as long as the input, so each key stays stored.
const Forever time.Duration = math.MaxInt64

// endOf returns the last instant of a horizon.
func endOf(start event.Time, horizon time.Duration) event.Time {
	if horizon == Forever {
		return event.EndOfTime - 1
	}
	return start.Add(horizon)
}

// First passes on the first event, once the watermark has passed it.
func First[T any](horizon time.Duration) state.Func[T, bool, T] {
	f := newFunc[T, bool]("first", horizon)
	f.OnEvent = func(k *state.Key[bool, T], e event.Of[T]) error {
		if !k.Value {
			k.Value = true
			if k.Emit(e.Value); horizon != Forever {
				k.SetTimer(e.Time.Add(horizon) + 1)
			}
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[bool, T], _ state.Timer) error {
		k.Value = false
		return nil
	}
	return f
}

// Open is a key's state in [Last].
type Open[T any] struct {
	Start  event.Time        // of the first horizon
	Events state.Timeline[T] // that may prove to be the last of theirs
}

// Last passes on the last event, once the watermark has passed the horizon. Its time is then the horizon's end.
func Last[T any](horizon time.Duration) state.Func[T, Open[T], T] {
	f := newFunc[T, Open[T]]("last", horizon)
	f.Order = state.AnyOrder
	f.OnEvent = func(k *state.Key[Open[T], T], e event.Of[T]) error {
		o := &k.Value
		if o.Events.Len() == 0 || e.Time < o.Start {
			o.Start = e.Time
			k.SetFirstTimer(endOf(e.Time, horizon) + 1)
		}
		// An event still to come may begin the horizon, but no earlier than the watermark.
		if o.Events.Add(e); o.Events.Len() > 1 {
			o.Events.DropBefore(o.Events.Latest(endOf(min(o.Start, k.Watermark()), horizon)))
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[Open[T], T], _ state.Timer) error {
		for o := &k.Value; o.Events.Len() > 0; o.Start = o.Events.Earliest() {
			end := endOf(o.Start, horizon)
			if end >= k.Watermark() {
				k.SetTimer(end + 1)
				return nil
			}
			last := o.Events.Pop()
			for o.Events.Earliest() <= end {
				last = o.Events.Pop()
			}
			k.EmitAt(end, last.Value)
		}
		k.Value.Start = 0
		return nil
	}
	return f
}

func newFunc[T, S any](which string, horizon time.Duration) (f state.Func[T, S, T]) {
	if f.Order, f.AllCores, f.Meaning = state.InTimeOrder, true, fmt.Sprintf("the %s within %v", which, horizon); horizon <= 0 {
		f.Mistake = fmt.Errorf("the horizon is %v, want more than 0", horizon)
	}
	return f
}
