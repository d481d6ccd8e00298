package shard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

const (
	// A run is merged with all the newer ones once they have this many times its bytes. Writing
	// a record again costs far more than trying a filter, so that is seldom.
	mergeRatio = 23
	// All runs are merged once they have this many times the bytes that are in use.
	maxWaste = 3
	// Beside its key and value, a record takes about this much.
	recordOverhead = 20
)

// spill makes one run of a shard's log and, if that is due and allowed, its newest runs.
// Records that will soon be due stay in the log, unless they are most of it.
func (set *Set) spill(ctx context.Context, s *Shard) error {
	log, rest := s.logSource(set.soon), newTable(0, 0)
	if log.soon > 0 && 2*log.soon <= s.live {
		rest = s.compacted(log.soon, s.used-len(log.places), func(r *Record) bool { return r.isDue(set.soon) })
	} else if log.soon > 0 {
		log = s.logSource(beginning)
	}
	made := &run{id: s.lastRun + 1, records: int64(len(log.places)), bytes: int64(log.bytes)}
	stay := len(s.runs)
	if s != set.revising {
		stay = s.runsToKeep(made.bytes)
	}
	sources := []*source{log}
	for _, r := range slices.Backward(s.runs[stay:]) {
		sources, made.records, made.bytes = append(sources, &source{run: r}), made.records+r.records, made.bytes+r.bytes
	}
	made.pages, made.filter = made.bytes/pageBytes+1, newFilter(made.records)
	made.records, made.bytes = 0, 0
	m := merge{set: set, ctx: ctx, shard: s, made: made, number: -1}
	s.runs, s.lastRun = slices.Clip(s.runs[:stay]), made.id
	if err := m.merge(sources); err != nil {
		return err
	}
	if made.records > 0 {
		s.runs = append(s.runs, made)
	}
	s.table, s.afresh, s.changed = rest, true, true
	return nil
}

// runsToKeep returns how many of the oldest runs take no part in the merge with a log of some bytes.
func (s *Shard) runsToKeep(bytes int64) int {
	keep := len(s.runs)
	for i, r := range slices.Backward(s.runs) {
		if bytes >= mergeRatio*r.bytes {
			keep = i
		}
		bytes += r.bytes
	}
	if bytes > maxWaste*(s.Totals.Bytes+recordOverhead*s.Totals.Keys) {
		return 0
	}
	return keep
}

// source yields the records of a log or a run, in the order of their places.
type source struct {
	Record
	place uint64
	ended bool

	log    []byte
	places []placed
	// The bytes of those records, and of the log's others that will soon be due.
	bytes, soon int

	run   *run
	next  int64 // the first page that has not been read
	pages []txn.KeyRow
}

type placed struct {
	place uint64
	at    uint32
}

func (s *Shard) logSource(soon moment) *source {
	from := &source{log: s.log, places: make([]placed, 0, s.used)}
	var r, other Record
	for _, slot := range s.slots {
		if slot.at == 0 {
			continue
		}
		if size := slot.read(s.log, &r); r.isDue(soon) {
			from.soon += size
		} else if s.needs(&r) {
			from.places, from.bytes = append(from.places, placed{placeOf(r.Key), slot.at - 1}), from.bytes+size
		}
	}
	slices.SortFunc(from.places, func(a, b placed) int {
		if a.place != b.place {
			return cmp.Compare(a.place, b.place)
		}
		r.read(s.log[a.at:])
		other.read(s.log[b.at:])
		return strings.Compare(r.Key, other.Key)
	})
	return from
}

// merge writes one run, and deletes those that it is made from.
type merge struct {
	set   *Set
	ctx   context.Context
	shard *Shard
	made  *run

	page   txn.KeyRow // the one being filled
	number int64
	rows   []txn.KeyRow // to write
}

// merge takes the sources from the newest to the oldest.
func (m *merge) merge(sources []*source) error {
	for _, from := range sources {
		if err := m.advance(from); err != nil {
			return err
		}
	}
	for {
		var first *source
		for _, from := range sources {
			if !from.ended && (first == nil || from.place < first.place || from.place == first.place && from.Key < first.Key) {
				first = from
			}
		}
		if first == nil {
			break
		}
		key, place := first.Key, first.place
		if m.shard.needs(&first.Record) {
			m.add(&first.Record, place)
		}
		for _, from := range sources {
			if !from.ended && from.place == place && from.Key == key {
				if err := m.advance(from); err != nil {
					return err
				}
			}
		}
		if len(m.rows) >= 4*pagesAtOnce {
			if err := m.write(); err != nil {
				return err
			}
		}
	}
	if m.endPage(); m.made.records > 0 {
		m.rows = append(m.rows, txn.KeyRow{Key: m.shard.filterKey(m.made), Hash: m.shard.Hash(), Value: m.made.filter.encode(), Due: event.Never, Wake: event.Never})
	}
	return m.write()
}

func (m *merge) advance(from *source) (err error) {
	if from.run == nil {
		if from.ended = len(from.places) == 0; !from.ended {
			from.read(from.log[from.places[0].at:])
			from.place, from.places = from.places[0].place, from.places[1:]
		}
		return nil
	}
	for ; len(from.pages) == 0; from.next += pagesAtOnce {
		if from.ended = from.next >= from.run.pages; from.ended {
			m.rows = append(m.rows, txn.KeyRow{Key: m.shard.filterKey(from.run)})
			return nil
		}
		if from.pages, err = m.set.readPages(m.ctx, m.shard, from.run, from.next); err != nil {
			return err
		}
		for _, page := range from.pages {
			m.rows = append(m.rows, txn.KeyRow{Key: page.Key})
		}
	}
	page := &from.pages[0]
	size := from.read(page.Value)
	if size == 0 {
		return ErrDamaged
	}
	if from.place, page.Value = placeOf(from.Key), page.Value[size:]; len(page.Value) == 0 {
		from.pages = from.pages[1:]
	}
	return nil
}

func (m *merge) add(r *Record, place uint64) {
	if number := partOf(place, m.made.pages); number != m.number {
		m.endPage()
		room := m.page.Value[:0]
		m.number, m.page = number, m.shard.emptyPage(m.shard.pageKey(m.made, number))
		m.page.Value = room
	}
	addToPage(&m.page, r)
	m.made.filter.add(place)
	m.made.records++
}

func (m *merge) endPage() {
	if page := m.page; len(page.Value) > 0 {
		page.Value = slices.Clone(page.Value)
		m.rows, m.made.bytes = append(m.rows, page), m.made.bytes+int64(len(page.Value))
	}
}

func (m *merge) write() error {
	rows := m.rows
	m.rows = nil
	return m.set.write(m.ctx, txn.KeyChanges{Rows: rows})
}
