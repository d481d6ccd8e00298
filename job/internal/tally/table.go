package tally

import (
	"encoding/binary"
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
	intSums bool           // every measure is a sum of integers

	last, before span
	shown        record.Value // the bucket of the last result, with its text
	weight       float64      // of the integers summed, all taken as positive
	key          []byte
	row          []aggregate.Value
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
	t.intSums = !slices.ContainsFunc(plan.Measures, func(f record.Field) bool { return f.Type != record.Int || f.Role != record.Sum })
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
	key := t.keyOf(r)
	if t.intSums && !t.Heavy() {
		if group, cells := t.groups.Find(key); cells != nil && t.addInts(cells[len(t.keys):], r) {
			return group, nil
		}
	}
	t.row = t.row[:0]
	for i := range t.keys {
		v := t.keyValue(r, i)
		if kindOf(v.Type) != aggregate.Int && !t.textKey {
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
	group, err = t.groups.Add(key, aggregate.Row{Values: t.row})
	if errors.Is(err, aggregate.ErrOverflow) {
		err = fmt.Errorf("%w; use the type decimal", err)
	}
	return group, err
}

func (t *Table) keyValue(r record.Record, i int) record.Value {
	v := r.Get(t.keys[i].Slot)
	if i > 0 || t.plan.Every == 0 {
		return v
	}
	if !t.last.has(v) { // records out of order go back and forth between two buckets
		t.last, t.before = t.before, t.last
	}
	return t.plan.bucket(v, &t.last)
}

// keyOf returns a key that lasts until the next call.
func (t *Table) keyOf(r record.Record) string {
	if t.textKey {
		return r.Text(t.keys[0].Slot)
	}
	key := t.key[:0]
	for i := range t.keys {
		switch v := t.keyValue(r, i); {
		case kindOf(v.Type) == aggregate.Int:
			key = binary.LittleEndian.AppendUint64(key, uint64(v.Number))
		case i == len(t.keys)-1:
			key = append(key, v.Canonical()...)
		default:
			text := v.Canonical()
			key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
		}
	}
	if cap(key) > cap(t.key) {
		t.key = key
	}
	return unsafe.String(unsafe.SliceData(key), len(key))
}

// addInts adds a record to a group's count and sums, unless a value is so large that a sum could overflow.
func (t *Table) addInts(cells []aggregate.Value, r record.Record) bool {
	measures := t.plan.Measures
	for i := range measures {
		if n := r.Values[measures[i].Slot].Number; n > heavy || n < -heavy {
			return false
		}
	}
	cells[0].Number++
	for i := range measures {
		if v, sum := &r.Values[measures[i].Slot], &cells[i+1]; !v.IsNull() {
			sum.Number, sum.Null = sum.Number+v.Number, false
			t.weight += math.Abs(float64(v.Number))
		}
	}
	return true
}

const heavy = 1 << 61

// Heavy reports whether some order of the records could bring a sum near the limit of an int.
func (t *Table) Heavy() bool { return t.weight > heavy }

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
		if t.shown.Text == "" || t.shown.Number != values[0].Number {
			t.shown = record.Value{Number: values[0].Number, Text: p.bucketText(values[0]).Text}
		}
		values[0] = record.OfText(t.shown.Text)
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
