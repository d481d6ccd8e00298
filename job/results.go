package job

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/stamps"
	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

const unmatched gale.Side[record.Record] = "unmatched"

// ranking says which of a stateful bolt's results go on, and in which order.
type ranking struct {
	within []record.Field // what the results of one ranking share
	keys   []record.Field
	having *formula.Formula
	n      int // 0 keeps all
	by     record.Field
	lowest bool
}

// results sorts what a stateful bolt emits in one batch. A window closes for all
// its keys in the same batch, so ranking them needs no state.
type results struct {
	ranking
	schema    record.Schema
	count     *atomic.Int64 // or nil
	kept      *stamped
	unmatched *stamped
}

// stamped has records, and their stamps side by side for sorting.
type stamped struct {
	records []record.Record
	stamps  []event.Stamp
	sorter  stamps.Sorter
}

var spareStamped = sync.Pool{New: func() any { return new(stamped) }}

// with adds a record. s may be nil.
func (s *stamped) with(r record.Record) *stamped {
	if s == nil {
		s = spareStamped.Get().(*stamped)
	}
	s.records, s.stamps = append(s.records, r), append(s.stamps, r.Origin.Stamp)
	return s
}

func (*results) Contained() bool { return true }

func (b *results) Execute(ctx context.Context, in keyed.Outcome, out *emitter) error {
	keep := record.OfBool(true)
	if b.n > 0 {
		in.Values = append(in.Values, record.Value{})
	}
	if in.Err == nil && b.having != nil {
		if keep, in.Err = b.having.Eval(in.Record); in.Err != nil {
			in.Err = fmt.Errorf("having: %w", in.Err)
		}
	}
	switch {
	case in.Err != nil:
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: gale.DefaultStream, Value: shownOnly{b.schema.Fields, in.Record}, Cause: in.Err})
	case in.Unmatched:
		b.unmatched = b.unmatched.with(in.Record)
	case keep.Number != 0:
		b.kept = b.kept.with(in.Record)
	}
	return nil
}

func compareBy(fields []record.Field, x, y record.Record) int {
	for i := range fields {
		if order := record.Compare(x.Get(fields[i].Slot), y.Get(fields[i].Slot)); order != 0 {
			return order
		}
	}
	return 0
}

// compare orders results of one time.
func (b *results) compare(x, y record.Record) int {
	order := compareBy(b.within, x, y)
	if order == 0 && b.n > 0 {
		switch v, w := x.Get(b.by.Slot), y.Get(b.by.Slot); {
		case v.IsNull() || w.IsNull():
			order = int(w.Type) - int(v.Type) // null is last
		case b.lowest:
			order = record.Compare(v, w)
		default:
			order = record.Compare(w, v)
		}
	}
	if order == 0 {
		order = compareBy(b.keys, x, y)
	}
	if order == 0 {
		order = x.Origin.Stamp.Compare(y.Origin.Stamp)
	}
	return order
}

// sorted goes by time first, which is the order across batches too. It uses s up, and may leave out results that are not in the top.
func (b *results) sorted(s *stamped) []record.Record {
	if s == nil {
		return nil
	}
	all := make([]record.Record, 0, len(s.records))
	order, start := s.sorter.Sort(s.stamps), 0
	for i, at := range order {
		all = append(all, s.records[at])
		if len(b.within)+len(b.keys) > 0 && (i+1 == len(order) || s.stamps[order[i+1]].Time != s.stamps[at].Time) {
			all = all[:start+len(b.contenders(all[start:]))]
			slices.SortFunc(all[start:], b.compare)
			start = len(all)
		}
	}
	clear(s.records)
	s.records, s.stamps = s.records[:0], s.stamps[:0]
	spareStamped.Put(s)
	return all
}

// contenders moves to the front, and returns, results of one time that include all those of the top.
func (b *results) contenders(all []record.Record) []record.Record {
	if b.n == 0 || slices.ContainsFunc(all, func(r record.Record) bool { return compareBy(b.within, all[0], r) != 0 }) {
		return all
	}
	kept, ranked := all[:0], false
	for _, r := range all {
		if ranked && b.compare(r, kept[b.n-1]) >= 0 {
			continue
		}
		if kept = append(kept, r); len(kept) == 2*b.n {
			slices.SortFunc(kept, b.compare)
			kept, ranked = kept[:b.n], true
		}
	}
	return kept
}

func (b *results) FinishBatch(_ context.Context, out *emitter) error {
	kept := b.sorted(b.kept)
	var emitted, place int64
	for i, r := range kept {
		if b.n > 0 {
			if place++; i > 0 && compareBy(b.within, kept[i-1], r) != 0 {
				place = 1
			}
			if place > int64(b.n) {
				continue
			}
			r.Values[len(r.Values)-1] = record.OfInt(place)
		}
		emitted++
		r.Origin.Order = emitted
		out.Emit(r)
	}
	for _, r := range b.sorted(b.unmatched) {
		emitted++
		r.Origin.Order = emitted
		unmatched.Emitter(out).Emit(r)
	}
	if b.count != nil {
		b.count.Store(emitted)
	}
	return nil
}
