package shard

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

const (
	pageBytes   = 2 << 10 // on average
	pagesAtOnce = 256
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

func (s *Shard) mayBeInRuns(key string) bool {
	if len(s.runs) == 0 {
		return false
	}
	place := placeOf(key)
	return slices.ContainsFunc(s.runs, func(r *run) bool { return r.filter.mayHave(place) })
}

// Lookup is a key to find, and then its record. That has no Value if there is none.
type Lookup struct {
	Record
	Hash  uint32
	InLog bool // and not in a run
	found bool // if only as deleted
}

// Find fills in the newest record of each key.
func (set *Set) Find(ctx context.Context, s *Shard, keys []Lookup) error {
	asked, err := set.find(ctx, s, keys, 0)
	set.Hits, set.Misses = set.Hits+int64(len(keys)-asked), set.Misses+int64(asked)
	return err
}

// sought is a key that is not in the log.
type sought struct {
	*Lookup
	place uint64
	asked bool
}

// find leaves out the runs up to an id. It returns the number of keys for which it asked the store.
func (set *Set) find(ctx context.Context, s *Shard, keys []Lookup, after int64) (asked int, err error) {
	if err := set.load(ctx, s); err != nil {
		return 0, err
	}
	var missing []sought
	var r Record
	for i := range keys {
		k := &keys[i]
		if _, size := s.find(k.Key, k.Hash, &r); size > 0 {
			k.Value, k.Due, k.Wake, k.InLog, k.found = r.Value, r.Due, r.Wake, true, true
		} else if k.Value, k.InLog, k.found = nil, false, false; len(s.runs) > 0 {
			missing = append(missing, sought{Lookup: k, place: placeOf(k.Key)})
		}
	}
	for i := len(s.runs) - 1; i >= 0 && s.runs[i].id > after && err == nil; i-- {
		err = set.findInRun(ctx, s, s.runs[i], missing)
	}
	for _, k := range missing {
		if k.asked {
			asked++
		}
	}
	return asked, err
}

func (set *Set) findInRun(ctx context.Context, s *Shard, in *run, keys []sought) error {
	var names []string
	var likely []*sought
	pages := map[int64][]byte{}
	for i := range keys {
		if k := &keys[i]; !k.found && in.filter.mayHave(k.place) {
			page := partOf(k.place, in.pages)
			if _, named := pages[page]; !named {
				names, pages[page] = append(names, s.pageKey(in, page)), nil
			}
			likely, k.asked = append(likely, k), true
		}
	}
	if len(names) == 0 {
		return nil
	}
	rows, err := set.from.Rows(ctx, set.space, names)
	if err != nil {
		return err
	}
	for _, row := range rows {
		pages[pageNumber(row.Key)] = row.Value
	}
	var r Record
	for _, k := range likely {
		for page := pages[partOf(k.place, in.pages)]; len(page) > 0 && !k.found; {
			size := r.read(page)
			if size == 0 {
				return ErrDamaged
			}
			if page = page[size:]; r.Key == k.Key {
				k.Value, k.Due, k.Wake, k.found = r.Value, r.Due, r.Wake, true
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
