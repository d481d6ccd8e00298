// Package window aggregates events in windows. Each of its functions returns a
// [state.Func], for [state.Add]. A window emits once, when the watermark reaches
// its end, and an empty one never. Set ByClock in the Func for windows by the clock.
//
// A result has the last time in its window, so windows can follow windows.
package window

import (
	"errors"
	"fmt"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Result is one key's window.
type Result[A any] struct {
	Key string
	// The window is from Start to just before End. For a session or a window by
	// count they are the times of its first and its last event.
	Start, End event.Time
	Value      A
}

// newFunc returns a Func that lacks only its two functions.
func newFunc[S, T, A any](a Aggregate[T, A], mistake error, format string, arguments ...any) state.Func[T, S, Result[A]] {
	if a.Add == nil || a.Merge == nil {
		mistake = errors.New("the aggregate needs Add and Merge")
	}
	return state.Func[T, S, Result[A]]{Order: state.AnyOrder, AllCores: true, Mistake: mistake, Meaning: fmt.Sprintf(format, arguments...) + ": " + a.Meaning}
}

func (a *Aggregate[T, A]) result(key string, start, end event.Time, sum *A) Result[A] {
	if a.Finish != nil {
		a.Finish(sum)
	}
	return Result[A]{key, start, end, *sum}
}
