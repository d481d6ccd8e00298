package shard

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

const (
	pageBytes   = 2 << 10 // on average
	pagesAtOnce = 128
	pageKeySize = 2 + 8 + 4
)

// run is records that have left memory. Each page has an equal range of the places, and
// its records in their order. A page with none has no row. Records leave a run when they are due.
type run struct {
	id, pages, records, bytes int64
	filter                    filter
}

func (r *run) numbers() []*int64 { return []*int64{&r.id, &r.pages, &r.records, &r.bytes} }

func (s *Shard) filterKey(r *run) string {
	return string(binary.BigEndian.AppendUint64([]byte{filterRow, byte(s.index)}, uint64(r.id)))
}

func (s *Shard) pageKey(r *run, page int64) string {
	key := [pageKeySize]byte{pageRow, byte(s.index)}
	binary.BigEndian.PutUint64(key[2:], uint64(r.id))
	binary.BigEndian.PutUint32(key[10:], uint32(page))
	return string(key[:])
}

func pageNumber(key string) int64 { return int64(binary.BigEndian.Uint32([]byte(key[10:]))) }

func (s *Shard) loadFilters(ctx context.Context, from txn.KeyReader, space txn.Space) error {
	if len(s.runs) == 0 {
		return nil
	}
	keys := make([]string, len(s.runs))
	for i, r := range s.runs {
		keys[i] = s.filterKey(r)
	}
	rows, err := from.Rows(ctx, space, keys)
	for _, row := range rows {
		s.runs[slices.Index(keys, row.Key)].filter = decodeFilter(row.Value)
	}
	if err == nil && slices.ContainsFunc(s.runs, func(r *run) bool { return len(r.filter) == 0 }) {
		return ErrDamaged
	}
	return err
}

func mayHave(runs []*run, key string) bool {
	if len(runs) == 0 {
		return false
	}
	place := placeOf(key)
	return slices.ContainsFunc(runs, func(r *run) bool { return r.filter.mayHave(place) })
}

// Lookup is a key to find, and then its record. That has no Value if there is none.
type Lookup struct {
	Record
	Shard *Shard
	Hash  uint32
	InLog bool // and not in a run
	found bool // if only as deleted
}

// Find fills in the newest record of each key.
func (set *Set) Find(ctx context.Context, keys []Lookup) error {
	asked, err := set.find(ctx, keys, 0)
	set.Hits, set.Misses = set.Hits+int64(len(keys)-asked), set.Misses+int64(asked)
	return err
}

// sought is a key that is not in the log.
type sought struct {
	*Lookup
	place uint64
	runs  int    // that are still to search
	page  string // of the run after those, which may have the key
}

// advance goes to the newest run left that has an id above after, and may have the key.
func (k *sought) advance(after int64) bool {
	for !k.found && k.runs > 0 {
		k.runs--
		if in := k.Shard.runs[k.runs]; in.id > after && in.filter.mayHave(k.place) {
			k.page = k.Shard.pageKey(in, partOf(k.place, in.pages))
			return true
		}
	}
	return false
}

// find leaves out the runs up to an id. It returns the number of keys for which it asked the store.
func (set *Set) find(ctx context.Context, keys []Lookup, after int64) (asked int, err error) {
	var touched uint32
	for i := range keys {
		if s := keys[i].Shard; s.loaded {
			touched += s.home(keys[i].Hash).at
		} else if err := set.load(ctx, s); err != nil {
			return 0, err
		}
	}
	for i := range keys {
		if s, hash := keys[i].Shard, keys[i].Hash; s.home(hash).hash() == hash {
			touched += s.touchRecord(s.home(hash))
		} else if s.home(hash+1).hash() == hash {
			touched += s.touchRecord(s.home(hash + 1))
		}
	}
	set.touched = touched
	var missing []sought
	var r Record
	for i := range keys {
		k := &keys[i]
		if _, size := k.Shard.find(k.Key, k.Hash, &r); size > 0 {
			k.Value, k.Due, k.Wake, k.alone, k.InLog, k.found = r.Value, r.Due, r.Wake, r.alone, true, true
		} else if k.Value, k.alone, k.InLog, k.found = nil, true, false, false; len(k.Shard.runs) > 0 {
			if s := (sought{Lookup: k, place: placeOf(k.Key), runs: len(k.Shard.runs)}); s.advance(after) {
				missing = append(missing, s)
			}
		}
	}
	for asked = len(missing); len(missing) > 0 && err == nil; {
		err = set.findInPages(ctx, missing)
		left := missing[:0]
		for _, k := range missing {
			if k.advance(after) {
				left = append(left, k)
			}
		}
		missing = left
	}
	return asked, err
}

func (set *Set) findInPages(ctx context.Context, keys []sought) error {
	pages := make(map[string][]byte, len(keys))
	for _, k := range keys {
		pages[k.page] = nil
	}
	rows, err := set.from.Rows(ctx, set.space, slices.Collect(maps.Keys(pages)))
	if err != nil {
		return err
	}
	for _, row := range rows {
		pages[row.Key] = row.Value
	}
	var r Record
	for _, k := range keys {
		for page := pages[k.page]; len(page) > 0 && !k.found; {
			size := r.read(page)
			if size == 0 {
				return ErrDamaged
			}
			if page = page[size:]; r.Key == k.Key {
				k.Value, k.Due, k.Wake, k.alone, k.found = r.Value, r.Due, r.Wake, false, true
			}
		}
	}
	return nil
}

// readPages returns those of some pages that have a row, in order.
func (set *Set) readPages(ctx context.Context, s *Shard, r *run, first int64) ([]txn.KeyRow, error) {
	var names []string
	for page := first; page < min(first+pagesAtOnce, r.pages); page++ {
		names = append(names, s.pageKey(r, page))
	}
	rows, err := set.from.Rows(ctx, set.space, names)
	slices.SortFunc(rows, func(a, b txn.KeyRow) int { return int(pageNumber(a.Key) - pageNumber(b.Key)) })
	return rows, err
}

func (s *Shard) emptyPage(key string) txn.KeyRow {
	return txn.KeyRow{Key: key, Hash: s.Hash(), Due: event.Never, Wake: event.Never}
}

func addToPage(page *txn.KeyRow, r *Record) {
	page.Value, page.Due, page.Wake = r.appendTo(page.Value), min(page.Due, r.Due), min(page.Wake, r.Wake)
}
