// Package join matches the events of two streams by key. Both must commit in one
// lane. [Sides] makes one input of the two, and [Interval], [Left], [Lookup] and
// [InWindows] say how they match.
package join

import (
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/window"
)

// Side is a value of one of the two streams.
type Side[L, R any] struct {
	Left    L
	Right   R
	IsRight bool
}

// Pair is a left value with its match, or without one.
type Pair[L, R any] struct {
	Left    L
	Right   R
	Matched bool
}

// Sides subscribes to both streams.
func Sides[L, R any](left state.Input[L], right state.Input[R]) state.Input[Side[L, R]] {
	return state.Merge(
		state.Convert(left, func(v L) Side[L, R] { return Side[L, R]{Left: v} }),
		state.Convert(right, func(v R) Side[L, R] { return Side[L, R]{Right: v, IsRight: true} }))
}

// Group is the events of both streams that have one key and are in one window, each by time and place.
type Group[L, R any] struct {
	Left  []event.Of[L]
	Right []event.Of[R]
}

// Pairs yields each left value with each right one.
func (g Group[L, R]) Pairs(yield func(L, R) bool) {
	for _, l := range g.Left {
		for _, r := range g.Right {
			if !yield(l.Value, r.Value) {
				return
			}
		}
	}
}

// InWindows is the aggregate of a window join, for any kind of window.
func InWindows[L, R any]() window.Aggregate[Side[L, R], Group[L, R]] {
	left, right := window.Events[L](), window.Events[R]()
	return window.Aggregate[Side[L, R], Group[L, R]]{
		Add: func(g *Group[L, R], e event.Of[Side[L, R]]) {
			if e.Value.IsRight {
				right.Add(&g.Right, event.Of[R]{Value: e.Value.Right, Stamp: e.Stamp})
			} else {
				left.Add(&g.Left, event.Of[L]{Value: e.Value.Left, Stamp: e.Stamp})
			}
		},
		Merge: func(into, from *Group[L, R]) {
			left.Merge(&into.Left, &from.Left)
			right.Merge(&into.Right, &from.Right)
		},
		Finish: func(g *Group[L, R]) {
			left.Finish(&g.Left)
			right.Finish(&g.Right)
		},
		Meaning: "join",
	}
}
