package tally

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/job/internal/record"
)

// Table holds the groups of one task. A group's row has the bucket, the keys, the count and the measures.
type Table struct {
	plan    *Plan
	groups  *aggregate.Table
	keys    []record.Field // the time first, if there are buckets
	textKey bool           // the key is one text, which needs no encoding
	last    span
	weight  float64 // of the integers summed, all taken as positive
	key     []byte
	row     []aggregate.Value
}

var operations = [...]aggregate.Op{record.Sum: aggregate.Sum, record.Min: aggregate.Min, record.Max: aggregate.Max}

func kindOf(t record.Type) aggregate.Kind {
	switch t {
	case record.Decimal:
		return aggregate.Decimal
	case record.Text, record.Any:
		return aggregate.Text
	}
	return aggregate.Int
}

// New returns an empty table with room for size groups.
func New(plan *Plan, size int) *Table {
	t := &Table{plan: plan, keys: plan.Keys}
	if plan.Every > 0 {
		t.keys = slices.Concat([]record.Field{plan.Time}, plan.Keys)
	}
	t.textKey = len(t.keys) == 1 && t.keys[0].Type == record.Text && !t.keys[0].Optional
	var columns []aggregate.Column
	for range t.keys {
		columns = append(columns, aggregate.Column{Clone: true})
	}
	columns = append(columns, aggregate.Column{Op: aggregate.Count})
	for _, f := range plan.Measures {
		columns = append(columns, aggregate.Column{Name: f.Name, Kind: kindOf(f.Type), Op: operations[f.Role], Clone: true})
	}
	t.groups = aggregate.NewTable(aggregate.NewPlan(columns...), size)
	return t
}

// Len is the number of groups.
func (t *Table) Len() int { return t.groups.Len() }

// Recount counts a record whose group is known, if that is all there is to do.
func (t *Table) Recount(r record.Record) bool {
	return t.textKey && len(t.plan.Measures) == 0 && t.groups.Recount(r.Text(t.keys[0].Slot))
}

// Add puts a record that has passed [Plan.Check] in its group. On error it changes nothing.
func (t *Table) Add(r record.Record) (group int, err error) {
	t.key, t.row = t.key[:0], t.row[:0]
	for i := range t.keys {
		v := r.Get(t.keys[i].Slot)
		if i == 0 && t.plan.Every > 0 {
			v = t.plan.bucket(v, &t.last)
		}
		switch kind := kindOf(v.Type); {
		case t.textKey:
			t.key = append(t.key, v.Text...)
		case kind == aggregate.Int:
			t.key = kind.AppendKey(t.key, &aggregate.Value{Number: v.Number})
		default:
			t.key = aggregate.Text.AppendKey(t.key, &aggregate.Value{Text: v.Canonical()})
			v.Number = int64(v.Type) // a field of type any has values of two types
		}
		t.row = append(t.row, aggregate.Value{Number: v.Number, Text: v.Text})
	}
	t.row = append(t.row, aggregate.Value{Number: 1})
	for i := range t.plan.Measures {
		v := r.Get(t.plan.Measures[i].Slot)
		cell := aggregate.Value{Number: v.Number, Text: v.Text, Null: v.IsNull()}
		if v.Type == record.Decimal {
			cell = aggregate.Value{Decimal: v.Decimal()}
		} else if t.plan.Measures[i].Role == record.Sum {
			t.weight += math.Abs(float64(v.Number))
		}
		t.row = append(t.row, cell)
	}
	group, err = t.groups.Add(unsafe.String(unsafe.SliceData(t.key), len(t.key)), aggregate.Row{Values: t.row}) // Add keeps no key's bytes
	if errors.Is(err, aggregate.ErrOverflow) {
		err = fmt.Errorf("%w; use the type decimal", err)
	}
	return group, err
}

// Heavy reports whether some order of the records could bring a sum near the limit of an int.
func (t *Table) Heavy() bool { return t.weight > 1<<61 }

func (t *Table) appendKeys(values []record.Value, row []aggregate.Value) []record.Value {
	for i, f := range t.keys {
		v := record.Value{Type: f.Type, Number: row[i].Number}
		if kindOf(f.Type) != aggregate.Int && !t.textKey {
			v = record.Value{Type: record.Type(row[i].Number)}
		}
		v.Text = row[i].Text
		values = append(values, v)
	}
	return values
}

// Sorted lists the groups in the order of their keys.
func (t *Table) Sorted() []int {
	groups, keys := make([]int, t.Len()), make([][]record.Value, t.Len())
	for i := range groups {
		groups[i], keys[i] = i, t.appendKeys(nil, t.groups.Row(i).Values)
	}
	slices.SortFunc(groups, func(a, b int) int { return slices.CompareFunc(keys[a], keys[b], record.Compare) })
	return groups
}

// Count is the number of records in a group.
func (t *Table) Count(group int) int64 { return t.groups.Row(group).Values[len(t.keys)].Number }

// Result returns a group as a record.
func (t *Table) Result(group int, slab *record.Slab) (r record.Record, err error) {
	p, row := t.plan, t.groups.Row(group).Values
	r = slab.New(len(row), record.Origin{})
	values := t.appendKeys(r.Values[:0], row)
	if p.Every > 0 {
		values[0] = p.bucketText(values[0])
	}
	if row = row[len(t.keys):]; p.Count {
		values = append(values, record.OfInt(row[0].Number))
	}
	for i, f := range p.Measures {
		cell := &row[i+1]
		v := record.Value{Type: f.Type, Number: cell.Number, Text: cell.Text}
		if cell.Null {
			v = record.Value{}
		} else if f.Type == record.Decimal {
			if v, err = record.OfDecimal(cell.Decimal); err != nil {
				return r, fmt.Errorf("the sum of %q: %w", f.Name, err)
			}
		}
		values = append(values, v)
	}
	r.Values = values
	return r, nil
}

// Single returns the result of a group of one record, with that record's origin. The table stays as it is.
func (t *Table) Single(r record.Record, slab *record.Slab) record.Record {
	p := t.plan
	single := slab.New(len(p.Keys)+2+len(p.Measures), r.Origin)
	values := single.Values[:0]
	if p.Every > 0 {
		values = append(values, p.bucketText(p.bucket(r.Get(p.Time.Slot), &t.last)))
	}
	for i := range p.Keys {
		values = append(values, r.Get(p.Keys[i].Slot))
	}
	if p.Count {
		values = append(values, record.OfInt(1))
	}
	for i := range p.Measures {
		values = append(values, r.Get(p.Measures[i].Slot))
	}
	single.Values = values
	return single
}
