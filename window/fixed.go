package window

import (
	"fmt"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Slices is a key's state in windows with fixed bounds. Time is cut so that no
// bound falls inside a slice, and an event is added to its slice alone.
type Slices[A any] struct {
	Sums state.Timeline[A] // at the slice's start
	Next event.Time        // the end of the first window that has not closed
}

// grid says where windows lie.
type grid interface {
	// slice returns the start of the slice that an instant is in.
	slice(at event.Time) event.Time
	// first returns the bounds of the first window that ends after an instant.
	first(at event.Time) (start, end event.Time)
}

// Tumbling returns windows of one length, one after another, counted from 1970.
func Tumbling[T, A any](size time.Duration, a Aggregate[T, A]) state.Func[T, Slices[A], Result[A]] {
	return Sliding(size, size, a)
}

// Sliding returns windows of one length, which start at each multiple of every, counted from 1970.
// An event costs one update, however many windows it is in.
func Sliding[T, A any](size, every time.Duration, a Aggregate[T, A]) state.Func[T, Slices[A], Result[A]] {
	var mistake error
	if every < time.Microsecond || size < every || size%time.Microsecond+every%time.Microsecond != 0 {
		mistake = fmt.Errorf("the windows are of %v, every %v; want whole microseconds, and no gap between windows", size, every)
	}
	return fixed(newSteps(size.Microseconds(), every.Microseconds()), a, newFunc[Slices[A]](a, mistake, "windows of %v every %v", size, every))
}

type steps struct{ size, every, width event.Time }

func newSteps(size, every int64) steps {
	width := size
	for rest := every; rest != 0; {
		width, rest = rest, width%rest
	}
	return steps{event.Time(size), event.Time(every), event.Time(width)}
}

// floor rounds down, also before 1970.
func floor(at, step event.Time) event.Time {
	rest := at % step
	if rest < 0 {
		rest += step
	}
	return at - rest
}

func (s steps) slice(at event.Time) event.Time { return floor(at, s.width) }

func (s steps) first(at event.Time) (start, end event.Time) {
	start = floor(at-s.size, s.every) + s.every
	return start, start + s.size
}

func fixed[T, A any](g grid, a Aggregate[T, A], f state.Func[T, Slices[A], Result[A]]) state.Func[T, Slices[A], Result[A]] {
	f.OnEvent = func(k *state.Key[Slices[A], Result[A]], e event.Of[T]) error {
		s, before := &k.Value, k.Value.Sums.Len()
		start := g.slice(e.Time)
		if a.Add(s.Sums.At(start), e); s.Sums.Len() == before {
			return nil
		}
		if _, end := g.first(start); before == 0 || end < s.Next {
			s.Next = end
			k.SetFirstTimer(end)
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[Slices[A], Result[A]], _ state.Timer) error {
		s := &k.Value
		for s.Sums.Len() > 0 && s.Next <= k.Watermark() {
			start, end, sum := s.close(g, a.Merge)
			k.EmitAt(end-1, a.result(k.Name, start, end, sum))
		}
		if s.Sums.Len() > 0 {
			k.SetTimer(s.Next)
		}
		return nil
	}
	f.Windows = func(s *Slices[A]) int {
		if g, ok := g.(steps); ok && g.size > g.every && s.Sums.Len() > 0 { // with the empty ones between
			return int((s.Sums.Latest(event.Never)+g.size-s.Next)/g.every) + 1
		}
		return s.Sums.Len()
	}
	return f
}

// close sums up the next window, drops the slices that no later one has, and finds the next that has any.
func (s *Slices[A]) close(g grid, merge func(into, from *A)) (start, end event.Time, sum *A) {
	start, end = g.first(s.Next - 1)
	keepFrom, _ := g.first(end)
	if first := s.Sums.Earliest(); first < keepFrom {
		sum = s.Sums.At(first)
		s.Sums.DropBefore(first + 1)
	} else {
		sum = new(A)
	}
	s.Sums.Update(start, end-1, func(_ event.Stamp, part *A) bool {
		merge(sum, part)
		return false
	})
	if s.Sums.DropBefore(keepFrom); s.Sums.Len() == 0 {
		s.Next = 0
	} else {
		_, s.Next = g.first(max(s.Sums.Earliest(), end))
	}
	return start, end, sum
}
