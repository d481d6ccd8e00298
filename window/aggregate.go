package window

import (
	"fmt"
	"slices"

	"github.com/gale/gale/event"
)

// Aggregate sums events up in a value of type A, which starts as the zero value and is
// stored as keyed state is. Its result must not depend on the order of events or of merges.
type Aggregate[T, A any] struct {
	Add func(sum *A, e event.Of[T])
	// Merge adds one sum to another. It leaves from as it is, and shares no memory with it that either may change.
	Merge func(into, from *A)
	// Finish, if set, is called on a window's sum before it is emitted.
	Finish func(sum *A)
	// Meaning is stored with the state. A run with another is refused.
	Meaning string
}

// Count counts a window's events.
func Count[T any]() Aggregate[T, int64] {
	return Aggregate[T, int64]{
		Add:     func(n *int64, _ event.Of[T]) { *n++ },
		Merge:   func(into, from *int64) { *into += *from },
		Meaning: "count",
	}
}

// Events gives a window's events, by time and then place, as Storm's windowed bolt does.
func Events[T any]() Aggregate[T, []event.Of[T]] {
	return Aggregate[T, []event.Of[T]]{
		Add: func(all *[]event.Of[T], e event.Of[T]) {
			e.Watermark = e.Time // what it was depends on how partitions were read
			*all = append(*all, e)
		},
		Merge: func(into, from *[]event.Of[T]) { *into = append(*into, *from...) },
		Finish: func(all *[]event.Of[T]) {
			slices.SortStableFunc(*all, func(a, b event.Of[T]) int { return a.Compare(b.Stamp) })
		},
		Meaning: "events",
	}
}

// Of makes an Aggregate of a type with Add and Merge methods, such as those of package aggregate:
//
//	window.Of[aggregate.Sum](func(o Order) int64 { return o.Cents })
func Of[A, T, V any, P interface {
	*A
	Add(V)
	Merge(*A)
}](value func(T) V) Aggregate[T, A] {
	return Aggregate[T, A]{
		Add:   func(sum *A, e event.Of[T]) { P(sum).Add(value(e.Value)) },
		Merge: func(into, from *A) { P(into).Merge(from) },
	}
}

// OfEvents is [Of] for a type that needs each value's stamp, such as aggregate.First.
func OfEvents[A, T, V any, P interface {
	*A
	Add(event.Of[V])
	Merge(*A)
}](value func(T) V) Aggregate[T, A] {
	return Aggregate[T, A]{
		Add:   func(sum *A, e event.Of[T]) { P(sum).Add(event.Of[V]{Value: value(e.Value), Stamp: e.Stamp}) },
		Merge: func(into, from *A) { P(into).Merge(from) },
	}
}

// Top gives the n values that come first in an order, in that order. Values that compare as equal must be equal.
func Top[T any](n int, compare func(a, b T) int) Aggregate[T, []T] {
	add := func(top *[]T, v T) {
		if at, _ := slices.BinarySearchFunc(*top, v, compare); at < n {
			*top = slices.Insert((*top)[:min(len(*top), n-1)], at, v)
		}
	}
	return Aggregate[T, []T]{
		Add: func(top *[]T, e event.Of[T]) { add(top, e.Value) },
		Merge: func(into, from *[]T) {
			for _, v := range *from {
				add(into, v)
			}
		},
		Meaning: fmt.Sprint("top ", n),
	}
}
