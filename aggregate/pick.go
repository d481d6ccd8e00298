package aggregate

import (
	"cmp"

	"github.com/gale/gale/event"
)

// Min is the least value.
type Min[T cmp.Ordered] struct {
	Value T
	Set   bool // there has been one
}

// Add adds a value.
func (m *Min[T]) Add(v T) { m.Merge(&Min[T]{v, true}) }

// Merge adds another's values.
func (m *Min[T]) Merge(from *Min[T]) {
	if from.Set && m.Set {
		m.Value = min(m.Value, from.Value)
	} else if from.Set {
		*m = *from
	}
}

// Max is the greatest value.
type Max[T cmp.Ordered] struct {
	Value T
	Set   bool // there has been one
}

// Add adds a value.
func (m *Max[T]) Add(v T) { m.Merge(&Max[T]{v, true}) }

// Merge adds another's values.
func (m *Max[T]) Merge(from *Max[T]) {
	if from.Set && m.Set {
		m.Value = max(m.Value, from.Value)
	} else if from.Set {
		*m = *from
	}
}

// First is the first value, by time and then place. Give it to window.OfEvents.
type First[T any] struct {
	Value T
	Stamp event.Stamp
	Set   bool // there has been one
}

// Add adds a value.
func (f *First[T]) Add(e event.Of[T]) {
	e.Watermark = 0 // it depends on how partitions were read
	f.Merge(&First[T]{e.Value, e.Stamp, true})
}

// Merge adds another's values.
func (f *First[T]) Merge(from *First[T]) {
	if from.Set && (!f.Set || from.Stamp.Compare(f.Stamp) < 0) {
		*f = *from
	}
}

// Last is the last value, by time and then place. Give it to window.OfEvents.
type Last[T any] First[T]

// Add adds a value.
func (l *Last[T]) Add(e event.Of[T]) {
	e.Watermark = 0
	l.Merge(&Last[T]{e.Value, e.Stamp, true})
}

// Merge adds another's values.
func (l *Last[T]) Merge(from *Last[T]) {
	if from.Set && (!l.Set || from.Stamp.Compare(l.Stamp) >= 0) {
		*l = *from
	}
}
