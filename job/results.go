package job

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gale/gale"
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
	kept      []record.Record
	unmatched []record.Record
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
		b.unmatched = append(b.unmatched, in.Record)
	case keep.Number != 0:
		b.kept = append(b.kept, in.Record)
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

// compare goes by time first, which is the order across batches too.
func (b *results) compare(x, y record.Record) int {
	if s, t := &x.Origin.Stamp, &y.Origin.Stamp; s.Time != t.Time || len(b.within)+len(b.keys) == 0 {
		return s.Compare(*t)
	}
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

func (b *results) FinishBatch(_ context.Context, out *emitter) error {
	slices.SortFunc(b.kept, b.compare)
	slices.SortFunc(b.unmatched, b.compare)
	var emitted, place int64
	for i, r := range b.kept {
		if b.n > 0 {
			if place++; i > 0 && compareBy(b.within, b.kept[i-1], r) != 0 {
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
	for _, r := range b.unmatched {
		emitted++
		r.Origin.Order = emitted
		unmatched.Emitter(out).Emit(r)
	}
	if b.count != nil {
		b.count.Store(emitted)
	}
	return nil
}
