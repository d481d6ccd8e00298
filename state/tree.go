package state

import (
	"fmt"

	"github.com/tidwall/btree"
)

// itemOverhead is about the memory that an item takes beside its bytes.
const itemOverhead = 144

// tree holds the items of one collection. Between batches they are only bytes, so
// what a function reads is the same whether it comes from the cache or the store.
// A nil tree is empty.
type tree struct {
	items   btree.Map[string, *item]
	apart   bool     // the items have rows of their own
	opened  []*item  // those that have a value
	removed []string // from their rows
	bytes   int      // of the names and the encoded values
}

type item struct {
	name    string
	encoded []byte // nil until it is first stored
	value   any    // a *V, during a batch that uses it
	changed bool
}

func (t *tree) len() int {
	if t == nil {
		return 0
	}
	return t.items.Len()
}

func (t *tree) get(name string) *item {
	if t == nil {
		return nil
	}
	it, _ := t.items.Get(name)
	return it
}

// seek returns the first item whose name is not less than the given one.
func (t *tree) seek(name string) (found *item) {
	if t != nil {
		t.items.Ascend(name, func(_ string, it *item) bool { found = it; return false })
	}
	return found
}

func (t *tree) after(name string) (found *item) {
	if t != nil {
		t.items.Ascend(name, func(other string, it *item) bool {
			if other != name {
				found = it
			}
			return found == nil
		})
	}
	return found
}

func (t *tree) add(name string, value any) *item {
	it := &item{name: name, value: value, changed: true}
	t.items.Set(name, it)
	t.opened, t.bytes = append(t.opened, it), t.bytes+len(name)
	return it
}

func (t *tree) load(name string, encoded []byte) {
	t.items.Set(name, &item{name: name, encoded: encoded})
	t.bytes += len(name) + len(encoded)
}

func (t *tree) remove(name string) {
	if t == nil {
		return
	}
	if it, ok := t.items.Delete(name); ok {
		if t.bytes -= len(name) + len(it.encoded); t.apart && it.encoded != nil {
			t.removed = append(t.removed, name)
		}
		it.changed = false
	}
}

func (it *item) decode(pointer any) error {
	if err := decoding.Unmarshal(it.encoded, pointer); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

// damagedItem is the panic that carries an item's error out through the user's function, to the owner.
type damagedItem struct{ error }

// valueOf decodes an item when it is first used.
func valueOf[V any](t *tree, it *item) *V {
	if it.value == nil {
		v := new(V)
		if err := it.decode(v); err != nil {
			panic(damagedItem{err})
		}
		it.value, t.opened = v, append(t.opened, it)
	}
	return it.value.(*V)
}

// close encodes what has changed, calls each with those items, and lets go of the values.
func (t *tree) close(each func(*item)) error {
	for _, it := range t.opened {
		if it.changed && t.get(it.name) == it {
			encoded, err := encoding.Marshal(it.value)
			if err != nil {
				return err
			}
			t.bytes += len(encoded) - len(it.encoded)
			it.encoded = encoded
			each(it)
		}
		it.value, it.changed = nil, false
	}
	t.opened = nil
	return nil
}
