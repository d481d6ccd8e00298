package job

import (
	"context"
	"errors"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/txn"
)

const (
	partInterval = 100 * time.Millisecond
	partTuples   = 8192
)

// Large values that cancel out within a batch would hide an overflow that a smaller batch meets.
var errHeavy = errors.New("the sums come near the limit of 64 bits")

// batchAggregate emits the groups of one batch.
type batchAggregate struct {
	plan     *tally.Plan
	table    *tally.Table
	lastSize *int // groups in the task's last batch
	singly   bool // each record goes on as a part of its own, so that a sink can refuse just that one
	slab     record.Slab
}

func (*batchAggregate) Contained() bool { return true }

func (a *batchAggregate) Execute(ctx context.Context, in record.Record, out *emitter) error {
	if a.table.Recount(in) {
		return nil
	}
	if err := a.plan.Check(in); err != nil {
		return reject(ctx, out, in, err)
	}
	if a.singly {
		out.Emit(a.table.Single(in, &a.slab))
		return nil
	}
	_, err := a.table.Add(in)
	if err == nil && a.table.Heavy() {
		err = errHeavy
	}
	return txn.Isolate(err)
}

func (a *batchAggregate) FinishBatch(_ context.Context, out *emitter) error {
	*a.lastSize = a.table.Len()
	for group := range a.table.Len() {
		r, err := a.table.Result(group, &a.slab)
		if err != nil {
			return txn.Isolate(err)
		}
		out.Emit(r)
	}
	return nil
}

func addChecked(plan *tally.Plan, table *tally.Table, r record.Record) (group int, err error) {
	if err = plan.Check(r); err == nil {
		group, err = table.Add(r)
	}
	return group, gale.Permanent(err)
}

// partAggregate holds tuples for a moment, and anchors each group to its own.
type partAggregate struct {
	plan    *tally.Plan
	table   *tally.Table
	anchors [][]gale.Anchor // by group
	held    int
	slab    record.Slab
}

func (a *partAggregate) Execute(ctx context.Context, in gale.Tuple[record.Record], out *gale.Output[record.Record]) error {
	group, err := addChecked(a.plan, a.table, in.Value)
	if err != nil {
		return err
	}
	if group == len(a.anchors) {
		a.anchors = append(a.anchors, nil)
	}
	a.anchors[group] = append(a.anchors[group], in.Anchor)
	if a.held++; a.held >= partTuples {
		return a.Tick(ctx, out)
	}
	return nil
}

func (a *partAggregate) Tick(_ context.Context, out *gale.Output[record.Record]) error {
	for group := range a.table.Len() {
		r, err := a.table.Result(group, &a.slab)
		if err == nil {
			_ = out.Emit(r, a.anchors[group]...) // the engine deals with its errors
		}
		for _, anchor := range a.anchors[group] {
			if err == nil {
				out.Ack(anchor)
			} else {
				out.Fail(anchor, gale.Permanent(err))
			}
		}
		a.anchors[group] = a.anchors[group][:0]
	}
	if a.held > 0 {
		a.table, a.held = tally.New(a.plan, a.table.Len()), 0
	}
	return nil
}

func (a *partAggregate) Drain(ctx context.Context, out *gale.Output[record.Record]) error {
	return a.Tick(ctx, out)
}

// totalAggregate emits totals when the input ends, and again those that a late retry has changed.
type totalAggregate struct {
	plan    *tally.Plan
	table   *tally.Table
	emitted []int64 // each group's count when it was last emitted
}

func (a *totalAggregate) Execute(_ context.Context, in record.Record, _ *emitter) error {
	if a.table.Recount(in) {
		return nil
	}
	_, err := addChecked(a.plan, a.table, in)
	return err
}

func (a *totalAggregate) Drain(_ context.Context, out *emitter) error {
	var slab record.Slab
	a.emitted = append(a.emitted, make([]int64, a.table.Len()-len(a.emitted))...)
	for _, group := range a.table.Sorted() {
		if a.emitted[group] == a.table.Count(group) {
			continue
		}
		r, err := a.table.Result(group, &slab)
		if err != nil {
			return err
		}
		out.Emit(r)
		a.emitted[group] = a.table.Count(group)
	}
	return nil
}
