package state

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gale/gale"
	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/txn"
)

// Read returns a key's committed value, and whether it has one. name is that of
// the bolt, or its Func's Name. Any goroutine may call it, while the topology
// runs too, and so may another process that has opened the store.
// It reads up to a 64th of the bolt's cache from the store.
func Read[S any](ctx context.Context, from txn.Store, topology, name, key string) (value S, found bool, err error) {
	defer func() { err = inReading(err, topology, name) }()
	store, ok := from.(txn.KeyedStore)
	if !ok {
		return value, false, fmt.Errorf("a %T holds no keyed state; use SQLite, PostgreSQL or the memory store", from)
	}
	c, err := newCodec(Migration[S]{}, nil)
	if err != nil {
		return value, false, err
	}
	space := txn.Space{Topology: topology, Name: name}
	d, err := describedIn(ctx, store, space)
	if d == nil {
		return value, false, err
	}
	if err := conflict("value", d.Kinds, c.layout.kinds); err != nil {
		return value, false, err
	}
	c.generation = d.Generation
	err = readKey(ctx, store, space, key, func(at place, row []byte) (err error) {
		defer recoverItems(&err)
		c.place, found = at, true
		if _, err = c.decode(row, &value, new(header)); err != nil {
			return err
		}
		for _, f := range c.fields { // the caller could not be given an error later
			t := *f.in(unsafe.Pointer(&value))
			for i := range t.chunks {
				t.open(i)
			}
		}
		return nil
	})
	c.place = place{}
	return value, found && err == nil, err
}

func inReading(err error, topology, name string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state: reading %q of topology %q: %w", name, topology, err)
}

// describedIn returns nil if the bolt has stored nothing.
func describedIn(ctx context.Context, store txn.KeyedStore, space txn.Space) (*description, error) {
	spaces, err := store.Spaces(ctx, space.Topology)
	if err != nil || spaces[space.Name] == nil {
		return nil, err
	}
	d, err := readDescription(spaces[space.Name])
	if err != nil {
		return nil, err
	}
	return &d, nil
}

// readKey calls f with a key's committed row, if it has one.
func readKey(ctx context.Context, store txn.KeyedStore, space txn.Space, key string, f func(place, []byte) error) error {
	return store.ReadKeys(ctx, func(from txn.KeyReader) error {
		hash := uint32(GroupOf(key).Hash() >> 32)
		set, err := shard.Open(ctx, from, space, txn.Hashes{From: hash, To: hash})
		if err != nil {
			return err
		}
		s, name := set.Shards[shard.Of(gale.StringKey(key))], string(keyKind)+key
		found := []shard.Lookup{{Record: shard.Record{Key: name}, Hash: shard.Hash(name), Shard: s}}
		if err := set.Find(ctx, found); err != nil || len(found[0].Value) == 0 {
			return err
		}
		return f(place{ctx, set, s}, slices.Clone(found[0].Value)) // or the value would keep the whole log alive
	})
}
