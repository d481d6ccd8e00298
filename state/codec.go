package state

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/state/internal/value"
)

// waitingName is the collection of the events held by InTimeOrder. A field's path begins with a dot.
const waitingName = "waiting"

// codec turns the rows of keys into values of type S and back, for one key at a time.
type codec[S any] struct {
	place
	form
	old        *form // that of the migration's type
	migration  Migration[S]
	generation int64
	waiting    *field

	row   row // of the key in hand, as it was read
	bytes []byte
	trees []*tree
	ids   []int64 // of the chunks that the key still has
}

// form reads and writes one type of value.
type form struct {
	layout *layout
	value  *value.Codec
	fields []*field
}

// field is a collection of a value. Its tree serves each key in turn.
type field struct {
	collectionField
	chunkSource
	tree tree
}

func newField(f collectionField, at *place) *field {
	made := &field{collectionField: f, chunkSource: chunkSource{place: at, items: value.New(f.item, isCollection)}}
	made.tree.source, made.tree.room = &made.chunkSource, make([]item, 0, maxChunkItems+1)
	return made
}

func (f *field) in(value unsafe.Pointer) **tree { return (**tree)(unsafe.Add(value, f.offset)) }

func (f *field) open(r *row) *tree {
	f.tree.reset(r.chunksOf(f.name))
	return &f.tree
}

func newForm(t reflect.Type, at *place) (f form, err error) {
	if f.layout, err = layoutOf(t); err != nil {
		return f, err
	}
	f.value = value.New(t, isCollection)
	for _, collection := range f.layout.collections {
		f.fields = append(f.fields, newField(collection, at))
	}
	return f, nil
}

// newCodec takes the type of the events that wait, or nil if none do.
func newCodec[S any](migration Migration[S], waiting reflect.Type) (_ *codec[S], err error) {
	c := &codec[S]{migration: migration}
	if c.form, err = newForm(reflect.TypeFor[S](), &c.place); err == nil && migration.from != nil {
		c.old = new(form)
		*c.old, err = newForm(migration.from, &c.place)
	}
	if waiting != nil {
		c.waiting = newField(collectionField{name: waitingName, item: waiting}, &c.place)
	}
	return c, err
}

// isVacant reports whether a value takes no room in the store.
func (c *codec[S]) isVacant(v *S) bool {
	if !c.value.IsEmpty(unsafe.Pointer(v)) {
		return false
	}
	for _, f := range c.fields {
		if (*f.in(unsafe.Pointer(v))).len() > 0 {
			return false
		}
	}
	return true
}

// decode fills v and h, and returns the waiting events.
func (c *codec[S]) decode(stored []byte, v *S, h *header) (waiting *tree, err error) {
	*v, h.generation = *new(S), c.generation
	switch err = c.row.read(stored, h); {
	case err != nil:
	case h.generation == c.generation:
		err = c.fill(&c.row, unsafe.Pointer(v))
	case h.generation == c.generation-1 && c.old != nil:
		old := reflect.New(c.migration.from)
		if err = c.old.fill(&c.row, old.UnsafePointer()); err == nil {
			*v, h.generation = c.migration.convert(old.Interface()), c.generation
		}
	default:
		err = fmt.Errorf("its value has the type of generation %d, and this program's is %d; run the program that has the Migration between them", h.generation, c.generation)
	}
	if c.waiting != nil {
		waiting = c.waiting.open(&c.row)
	}
	return waiting, err
}

func (f *form) fill(r *row, v unsafe.Pointer) (err error) {
	if len(r.value) > 0 {
		err = damaged(f.value.Decode(r.value, v))
	}
	for _, field := range f.fields {
		*field.in(v) = field.open(r)
	}
	return err
}

// apartBytes is the size of the chunks that the row which was decoded has apart.
func (c *codec[S]) apartBytes() (size int) {
	for i := range c.row.chunks {
		size += c.row.chunks[i].size - len(c.row.chunks[i].inline)
	}
	return size
}

// encode returns the key's row, which lasts until the next call and is empty if the key takes
// no room. It stores the chunks that are apart, and returns their size too.
func (c *codec[S]) encode(v *S, h *header, waiting *tree) (b []byte, apart int, err error) {
	p := unsafe.Pointer(v)
	c.trees, c.ids = c.trees[:0], c.ids[:0]
	items := 0
	for i, f := range c.fields {
		t := *f.in(p)
		if other := slices.Index(c.trees, t); other >= 0 && t.len() > 0 {
			return nil, 0, fmt.Errorf("value%s and value%s share their items; copy them one by one, or clear the field that they came from", c.fields[other].name, c.fields[i].name)
		}
		c.trees, items = append(c.trees, t), items+t.len()
	}
	// With items, an empty map must not come back nil.
	hasValue := c.layout.nilable && items > 0 || !c.value.IsEmpty(p)
	if hasValue || items+waiting.len()+len(h.timers)+len(h.clockTimers) > 0 {
		b = append(h.appendTo(c.bytes[:0]), 0)
		if at := len(b) - 1; hasValue {
			b, err = c.value.Append(b, p)
			b = setLength(b, at)
		}
		for i := 0; i < len(c.trees) && err == nil; i++ {
			b, err = c.appendCollection(b, c.fields[i], c.trees[i], h, &apart)
		}
		if err == nil {
			b, err = c.appendCollection(b, c.waiting, waiting, h, &apart)
		}
		c.bytes = b
	}
	c.deleteChunks()
	return b, apart, err
}

func (c *codec[S]) appendCollection(b []byte, f *field, t *tree, h *header, apart *int) ([]byte, error) {
	if t.len() == 0 {
		return b, nil
	}
	chunks, err := f.store(t)
	b = appendNumber(appendText(b, f.name), len(chunks))
	for i := range chunks {
		if b = chunks[i].appendTo(b, h.newest); chunks[i].id != 0 {
			c.ids, *apart = append(c.ids, chunks[i].id), *apart+chunks[i].size
		}
	}
	return b, err
}

// deleteChunks deletes those that the key had, and has no more.
func (c *codec[S]) deleteChunks() {
	if len(c.ids) > 1 {
		slices.Sort(c.ids)
	}
	for i := range c.row.chunks {
		if id := c.row.chunks[i].id; id != 0 {
			if _, kept := slices.BinarySearch(c.ids, id); !kept {
				key := chunkKey(id)
				c.shard.Delete(key, shard.Hash(key))
			}
		}
	}
}
