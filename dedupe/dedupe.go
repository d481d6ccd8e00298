// Package dedupe passes on one event of those that have the same key within a
// horizon. The horizon begins at the first of them, by time and then place, and
// includes its end. The next event after it begins a new one.
package dedupe

import (
	"fmt"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// First passes on the first event, once the watermark has passed it.
func First[T any](horizon time.Duration) state.Func[T, bool, T] {
	f := newFunc[T, bool]("first", horizon)
	f.OnEvent = func(k *state.Key[bool, T], e event.Of[T]) error {
		if !k.Value {
			k.Value = true
			k.Emit(e.Value)
			k.SetTimer(e.Time.Add(horizon) + 1)
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[bool, T], _ state.Timer) error {
		k.Value = false
		return nil
	}
	return f
}

// Last passes on the last event, once the watermark has passed the horizon. Its time is then the horizon's end.
func Last[T any](horizon time.Duration) state.Func[T, []T, T] {
	// The value is a list of one, since a pointer to a nil T would come back as nil.
	f := newFunc[T, []T]("last", horizon)
	f.OnEvent = func(k *state.Key[[]T, T], e event.Of[T]) error {
		k.Value = append(k.Value[:0], e.Value)
		k.SetFirstTimer(e.Time.Add(horizon) + 1)
		return nil
	}
	f.OnTimer = func(k *state.Key[[]T, T], t state.Timer) error {
		for _, last := range k.Value {
			k.EmitAt(t.At-1, last)
		}
		k.Value = nil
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
