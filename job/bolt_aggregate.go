package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/txn"
)

type aggregateSettings struct {
	By      []string        `job:"by" doc:"The fields whose values make a group."`
	Bucket  *bucketSettings `job:"bucket" doc:"Also groups by the record's own time."`
	Count   string          `job:"count" doc:"The field that takes the number of records."`
	Sum     fieldList       `job:"sum,names" doc:"Fields to sum, as RESULT: FIELD, or a list of those that keep their names."`
	Min     fieldList       `job:"min,names" doc:"Fields to take the least of, written as for sum."`
	Max     fieldList       `job:"max,names" doc:"Fields to take the greatest of, written as for sum."`
	Partial bool            `job:"partial" doc:"Lets any bolt take the results of each batch, or of each tenth of a second, which are parts of the totals."`
}

type bucketSettings struct {
	Field string        `job:"field,required" doc:"A field of type time."`
	Every time.Duration `job:"every,required" doc:"The length of a bucket, such as 1m, 1h or 1d."`
	Into  string        `job:"into" doc:"The field that takes the bucket's start, as text in UTC. The default is the name of the time field."`
}

const (
	partInterval = 100 * time.Millisecond
	partTuples   = 8192
)

func addAggregate(c *component, s *aggregateSettings) {
	c.refusePartial()
	before := len(c.Mistakes)
	plan, out := c.aggregatePlan(s)
	sound := len(c.Mistakes) == before && !c.blind

	var stream gale.Stream[record.Record]
	switch {
	case c.exact:
		stream = txn.AddBatchBolt(c.t, c.name, c.input(nil), func(gale.Task) (func(txn.Attempt) *batchAggregate, error) {
			lastSize := new(int)
			return func(txn.Attempt) *batchAggregate {
				return &batchAggregate{c.in, plan, tally.New(plan, *lastSize), lastSize}
			}, nil
		}, c.parallelism())
		c.collectRejects(stream, c.in)
	case c.wantsTotals(s):
		c.needOneOwner(plan.Keys)
		c.totals = true
		for i, f := range out.Fields {
			if f.Role != record.Key {
				out.Fields[i].Role = record.Replace
			}
		}
		stream = gale.AddBasicBolt(c.t, c.name, c.input(plan.Key), func(gale.Task) (*totalAggregate, error) {
			return &totalAggregate{plan: plan, table: tally.New(plan, 0)}, nil
		}, c.parallelism())
	default:
		stream = gale.AddBolt(c.t, c.name, c.input(nil), func(gale.Task) (*partAggregate, error) {
			return &partAggregate{plan: plan, table: tally.New(plan, 0)}, nil
		}, c.parallelism(), gale.TickEvery(partInterval))
	}
	if sound {
		c.outlets[gale.DefaultStream] = recordOutlet(stream, out)
	}
}

// wantsTotals reports whether a subscriber cannot add up parts, and totals in
// memory are safe: they are when a run that dies is followed by one that reads everything again.
func (c *component) wantsTotals(s *aggregateSettings) bool {
	return !s.Partial && c.incremental == "" && c.settings.Cluster == nil &&
		slices.ContainsFunc(c.subscribers(c), func(bolt *component) bool {
			return bolt.kind != nil && bolt.kind.name != "sql" && bolt.kind.name != "redis"
		})
}

func (c *component) aggregatePlan(s *aggregateSettings) (*tally.Plan, record.Schema) {
	plan := &tally.Plan{Count: s.Count != ""}
	var out record.Schema
	result := func(at any, f record.Field) {
		if _, twice := out.Find(f.Name); twice {
			c.complain(at, "two results are named %q; name each, as in max: {highest: %s}", f.Name, f.Name)
		}
		out = out.With(f)
	}
	if b := s.Bucket; b != nil {
		var ok bool
		if plan.Time, ok = c.field(&b.Field); ok && plan.Time.Type != record.Time {
			c.complain(&b.Field, "the field %q is %v; give it the type time where it is read", b.Field, plan.Time.Type)
		}
		if plan.Every = b.Every; b.Every < time.Second || b.Every%time.Second != 0 {
			c.complain(&b.Every, "every is %v, want whole seconds, 1s or more", b.Every)
		}
		result(&b.Into, record.Field{Name: cmp.Or(b.Into, b.Field), Type: record.Text, Role: record.Key})
	}
	for i := range s.By {
		f, _ := c.field(&s.By[i])
		plan.Keys = append(plan.Keys, f)
		result(&s.By[i], record.Field{Name: s.By[i], Type: f.Type, Role: record.Key})
	}
	if plan.Count {
		result(&s.Count, record.Field{Name: s.Count, Type: record.Int, Role: record.Sum})
	}
	for i, list := range []fieldList{s.Sum, s.Min, s.Max} {
		role := []record.Role{record.Sum, record.Min, record.Max}[i]
		for j := range list {
			source := &list[j].Value
			if *source == "" {
				source = &list[j].Name
			}
			f, ok := c.field(source)
			if ok && (role == record.Sum && !f.Type.Numeric() || f.Type == record.Any) {
				c.complain(source, "the field %q is %v; give it the type int or decimal where it is read, or convert it in a map", f.Name, f.Type)
			}
			f.Role = role
			plan.Measures = append(plan.Measures, f)
			f.Name = list[j].Name
			result(&list[j].Name, f)
		}
	}
	if !plan.Count && len(plan.Measures) == 0 {
		c.complain(nil, "it computes nothing; give it count, sum, min or max")
	}
	return plan, out
}

// batchAggregate emits the groups of one batch.
type batchAggregate struct {
	in       record.Schema
	plan     *tally.Plan
	table    *tally.Table
	lastSize *int // groups in the task's last batch
}

func (a *batchAggregate) Execute(ctx context.Context, in record.Record, out *emitter) error {
	if a.table.Recount(in) {
		return nil
	}
	if err := a.plan.Check(in); err != nil {
		return reject(ctx, out, a.in, in, err)
	}
	// An overflow is no one record's fault, so it ends the run.
	_, err := a.table.Add(in)
	return gale.Permanent(err)
}

func (a *batchAggregate) FinishBatch(_ context.Context, out *emitter) error {
	var slab record.Slab
	*a.lastSize = a.table.Len()
	for group := range a.table.Len() {
		r, err := a.table.Result(group, &slab)
		if err != nil {
			return gale.Permanent(err)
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
