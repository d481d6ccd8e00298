package state

import (
	"iter"
	"math"
	"reflect"
	"unsafe"

	"github.com/gale/gale/event"
)

// collection is a field of a key's value whose items are stored in chunks. It is one *tree.
type collection interface{ itemType() reflect.Type }

type items[V any] struct{ t *tree }

func (c *items[V]) itemType() reflect.Type { return reflect.TypeFor[V]() }

// MarshalCBOR keeps the items out of the value that holds them.
func (items[V]) MarshalCBOR() ([]byte, error) { return []byte{0xf6}, nil }

// UnmarshalCBOR does nothing, since the items are stored apart.
func (*items[V]) UnmarshalCBOR([]byte) error { return nil }

// Len is the number of items.
func (c *items[V]) Len() int { return c.t.len() }

// add puts a zero value where seek has said.
func (c *items[V]) add(chunk, i int, n name) (v *V) {
	if c.t == nil {
		c.t = new(tree)
	}
	if c.t.source != nil {
		v = (*V)(c.t.source.items.Zero())
	} else {
		v = new(V)
	}
	c.t.insert(chunk, i, item{n, unsafe.Pointer(v)})
	return v
}

// at returns a value for changing, after adding a zero one if there is none.
func (c *items[V]) at(n name) *V {
	chunk, i, found := c.t.seek(&n)
	if !found {
		return c.add(chunk, i, n)
	}
	in := &c.t.chunks[chunk]
	in.changed = true
	return (*V)(in.items[i].value)
}

func (c *items[V]) dropFirst() {
	c.t.open(0)
	c.t.remove(0, 0)
}

// Map is a map from strings for a key's value. Only the entries around those that
// are used are read, and around those that change written. The zero Map is empty.
type Map[V any] struct{ items[V] }

// Get returns the value under a name. Change it only through [Map.At] or [Map.Set].
func (m *Map[V]) Get(text string) (v V, ok bool) {
	if c, i, found := m.t.seek(&name{text: text}); found {
		return *(*V)(m.t.chunks[c].items[i].value), true
	}
	return v, false
}

// At returns the value under a name for changing, after adding a zero one if there is none.
func (m *Map[V]) At(text string) *V { return m.at(name{text: text}) }

// Set puts a value under a name.
func (m *Map[V]) Set(text string, v V) { *m.At(text) = v }

// Delete removes an entry, if there is one.
func (m *Map[V]) Delete(text string) {
	if c, i, found := m.t.seek(&name{text: text}); found {
		m.t.remove(c, i)
	}
}

// All yields the entries in the order of their names' bytes. The map may change meanwhile.
func (m *Map[V]) All() iter.Seq2[string, V] { return m.From("") }

// From is All from the first name that is not less than the given one.
func (m *Map[V]) From(text string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		m.t.each(name{text: text}, 0, func(n *name, v unsafe.Pointer) (bool, bool) { return yield(n.text, *(*V)(v)), false })
	}
}

// List is a list for a key's value. It is stored as a [Map] is. The zero List is empty.
type List[V any] struct{ items[V] }

// Append adds a value at the end.
func (l *List[V]) Append(v V) {
	var next name
	if l.Len() > 0 {
		next.offset = l.t.last().offset + 1
	}
	*l.at(next) = v
}

// DropFirst removes the first n values, or all if there are fewer.
func (l *List[V]) DropFirst(n int) {
	for range min(n, l.Len()) {
		l.dropFirst()
	}
}

// All yields the values in order.
func (l *List[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		l.t.each(name{}, 0, func(_ *name, v unsafe.Pointer) (bool, bool) { return yield(*(*V)(v)), false })
	}
}

// Timeline holds events for a key's value, ordered by time and then place. It is stored as a [Map] is.
type Timeline[V any] struct{ items[V] }

// Add puts an event in its place, after any with the same stamp.
func (l *Timeline[V]) Add(e event.Of[V]) {
	for n := (name{time: e.Time, offset: e.Offset, partition: e.Partition, piece: e.Piece}); ; n.tie++ {
		if c, i, found := l.t.seek(&n); !found {
			*l.add(c, i, n) = e.Value
			return
		}
	}
}

// At returns for changing the value that has a time and no place, after adding a zero one if there is none.
func (l *Timeline[V]) At(at event.Time) *V { return l.at(name{time: at}) }

// Earliest is the time of the first event, or [event.Never].
func (l *Timeline[V]) Earliest() event.Time {
	if l.Len() == 0 {
		return event.Never
	}
	return l.t.chunks[0].first.time
}

// Latest is the time of the last event up to a time, or [event.BeginningOfTime].
func (l *Timeline[V]) Latest(until event.Time) event.Time {
	// No name is as great as this one, and the chunk that seek finds begins with a lesser one if any does.
	c, i, _ := l.t.seek(&name{time: until, partition: math.MaxUint32, offset: math.MaxInt64, piece: math.MaxUint32, tie: math.MaxUint32})
	if i == 0 {
		return event.BeginningOfTime
	}
	return l.t.chunks[c].items[i-1].time
}

// Pop removes the first event and returns it. There must be one.
func (l *Timeline[V]) Pop() event.Of[V] {
	first := &l.t.open(0).items[0]
	e := event.Of[V]{Value: *(*V)(first.value), Stamp: first.stamp()}
	l.t.remove(0, 0)
	return e
}

// DropBefore removes the events that are older than a time.
func (l *Timeline[V]) DropBefore(at event.Time) {
	for l.Earliest() < at {
		l.dropFirst()
	}
}

// Between yields the events from one time to another, both included.
func (l *Timeline[V]) Between(from, to event.Time) iter.Seq[event.Of[V]] {
	return func(yield func(event.Of[V]) bool) {
		l.t.each(name{time: from, offset: math.MinInt64}, to, func(n *name, v unsafe.Pointer) (bool, bool) {
			return yield(event.Of[V]{Value: *(*V)(v), Stamp: n.stamp()}), false
		})
	}
}

// Update calls f on the events from one time to another, both included. f reports whether it has changed the value.
func (l *Timeline[V]) Update(from, to event.Time, f func(event.Stamp, *V) bool) {
	l.t.each(name{time: from, offset: math.MinInt64}, to, func(n *name, v unsafe.Pointer) (bool, bool) { return true, f(n.stamp(), (*V)(v)) })
}
