package state

import (
	"encoding/binary"
	"iter"
	"reflect"
	"strings"

	"github.com/gale/gale/event"
)

// collection is a field of a key's value whose items are stored one by one once there are many.
type collection interface {
	root() **tree
	itemType() reflect.Type
}

type items[V any] struct{ t *tree }

func (c *items[V]) root() **tree           { return &c.t }
func (c *items[V]) itemType() reflect.Type { return reflect.TypeFor[V]() }

// MarshalCBOR keeps the items out of the value that holds them.
func (items[V]) MarshalCBOR() ([]byte, error) { return cborNull, nil }

// UnmarshalCBOR does nothing, since the items are stored apart.
func (*items[V]) UnmarshalCBOR([]byte) error { return nil }

// Len is the number of items.
func (c *items[V]) Len() int { return c.t.len() }

func (c *items[V]) tree() *tree {
	if c.t == nil {
		c.t = new(tree)
	}
	return c.t
}

// Map is a map from strings for a key's value. Only the entries that change are
// written. The zero Map is empty. One key's entries are in memory together.
type Map[V any] struct{ items[V] }

// Get returns the value under a name. Change it only through [Map.At] or [Map.Set].
func (m *Map[V]) Get(name string) (v V, ok bool) {
	if it := m.t.get(name); it != nil {
		return *valueOf[V](m.t, it), true
	}
	return v, false
}

// At returns the value under a name for changing, after adding a zero one if there is none.
func (m *Map[V]) At(name string) *V {
	it := m.tree().get(name)
	if it == nil {
		it = m.t.add(strings.Clone(name), new(V)) // a record's text may keep a whole block of its file alive
	}
	it.changed = true
	return valueOf[V](m.t, it)
}

// Set puts a value under a name.
func (m *Map[V]) Set(name string, v V) { *m.At(name) = v }

// Delete removes an entry, if there is one.
func (m *Map[V]) Delete(name string) { m.t.remove(name) }

// All yields the entries in the order of their names' bytes. The map may change meanwhile.
func (m *Map[V]) All() iter.Seq2[string, V] { return m.From("") }

// From is All from the first name that is not less than the given one.
func (m *Map[V]) From(name string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for it := m.t.seek(name); it != nil && yield(it.name, *valueOf[V](m.t, it)); {
			it = m.t.after(it.name)
		}
	}
}

// List is a list for a key's value. Only the items that are added or dropped are
// written. The zero List is empty. One key's items are in memory together.
type List[V any] struct{ items[V] }

// Append adds a value at the end.
func (l *List[V]) Append(v V) {
	var next uint64
	if _, last, ok := l.tree().items.Max(); ok {
		next = binary.BigEndian.Uint64([]byte(last.name)) + 1
	}
	l.t.add(string(binary.BigEndian.AppendUint64(nil, next)), &v)
}

// DropFirst removes the first n values, or all if there are fewer.
func (l *List[V]) DropFirst(n int) {
	for range min(n, l.Len()) {
		l.t.remove(l.t.seek("").name)
	}
}

// All yields the values in order.
func (l *List[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		for it := l.t.seek(""); it != nil && yield(*valueOf[V](l.t, it)); {
			it = l.t.after(it.name)
		}
	}
}

// Timeline holds events for a key's value, ordered by time and then place. It is stored as a [List] is.
type Timeline[V any] struct{ items[V] }

// Add puts an event in its place, after any with the same stamp.
func (l *Timeline[V]) Add(e event.Of[V]) {
	var buffer [32]byte
	name := appendStamp(buffer[:0], e.Stamp)
	for n := uint32(1); l.t.get(string(name)) != nil; n++ {
		name = binary.BigEndian.AppendUint32(name[:stampSize], n)
	}
	l.tree().add(string(name), &e.Value)
}

// Earliest is the time of the first event, or [event.Never].
func (l *Timeline[V]) Earliest() event.Time {
	if it := l.t.seek(""); it != nil {
		return stampOf(it.name).Time
	}
	return event.Never
}

// Pop removes the first event and returns it. There must be one.
func (l *Timeline[V]) Pop() event.Of[V] {
	it := l.t.seek("")
	e := event.Of[V]{Value: *valueOf[V](l.t, it), Stamp: stampOf(it.name)}
	l.t.remove(it.name)
	return e
}

// Between yields the events from one time to another, both included.
func (l *Timeline[V]) Between(from, to event.Time) iter.Seq[event.Of[V]] {
	return func(yield func(event.Of[V]) bool) {
		l.each(from, to, func(it *item, stamp event.Stamp) bool {
			return yield(event.Of[V]{Value: *valueOf[V](l.t, it), Stamp: stamp})
		})
	}
}

// Update calls f on the events from one time to another, both included. f reports whether it has changed the value.
func (l *Timeline[V]) Update(from, to event.Time, f func(event.Stamp, *V) bool) {
	l.each(from, to, func(it *item, stamp event.Stamp) bool {
		it.changed = f(stamp, valueOf[V](l.t, it)) || it.changed
		return true
	})
}

func (l *Timeline[V]) each(from, to event.Time, f func(*item, event.Stamp) bool) {
	if l.Len() == 0 {
		return
	}
	for it := l.t.seek(TimeName(from)); it != nil; it = l.t.after(it.name) {
		if stamp := stampOf(it.name); stamp.Time > to || !f(it, stamp) {
			return
		}
	}
}

const (
	stampSize = 24
	signBit   = 1 << 63
)

// TimeName returns a name for a [Map] that sorts as the instant does.
func TimeName(at event.Time) string {
	var name [8]byte
	binary.BigEndian.PutUint64(name[:], uint64(at)^signBit)
	return string(name[:])
}

// TimeNamed undoes [TimeName].
func TimeNamed(name string) event.Time {
	return event.Time(binary.BigEndian.Uint64([]byte(name[:8])) ^ signBit)
}

// appendStamp writes bytes that sort as [event.Stamp.Compare] does.
func appendStamp(b []byte, s event.Stamp) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(s.Time)^signBit)
	b = binary.BigEndian.AppendUint32(b, s.Partition)
	b = binary.BigEndian.AppendUint64(b, uint64(s.Offset)^signBit)
	return binary.BigEndian.AppendUint32(b, s.Piece)
}

func stampOf(name string) event.Stamp {
	b, at := []byte(name[:stampSize]), TimeNamed(name)
	return event.Stamp{
		Time: at, Watermark: at, Partition: binary.BigEndian.Uint32(b[8:]),
		Offset: int64(binary.BigEndian.Uint64(b[12:]) ^ signBit), Piece: binary.BigEndian.Uint32(b[20:]),
	}
}
