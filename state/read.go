package state

import (
	"context"
	"fmt"

	"github.com/gale/gale/txn"
)

// Read returns a key's committed value, and whether it has one. name is that of
// the bolt, or its Func's Name. Any goroutine may call it, while the topology
// runs too, and so may another process that has opened the store.
func Read[S any](ctx context.Context, from txn.Store, topology, name, key string) (value S, found bool, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("state: reading %q of topology %q: %w", name, topology, err)
		}
	}()
	store, ok := from.(txn.KeyedStore)
	if !ok {
		return value, false, fmt.Errorf("a %T holds no keyed state; use SQLite, PostgreSQL or the memory store", from)
	}
	c, err := newCodec(Migration[S]{})
	if err != nil {
		return value, false, err
	}
	row, items, err := store.ReadKey(ctx, txn.Space{Topology: topology, Name: name}, key)
	if err != nil || row.Value == nil {
		return value, false, err
	}
	spaces, err := store.Spaces(ctx, topology)
	if err != nil {
		return value, false, err
	}
	d, err := readDescription(spaces[name])
	if err == nil {
		err = conflict("value", d.Kinds, c.layout.kinds)
	}
	if err != nil {
		return value, false, err
	}
	s := stored{row: row.Value}
	for _, item := range items {
		if err := s.addItem(item); err != nil {
			return value, false, err
		}
	}
	c.generation = d.Generation
	if _, err = c.decode(s, &value, new(header)); err == nil {
		err = c.checkItems(&value)
	}
	return value, err == nil, err
}
