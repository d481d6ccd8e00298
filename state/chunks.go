package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/state/internal/value"
)

// maxChunkBytes is the most in a chunk of several items. A collection of one such chunk is in its key's row.
const maxChunkBytes = 4 << 10

// place is where the key in hand is stored.
type place struct {
	ctx   context.Context
	set   *shard.Set
	shard *shard.Shard
}

func (p *place) bytesOf(c *storedChunk) ([]byte, error) {
	if c.id == 0 {
		return c.inline, nil
	}
	key := chunkKey(c.id)
	found := []shard.Lookup{{Record: shard.Record{Key: key}, Hash: shard.Hash(key), Shard: p.shard}}
	err := p.set.Find(p.ctx, found)
	return found[0].Value, err
}

// chunkSource reads and writes the chunks of one type of item.
type chunkSource struct {
	*place
	items   *value.Codec
	scratch []byte
	written []storedChunk
}

// lostItems is the panic that carries a chunk's error out through the user's function.
type lostItems struct{ error }

// recoverItems is deferred around the use of collections.
func recoverItems(err *error) {
	switch p := recover().(type) {
	case nil:
	case lostItems:
		*err = p.error
	default:
		panic(p)
	}
}

func (s *chunkSource) decode(c *storedChunk, items []item) []item {
	stored, err := s.bytesOf(c)
	if err == nil {
		err = c.eachItem(stored, func(n name, encoded []byte) error {
			items = append(items, item{n, s.items.Zero()})
			return damaged(s.items.Decode(encoded, items[len(items)-1].value))
		})
	}
	if err != nil {
		panic(lostItems{err})
	}
	return items
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", shard.ErrDamaged, err)
}

// store puts a tree's changed chunks in the shard, and returns what its row lists.
func (s *chunkSource) store(t *tree) (_ []storedChunk, err error) {
	s.written = s.written[:0]
	for i := 0; i < len(t.chunks) && err == nil; i++ {
		if c := &t.chunks[i]; !c.changed && (c.id != 0 || len(t.chunks) == 1) {
			s.written = append(s.written, c.storedChunk)
		} else {
			err = s.storeItems(t.open(i).items, c.id, len(t.chunks) == 1)
		}
	}
	return s.written, err
}

// storeItems makes one chunk of them, with the id unless that is 0, or several if they are too large.
func (s *chunkSource) storeItems(items []item, id int64, alone bool) (err error) {
	b := s.scratch[:0]
	for i := range items {
		if i > 0 {
			b = items[i].appendTo(b, &items[i-1].name)
		}
		at := len(b)
		if b, err = s.items.Append(append(b, 0), items[i].value); err != nil {
			return err
		}
		b = setLength(b, at)
	}
	s.scratch = b
	c := storedChunk{first: items[0].name, count: len(items), size: len(b)}
	switch {
	case len(b) > maxChunkBytes && len(items) > 1:
		for some := range slices.Chunk(items, max(len(items)*(maxChunkBytes/2)/len(b), 1)) {
			if err := s.storeItems(some, id, false); err != nil {
				return err
			}
			id = 0
		}
		return nil
	case len(b) <= maxChunkBytes && alone:
		c.inline = b
	default:
		if c.id = id; id == 0 {
			s.shard.LastID++
			c.id = s.shard.LastID
		}
		key := chunkKey(c.id)
		s.shard.Put(&shard.Record{Key: key, Value: b, Due: event.Never, Wake: event.Never}, shard.Hash(key))
	}
	s.written = append(s.written, c)
	return nil
}
