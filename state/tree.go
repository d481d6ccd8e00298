package state

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"github.com/gale/gale/event"
)

// maxChunkItems bounds the items that an insertion moves.
const maxChunkItems = 128

// tree holds the items of one collection, in chunks that are each decoded when they
// are first used, and encoded again only if they have changed. A nil tree is empty.
type tree struct {
	chunks  []chunk // in order, and none is empty
	count   int
	version int          // counts insertions and removals
	source  *chunkSource // nil if the tree has never had a stored chunk

	room  []item // for one chunk, kept from key to key
	taken bool
}

type chunk struct {
	storedChunk
	items   []item // nil until it is used
	changed bool
}

type item struct {
	name
	value unsafe.Pointer // to the collection's type of value
}

// name orders items. A Map's have a text, a List's an offset, and a Timeline's the rest too.
type name struct {
	time                  event.Time
	offset                int64
	partition, piece, tie uint32
	text                  string
}

func (n *name) compare(other *name) int {
	switch {
	case n.time != other.time:
		return cmp.Compare(n.time, other.time)
	case n.partition != other.partition:
		return cmp.Compare(n.partition, other.partition)
	case n.offset != other.offset:
		return cmp.Compare(n.offset, other.offset)
	case n.piece != other.piece:
		return cmp.Compare(n.piece, other.piece)
	case n.tie != other.tie:
		return cmp.Compare(n.tie, other.tie)
	case n.text == other.text:
		return 0
	}
	return strings.Compare(n.text, other.text)
}

func (n *name) stamp() event.Stamp {
	return event.Stamp{Time: n.time, Watermark: n.time, Offset: n.offset, Partition: n.partition, Piece: n.piece}
}

// reset makes the tree that of another key.
func (t *tree) reset(stored []storedChunk) {
	t.chunks, t.count, t.taken = t.chunks[:0], 0, false
	for i := range stored {
		t.chunks, t.count = append(t.chunks, chunk{storedChunk: stored[i]}), t.count+stored[i].count
	}
}

func (t *tree) len() int {
	if t == nil {
		return 0
	}
	return t.count
}

func (t *tree) newItems(count int) []item {
	if t.taken || count > cap(t.room) {
		return make([]item, 0, count)
	}
	t.taken = true
	return t.room
}

func (t *tree) open(c int) *chunk {
	opened := &t.chunks[c]
	if opened.items == nil {
		opened.items = t.source.decode(&opened.storedChunk, t.newItems(opened.count+1))
	}
	return opened
}

// seek returns where a name is, or would be. That may be the end of a chunk.
func (t *tree) seek(n *name) (c, i int, found bool) {
	if t.len() == 0 {
		return 0, 0, false
	}
	for end := len(t.chunks); end-c > 1; {
		if middle := (c + end) / 2; t.chunks[middle].first.compare(n) <= 0 {
			c = middle
		} else {
			end = middle
		}
	}
	items := t.open(c).items
	// The last is tried first, since most names are the latest.
	for end, middle := len(items), len(items)-1; i < end; middle = (i + end) / 2 {
		switch order := items[middle].compare(n); {
		case order == 0:
			return c, middle, true
		case order < 0:
			i = middle + 1
		default:
			end = middle
		}
	}
	return c, i, false
}

// insert adds an item where seek has said.
func (t *tree) insert(c, i int, added item) {
	if t.count++; len(t.chunks) == 0 {
		t.chunks = append(t.chunks, chunk{items: t.newItems(1)})
	}
	into := &t.chunks[c]
	if into.items = append(into.items, added); i < len(into.items)-1 {
		copy(into.items[i+1:], into.items[i:])
		into.items[i] = added
	}
	if into.changed = true; i == 0 {
		into.first = added.name
	}
	if t.version++; len(into.items) > maxChunkItems {
		const half = maxChunkItems / 2
		upper := chunk{storedChunk{first: into.items[half].name}, append(make([]item, 0, maxChunkItems+1), into.items[half:]...), true}
		into.items = into.items[:half]
		t.chunks = slices.Insert(t.chunks, c+1, upper)
	}
}

// remove takes an item out of an open chunk.
func (t *tree) remove(c, i int) {
	from := &t.chunks[c]
	t.count, t.version, from.changed = t.count-1, t.version+1, true
	switch {
	case len(t.chunks) == 1 && t.count == 0:
		t.chunks, t.taken = t.chunks[:0], false
	case len(from.items) == 1 && c == 0:
		t.chunks = t.chunks[1:]
	case len(from.items) == 1:
		t.chunks = slices.Delete(t.chunks, c, c+1)
	case i == 0:
		from.items = from.items[1:]
		from.first = from.items[0].name
	default:
		from.items = slices.Delete(from.items, i, i+1)
	}
}

func (t *tree) last() *name {
	items := t.open(len(t.chunks) - 1).items
	return &items[len(items)-1].name
}

// each calls f on the items from a name to a time, while it wants more. f may change the tree.
func (t *tree) each(from name, until event.Time, f func(*name, unsafe.Pointer) (more, changed bool)) {
	if t.len() == 0 || t.chunks[0].first.time > until {
		return
	}
	for c, i, _ := t.seek(&from); c < len(t.chunks) && t.chunks[c].first.time <= until; {
		items := t.open(c).items
		if i == len(items) {
			c, i = c+1, 0
			continue
		}
		it, version, present := &items[i], t.version, true
		if from = it.name; from.time > until {
			return
		}
		more, changed := f(&it.name, it.value)
		if version != t.version {
			c, i, present = t.seek(&from)
		}
		if present {
			t.chunks[c].changed, i = t.chunks[c].changed || changed, i+1
		}
		if !more {
			return
		}
	}
}
