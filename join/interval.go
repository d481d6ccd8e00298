package join

import (
	"fmt"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Open is a key's state in an interval join: the events that may still find a match.
type Open[L, R any] struct {
	Left  state.Timeline[Waiting[L]]
	Right state.Timeline[R]
}

// Waiting is a left value in an interval join.
type Waiting[L any] struct {
	Value   L
	Matched bool
}

// Interval matches a left event with each right one that is from least to most
// after it, both included. Either may be negative. A match is emitted at once, with the later time.
func Interval[L, R any](least, most time.Duration) state.Func[Side[L, R], Open[L, R], Pair[L, R]] {
	return interval[L, R](least, most, false)
}

// Left is [Interval], and also emits each left event that has no match, once,
// when the watermark is past the last time at which one could come.
func Left[L, R any](least, most time.Duration) state.Func[Side[L, R], Open[L, R], Pair[L, R]] {
	return interval[L, R](least, most, true)
}

func interval[L, R any](least, most time.Duration, unmatched bool) (f state.Func[Side[L, R], Open[L, R], Pair[L, R]]) {
	type key = state.Key[Open[L, R], Pair[L, R]]
	if f.Order, f.AllCores, f.Meaning = state.AnyOrder, true, fmt.Sprintf("join from %v to %v", least, most); least > most {
		f.Mistake = fmt.Errorf("the join is from %v to %v, so nothing could match; give the lesser first", least, most)
	}
	// An event is kept until the watermark is past its time plus these.
	keepLeft, keepRight := max(most, 0), max(-least, 0)
	f.OnEvent = func(k *key, e event.Of[Side[L, R]]) error {
		match := func(l L, r R, other event.Stamp) {
			k.EmitEvent(event.Of[Pair[L, R]]{Value: Pair[L, R]{l, r, true}, Stamp: pairStamp(e.Stamp, other)})
		}
		if e.Value.IsRight {
			k.Value.Left.Update(e.Time.Add(-most), e.Time.Add(-least), func(stamp event.Stamp, l *Waiting[L]) (changed bool) {
				match(l.Value, e.Value.Right, stamp)
				changed, l.Matched = !l.Matched, true
				return changed
			})
			k.Value.Right.Add(event.Of[R]{Value: e.Value.Right, Stamp: e.Stamp})
			k.SetFirstTimer(e.Time.Add(keepRight) + 1)
			return nil
		}
		l := Waiting[L]{Value: e.Value.Left}
		for r := range k.Value.Right.Between(e.Time.Add(least), e.Time.Add(most)) {
			match(l.Value, r.Value, r.Stamp)
			l.Matched = true
		}
		k.Value.Left.Add(event.Of[Waiting[L]]{Value: l, Stamp: e.Stamp})
		k.SetFirstTimer(e.Time.Add(keepLeft) + 1)
		return nil
	}
	f.OnTimer = func(k *key, _ state.Timer) error {
		left, right := &k.Value.Left, &k.Value.Right
		for left.Earliest() < k.Watermark().Add(-keepLeft) {
			if l := left.Pop(); unmatched && !l.Value.Matched {
				l.Time = l.Time.Add(keepLeft)
				l.Watermark = l.Time + 1
				k.EmitEvent(event.Of[Pair[L, R]]{Value: Pair[L, R]{Left: l.Value.Value}, Stamp: l.Stamp})
			}
		}
		right.DropBefore(k.Watermark().Add(-keepRight))
		if left.Len() > 0 {
			k.SetFirstTimer(left.Earliest().Add(keepLeft) + 1)
		}
		if right.Len() > 0 {
			k.SetFirstTimer(right.Earliest().Add(keepRight) + 1)
		}
		return nil
	}
	return f
}

// pairStamp is the later of two stamps. The other one tells it from that of the same event's other matches.
func pairStamp(arrived, other event.Stamp) event.Stamp {
	later, earlier := arrived, other
	if later.Compare(earlier) < 0 {
		later, earlier = other, arrived
	}
	later.Watermark = arrived.Watermark
	return later.Child(int(uint32(earlier.Offset) ^ earlier.Partition<<24 ^ earlier.Piece<<16))
}
