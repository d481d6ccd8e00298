package txn

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"strings"

	"github.com/tidwall/btree"

	"github.com/gale/gale/event"
)

// memorySpace is one space in a memory store. A transaction changes a copy, which
// shares all that it leaves alone, so readers need not wait for it.
type memorySpace struct {
	description []byte
	rows        [ByWake + 1]*btree.Map[string, KeyRow] // in each order
	items       *btree.Map[string, ItemRow]
}

type memorySpaces map[Space]*memorySpace

func (s *memorySpace) copy() *memorySpace {
	c := &memorySpace{description: s.description, items: s.items.Copy()}
	for order, rows := range s.rows {
		c.rows[order] = rows.Copy()
	}
	return c
}

func newMemorySpace() *memorySpace {
	s := &memorySpace{items: new(btree.Map[string, ItemRow])}
	for order := range s.rows {
		s.rows[order] = new(btree.Map[string, KeyRow])
	}
	return s
}

func (spaces memorySpaces) get(space Space) *memorySpace {
	return cmp.Or(spaces[space], noSpace)
}

var noSpace = newMemorySpace()

func sortKey(row *KeyRow, order KeyOrder) string {
	if order == ByKey {
		return row.Key
	}
	return string(binary.BigEndian.AppendUint64(nil, uint64(row.In(order))^1<<63)) + row.Key
}

func itemKey(key, name string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(key)))) + key + name
}

func (s *memorySpace) rowsOf(keys []string) (rows []KeyRow) {
	for _, key := range keys {
		if row, ok := s.rows[ByKey].Get(key); ok {
			rows = append(rows, row)
		}
	}
	return rows
}

func (s *memorySpace) itemsOf(keys []string) (items []ItemRow) {
	for _, key := range keys {
		s.items.Ascend(itemKey(key, ""), func(_ string, item ItemRow) bool {
			if item.Key == key {
				items = append(items, item)
			}
			return item.Key == key
		})
	}
	return items
}

func (s *memorySpace) scan(scan KeyScan) (rows []KeyRow) {
	from := ""
	if scan.After != nil {
		from = sortKey(scan.After, scan.Order) + "\x00"
	}
	s.rows[scan.Order].Ascend(from, func(_ string, row KeyRow) bool {
		if scan.Order != ByKey && row.In(scan.Order) > scan.Until {
			return false
		}
		if scan.Hashes.Has(row.Hash) {
			rows = append(rows, row)
		}
		return len(rows) < scan.Limit
	})
	return rows
}

func (s *memorySpace) write(changes KeyChanges) {
	for _, row := range changes.Rows {
		row.Key = strings.Clone(row.Key)
		old, had := s.rows[ByKey].Get(row.Key)
		for order := ByKey; order <= ByWake; order++ {
			if had {
				s.rows[order].Delete(sortKey(&old, order))
			}
			if row.Value != nil && row.In(order) != event.Never {
				s.rows[order].Set(sortKey(&row, order), row)
			}
		}
	}
	for _, item := range changes.Deleted {
		s.items.Delete(itemKey(item.Key, item.Name))
	}
	for _, item := range changes.Items {
		item.Key = strings.Clone(item.Key)
		s.items.Set(itemKey(item.Key, item.Name), item)
	}
}

func (s *memoryStore) committed() memorySpaces {
	if spaces := s.spaces.Load(); spaces != nil {
		return *spaces
	}
	return nil
}

// changeSpaces is called with the store's turn.
func (s *memoryStore) changeSpaces(change func(memorySpaces)) {
	spaces := memorySpaces{}
	maps.Copy(spaces, s.committed())
	change(spaces)
	s.spaces.Store(&spaces)
}

func (s *memoryStore) Spaces(_ context.Context, topology string) (map[string][]byte, error) {
	descriptions := map[string][]byte{}
	for name, space := range s.committed() {
		if name.Topology == topology {
			descriptions[name.Name] = space.description
		}
	}
	return descriptions, nil
}

func (s *memoryStore) ReadKeys(_ context.Context, f func(KeyReader) error) error {
	return f(s.committed())
}

func (spaces memorySpaces) Rows(_ context.Context, space Space, keys []string) ([]KeyRow, error) {
	return spaces.get(space).rowsOf(keys), nil
}

func (spaces memorySpaces) Items(_ context.Context, space Space, keys []string) ([]ItemRow, error) {
	return spaces.get(space).itemsOf(keys), nil
}

func (s *memoryStore) Earliest(_ context.Context, space Space, hashes Hashes) (due, wake event.Time, _ error) {
	found := s.committed().get(space)
	first := func(order KeyOrder) event.Time {
		if rows := found.scan(KeyScan{Hashes: hashes, Order: order, Until: event.Never, Limit: 1}); len(rows) > 0 {
			return rows[0].In(order)
		}
		return event.Never
	}
	return first(ByDue), first(ByWake), nil
}

func (tx *memoryTx) space(space Space) *memorySpace {
	return cmp.Or(tx.changed[space], tx.store.committed().get(space))
}

func (tx *memoryTx) change(space Space) *memorySpace {
	if tx.changed[space] == nil {
		if found := tx.store.committed()[space]; found != nil {
			tx.changed[space] = found.copy()
		} else {
			tx.changed[space] = newMemorySpace()
		}
	}
	return tx.changed[space]
}

func (tx *memoryTx) Describe(_ context.Context, space Space, description []byte) error {
	tx.change(space).description = description
	return nil
}

func (tx *memoryTx) Rows(_ context.Context, space Space, keys []string) ([]KeyRow, error) {
	return tx.space(space).rowsOf(keys), nil
}

func (tx *memoryTx) Items(_ context.Context, space Space, keys []string) ([]ItemRow, error) {
	return tx.space(space).itemsOf(keys), nil
}

func (tx *memoryTx) Scan(_ context.Context, space Space, scan KeyScan) ([]KeyRow, error) {
	return tx.space(space).scan(scan), nil
}

func (tx *memoryTx) Write(_ context.Context, space Space, changes KeyChanges) error {
	if tx.space(space).description == nil {
		return fmt.Errorf("txn: the keys of %q are written before they are described", space.Name)
	}
	tx.change(space).write(changes)
	return nil
}
