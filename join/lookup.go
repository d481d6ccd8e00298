package join

import (
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Table is a key's state in a lookup.
type Table[L, R any] struct {
	Current R
	Known   bool
	Updates state.Timeline[R] // that the watermark has not passed
	Waiting state.Timeline[L] // likewise
}

// Lookup treats the right stream as a table with the latest value for each key. Each
// left event is emitted once, with the value as of its time, an update at that very
// time included. It waits until the watermark has passed it, so the table has caught up.
func Lookup[L, R any]() state.Func[Side[L, R], Table[L, R], Pair[L, R]] {
	type key = state.Key[Table[L, R], Pair[L, R]]
	return state.Func[Side[L, R], Table[L, R], Pair[L, R]]{
		Order: state.AnyOrder, AllCores: true, Meaning: "lookup",
		OnEvent: func(k *key, e event.Of[Side[L, R]]) error {
			if e.Value.IsRight {
				k.Value.Updates.Add(event.Of[R]{Value: e.Value.Right, Stamp: e.Stamp})
			} else {
				k.Value.Waiting.Add(event.Of[L]{Value: e.Value.Left, Stamp: e.Stamp})
			}
			k.SetFirstTimer(e.Time + 1)
			return nil
		},
		OnTimer: func(k *key, _ state.Timer) error {
			for t := &k.Value; ; {
				switch update, waiting := t.Updates.Earliest(), t.Waiting.Earliest(); {
				case min(update, waiting) == event.Never:
					return nil
				case min(update, waiting) >= k.Watermark():
					k.SetTimer(min(update, waiting) + 1)
					return nil
				case update <= waiting:
					t.Current, t.Known = t.Updates.Pop().Value, true
				default:
					l := t.Waiting.Pop()
					l.Watermark = l.Time + 1
					k.EmitEvent(event.Of[Pair[L, R]]{Value: Pair[L, R]{l.Value, t.Current, t.Known}, Stamp: l.Stamp})
				}
			}
		},
	}
}
