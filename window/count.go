package window

import (
	"fmt"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Counted is a key's state in windows by count.
type Counted[A any] struct {
	Parts []Span[A] // from the start of the first open window
	Count int64     // of the events in them
}

// ByCount returns windows of size events, in the order of time and place. One starts
// at a key's first event, and another after each further every events. When finite
// input ends, those that are not full are emitted as they are.
func ByCount[T, A any](size, every int, a Aggregate[T, A]) state.Func[T, Counted[A], Result[A]] {
	var mistake error
	if every < 1 || size < every {
		mistake = fmt.Errorf("the windows are of %d events, every %d; want 1 or more, and no gap between windows", size, every)
	}
	width := int(newSteps(int64(size), int64(every)).width)
	closeFirst := func(k *state.Key[Counted[A], Result[A]]) Result[A] {
		c, sum := &k.Value, new(A)
		for i := range c.Parts {
			a.Merge(sum, &c.Parts[i].Sum)
		}
		r := a.result(k.Name, c.Parts[0].First, c.Parts[len(c.Parts)-1].Last, sum)
		c.Parts, c.Count = c.Parts[min(every/width, len(c.Parts)):], max(c.Count-int64(every), 0)
		return r
	}
	f := newFunc[Counted[A]](a, mistake, "windows of %d events every %d", size, every)
	f.Order = state.InTimeOrder
	f.OnEvent = func(k *state.Key[Counted[A], Result[A]], e event.Of[T]) error {
		c := &k.Value
		if c.Count%int64(width) == 0 {
			c.Parts = append(c.Parts, Span[A]{First: e.Time})
		}
		last := &c.Parts[len(c.Parts)-1]
		a.Add(&last.Sum, e)
		if last.Last, c.Count = e.Time, c.Count+1; c.Count == int64(size) {
			k.Emit(closeFirst(k))
		}
		if c.Count > 0 {
			k.SetTimer(event.EndOfTime)
		} else {
			k.CancelTimer(event.EndOfTime)
		}
		return nil
	}
	f.OnTimer = func(k *state.Key[Counted[A], Result[A]], _ state.Timer) error {
		for k.Value.Count > 0 {
			k.Emit(closeFirst(k))
		}
		return nil
	}
	f.Windows = func(c *Counted[A]) int { return int((c.Count + int64(every) - 1) / int64(every)) }
	return f
}
