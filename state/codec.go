package state

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// A collection past either of these gets a row for each item, until it is empty again.
const (
	maxInlineItems = 32
	maxInlineBytes = 2 << 10
)

// PostgreSQL indexes an item's name along with its key. One that is too long for that
// is stored at the front of the value, and its row is named by hashedName and its hash.
const (
	maxNameBytes = 512
	hashedName   = "\x01"
)

// waitingName is the collection of the events held by InTimeOrder. A field's path begins with a dot.
const waitingName = "waiting"

// stored is one key as the store has it.
type stored struct {
	row   []byte      // nil if it has none
	apart []namedTree // the collections whose items have rows of their own
}

func (s *stored) addItem(row txn.ItemRow) error {
	if strings.HasPrefix(row.Name, hashedName) {
		r := rowReader{rest: row.Value}
		row.Name = string(r.bytes())
		if row.Value = r.rest; r.damaged {
			return errDamaged
		}
	}
	collection, name, _ := strings.Cut(row.Name, "\x00")
	t := findTree(s.apart, collection)
	if t == nil {
		t = &tree{apart: true}
		s.apart = append(s.apart, namedTree{collection, t})
	}
	t.load(name, row.Value)
	return nil
}

// codec turns stored keys into values of type S and back, on one goroutine.
type codec[S any] struct {
	layout, old *layout
	migration   Migration[S]
	generation  int64

	trees []namedTree
	value bytes.Buffer
	row   []byte
}

func newCodec[S any](migration Migration[S]) (c codec[S], err error) {
	c.migration = migration
	if c.layout, err = layoutOf(reflect.TypeFor[S]()); err == nil && migration.from != nil {
		c.old, err = layoutOf(migration.from)
	}
	return c, err
}

// decode fills value and h, and returns the waiting events.
func (c *codec[S]) decode(s stored, value *S, h *header) (waiting *tree, err error) {
	*value = *new(S)
	if s.row == nil {
		*h = header{c.generation, event.BeginningOfTime, h.timers[:0], h.clockTimers[:0]}
		return nil, nil
	}
	var encoded []byte
	if encoded, c.trees, err = readRow(s.row, h, c.trees[:0]); err != nil {
		return nil, err
	}
	for i, t := range c.trees {
		if t.tree == nil {
			if c.trees[i].tree = findTree(s.apart, t.name); c.trees[i].tree == nil {
				return nil, errDamaged
			}
		}
	}
	switch {
	case h.generation == c.generation:
		err = c.fill(encoded, reflect.ValueOf(value), c.layout)
	case h.generation == c.generation-1 && c.old != nil:
		old := reflect.New(c.migration.from)
		if err = c.fill(encoded, old, c.old); err == nil {
			*value, h.generation = c.migration.convert(old.Interface()), c.generation
		}
	default:
		err = fmt.Errorf("its value has the type of generation %d, and this program's is %d; run the program that has the Migration between them", h.generation, c.generation)
	}
	return findTree(c.trees, waitingName), err
}

func (c *codec[S]) fill(encoded []byte, pointer reflect.Value, l *layout) error {
	if len(encoded) > 0 {
		if err := decoding.Unmarshal(encoded, pointer.Interface()); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	for _, f := range l.collections {
		*f.rootOf(pointer.Elem()) = findTree(c.trees, f.name)
	}
	return nil
}

// checkItems decodes all of a value's items, for a caller who could not be given an error later.
func (c *codec[S]) checkItems(value *S) (err error) {
	for _, f := range c.layout.collections {
		if t := *f.rootOf(reflect.ValueOf(value).Elem()); t != nil && err == nil {
			t.items.Scan(func(_ string, it *item) bool {
				err = it.decode(reflect.New(f.item).Interface())
				return err == nil
			})
		}
	}
	return err
}

// encode returns the key as it is to be stored, and adds the changes of its items.
// The row is that of before, if it has not changed.
func (c *codec[S]) encode(key string, before stored, value *S, h *header, waiting *tree, changes *txn.KeyChanges) (after stored, err error) {
	v := reflect.ValueOf(value).Elem()
	c.trees = c.trees[:0]
	for _, f := range c.layout.collections {
		if t := *f.rootOf(v); t.len() > 0 {
			if i := slices.IndexFunc(c.trees, func(other namedTree) bool { return other.tree == t }); i >= 0 {
				return after, fmt.Errorf("value%s and value%s share their items; copy them one by one, or clear the field that they came from", c.trees[i].name, f.name)
			}
			c.trees = append(c.trees, namedTree{f.name, t})
		}
	}
	keepsEmpty := c.layout.nilable && len(c.trees) > 0 // so that an empty map does not come back nil
	if waiting.len() > 0 {
		c.trees = append(c.trees, namedTree{waitingName, waiting})
	}
	for _, t := range before.apart {
		for _, name := range t.removed {
			changes.Deleted = append(changes.Deleted, t.row(key, name, nil))
		}
		if t.removed = nil; findTree(c.trees, t.name) != t.tree { // emptied, replaced or moved
			t.items.Scan(func(name string, _ *item) bool {
				changes.Deleted = append(changes.Deleted, t.row(key, name, nil))
				return true
			})
			t.apart = false
		}
	}
	for _, t := range c.trees {
		if err := t.store(key, changes); err != nil {
			return after, err
		}
		if t.apart {
			after.apart = append(after.apart, t)
		}
	}
	if c.value.Reset(); keepsEmpty || !isEmpty(v) {
		if err := encoding.MarshalToBuffer(value, &c.value); err != nil {
			return after, err
		}
	}
	if c.value.Len()+len(c.trees)+len(h.timers)+len(h.clockTimers) == 0 {
		return after, nil
	}
	if c.row, after.row = appendRow(c.row[:0], h, c.value.Bytes(), c.trees), before.row; !bytes.Equal(c.row, before.row) {
		after.row = bytes.Clone(c.row)
	}
	return after, nil
}

func (t namedTree) row(key, name string, value []byte) txn.ItemRow {
	if name = t.name + "\x00" + name; len(name) > maxNameBytes {
		hash := sha256.Sum256([]byte(name))
		return txn.ItemRow{Key: key, Name: hashedName + string(hash[:]), Value: append(appendBytes(nil, name), value...)}
	}
	return txn.ItemRow{Key: key, Name: name, Value: value}
}

// store encodes the items that have changed, and writes them if they are apart.
func (t namedTree) store(key string, changes *txn.KeyChanges) error {
	write := func(it *item) {
		if t.apart {
			changes.Items = append(changes.Items, t.row(key, it.name, it.encoded))
		}
	}
	if err := t.close(write); err != nil {
		return err
	}
	if !t.apart && (t.len() > maxInlineItems || t.bytes > maxInlineBytes) {
		t.apart = true
		t.items.Scan(func(_ string, it *item) bool { write(it); return true })
	}
	return nil
}
