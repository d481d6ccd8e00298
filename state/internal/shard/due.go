package shard

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// Pass goes over the keys that have work to do and no event.
type Pass struct {
	Watermark, Clock event.Time
	// Visit must leave no key due, unless ReadOnly is set: then nothing at all changes.
	Visit    Visit
	ReadOnly bool
	Limit    int // for Trim
}

func (p *Pass) now() moment { return moment{p.Watermark, p.Clock} }

// DueInLog visits the keys in a shard's log that are due.
func (set *Set) DueInLog(ctx context.Context, s *Shard, p *Pass) error {
	if s.due > p.Watermark && s.wake > p.Clock {
		return nil
	}
	if err := set.load(ctx, s); err != nil {
		return err
	}
	set.slots = s.appendDue(set.slots[:0], p.Watermark, p.Clock)
	if err := set.visitLog(s, set.slots, p.Visit); err != nil || p.ReadOnly {
		return err
	}
	s.tighten()
	return set.Trim(ctx, p.Limit)
}

// DueInRuns visits the other keys that are due. It comes after all else, which may move such keys into runs.
func (set *Set) DueInRuns(ctx context.Context, p *Pass) error {
	if set.look(p.now(), p.Limit); !set.Spilled() {
		return nil
	}
	for _, scan := range []txn.KeyScan{{Order: txn.ByDue, Until: p.Watermark}, {Order: txn.ByWake, Until: p.Clock}} {
		scan.Hashes, scan.Limit = set.hashes, Count+pagesAtOnce // the heads may be among them
		for more := true; more; {
			rows, err := set.from.(Store).Scan(ctx, set.space, scan)
			if err != nil {
				return err
			}
			// A page that is written leaves the scan, and a merge may bring others into it, so then it starts again.
			if more = len(rows) == scan.Limit; more && p.ReadOnly {
				scan.After = new(rows[len(rows)-1])
			}
			rows = slices.DeleteFunc(rows, func(row txn.KeyRow) bool {
				return row.Key == "" || row.Key[0] != pageRow || p.ReadOnly && scan.Order == txn.ByWake && row.Due <= p.Watermark
			})
			if err := set.dueInPages(ctx, rows, p); err != nil {
				return err
			}
			more = more && (p.ReadOnly || len(rows) > 0)
		}
	}
	return nil
}

// dueInPages moves the records that are due, or soon will be, out of some pages.
func (set *Set) dueInPages(ctx context.Context, pages []txn.KeyRow, p *Pass) error {
	var changes txn.KeyChanges
	var visited []*Shard
	until := set.soon
	if p.ReadOnly {
		until = p.now()
	}
	// Pages are written at the end, so until then a record that is leaving still hides older ones.
	slices.SortFunc(pages, func(a, b txn.KeyRow) int { return strings.Compare(a.Key, b.Key) })
	for len(pages) > 0 {
		s, from := set.runOf(pages[0].Key)
		if from == nil {
			return ErrDamaged
		}
		if err := set.load(ctx, s); err != nil {
			return err
		}
		var due []Lookup
		older := s.runs[:slices.Index(s.runs, from)]
		for ofRun := pages[0].Key[:10]; len(pages) > 0 && len(pages[0].Key) == pageKeySize && pages[0].Key[:10] == ofRun; pages = pages[1:] {
			page, before := s.emptyPage(pages[0].Key), len(due)
			err := eachRecord(pages[0].Value, func(r *Record) {
				if r.isDue(until) {
					r.alone = !mayHave(older, r.Key)
					due = append(due, Lookup{Record: *r, Shard: s, Hash: Hash(r.Key)})
				} else if !p.ReadOnly {
					addToPage(&page, r)
				}
			})
			if err != nil {
				return err
			}
			if !p.ReadOnly {
				from.records, from.bytes = from.records-int64(len(due)-before), from.bytes-int64(len(pages[0].Value)-len(page.Value))
				changes.Rows, s.changed = append(changes.Rows, page), true
			}
		}
		if err := set.visitNewest(ctx, from, due, set.takingOut(p)); err != nil {
			return err
		}
		if visited = append(visited, s); from.records == 0 {
			changes.Rows = append(changes.Rows, txn.KeyRow{Key: s.filterKey(from)})
		}
	}
	if p.ReadOnly {
		return nil
	}
	for _, s := range visited {
		s.runs = slices.DeleteFunc(s.runs, func(r *run) bool { return r.records == 0 })
	}
	if err := set.write(ctx, changes); err != nil {
		return err
	}
	return set.Trim(ctx, p.Limit)
}

// takingOut returns what visits the records that have left their run, and puts in the log those that are not yet due.
func (set *Set) takingOut(p *Pass) Visit {
	return func(keys []Lookup) error {
		due := keys[:0]
		for _, k := range keys {
			if k.isDue(p.now()) {
				due, set.dueBytes = append(due, k), set.dueBytes+k.size()
			} else {
				k.Replace(k.Value, k.Due, k.Wake)
			}
		}
		return p.Visit(due)
	}
}

func (set *Set) runOf(pageKey string) (*Shard, *run) {
	if len(pageKey) != pageKeySize || pageKey[1] >= Count || set.Shards[pageKey[1]] == nil {
		return nil, nil
	}
	s, id := set.Shards[pageKey[1]], int64(binary.BigEndian.Uint64([]byte(pageKey[2:])))
	if i := slices.IndexFunc(s.runs, func(r *run) bool { return r.id == id }); i >= 0 {
		return s, s.runs[i]
	}
	return s, nil
}

func eachRecord(page []byte, f func(*Record)) error {
	var r Record
	for len(page) > 0 {
		size := r.read(page)
		if size == 0 {
			return ErrDamaged
		}
		f(&r)
		page = page[size:]
	}
	return nil
}

// visitNewest visits those of a run's records that no newer one hides.
func (set *Set) visitNewest(ctx context.Context, from *run, records []Lookup, visit Visit) error {
	newer := slices.Clone(records)
	if _, err := set.find(ctx, newer, from.id); err != nil {
		return err
	}
	newest := records[:0]
	for i := range newer {
		if !newer[i].found {
			newest = append(newest, records[i])
		}
	}
	return visit(newest)
}

// Revise visits all of a shard's keys, some maybe twice, unless they were last written for this revision.
func (set *Set) Revise(ctx context.Context, s *Shard, revision Revision, p *Pass) error {
	if s.revision == revision || s.Totals.Keys == 0 {
		s.revision = revision
		return nil
	}
	if err := set.load(ctx, s); err != nil {
		return err
	}
	s.revision, s.changed, set.revising = revision, true, s
	defer func() { set.revising = nil }()
	visit := func(keys []Lookup) error {
		return p.Visit(slices.DeleteFunc(keys, func(k Lookup) bool { return len(k.Value) == 0 }))
	}
	if err := set.visitLog(s, s.appendDue(nil, event.Never, event.Never), visit); err != nil {
		return err
	}
	for _, from := range slices.Clone(s.runs) {
		for first := int64(0); first < from.pages; first += pagesAtOnce {
			pages, err := set.readPages(ctx, s, from, first)
			var records []Lookup
			for i := 0; i < len(pages) && err == nil; i++ {
				err = eachRecord(pages[i].Value, func(r *Record) { records = append(records, Lookup{Record: *r, Shard: s, Hash: Hash(r.Key)}) })
			}
			if err == nil {
				err = set.visitNewest(ctx, from, records, visit)
			}
			if err == nil {
				err = set.Trim(ctx, p.Limit)
			}
			if err != nil {
				return err
			}
		}
	}
	return set.Trim(ctx, p.Limit)
}
