// Package tally counts, sums and compares records by their keys.
package tally

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
)

// Plan says what to compute. A result has the bucket, the keys, the count and the measures, in that order.
type Plan struct {
	Time     record.Field
	Every    time.Duration  // 0 for no buckets
	Zone     *time.Location // whose clock cuts the buckets; nil for UTC
	Keys     []record.Field
	Count    bool
	Measures []record.Field // of the input, each with the role Sum, Min or Max
}

// Key returns what a record is grouped by.
func (p *Plan) Key(r record.Record) gale.Key {
	key := KeyOf(p.Keys, r)
	if p.Every > 0 {
		key = key.AndInt(p.bucket(r.Get(p.Time.Slot), new(span)).Number)
	}
	return key
}

// KeyOf returns the key of some of a record's fields.
func KeyOf(fields []record.Field, r record.Record) (key gale.Key) {
	for i := range fields {
		switch v := r.Get(fields[i].Slot); v.Type {
		case record.Int, record.Time:
			key = key.AndInt(v.Number)
		default:
			key = key.AndString(v.Canonical())
		}
	}
	return key
}

// Check refuses a record that belongs to no group.
func (p *Plan) Check(r record.Record) error {
	if p.Every > 0 && r.Get(p.Time.Slot).IsNull() {
		return fmt.Errorf("field %q is null, so the record has no time bucket", p.Time.Name)
	}
	for i := range p.Keys {
		if f := &p.Keys[i]; f.Optional && r.Get(f.Slot).IsNull() {
			return fmt.Errorf("field %q is null, which a key cannot be; give it a default with ?? in a map", f.Name)
		}
	}
	return nil
}

// Table holds the groups of one task.
type Table struct {
	plan     *Plan
	textKey  bool // the key is one text, which needs no encoding
	textSlot int
	index    map[string]int
	counts   []int64        // by group; apart from the rest, so that counting touches little memory
	keys     []record.Value // group after group
	cells    []cell         // likewise
	last     span
	weight   float64 // of the integers summed, all taken as positive
	encoded  []byte
	scratch  []cell
}

type cell struct {
	value record.Value
	sum   decimal.Decimal // of decimals, for which value only says that there was one
}

// New returns an empty table with room for size groups.
func New(plan *Plan, size int) *Table {
	t := &Table{plan: plan, index: make(map[string]int, size), counts: make([]int64, 0, size), scratch: make([]cell, len(plan.Measures))}
	if plan.Every == 0 && len(plan.Keys) == 1 && plan.Keys[0].Type == record.Text && !plan.Keys[0].Optional {
		t.textKey, t.textSlot, t.keys = true, plan.Keys[0].Slot, make([]record.Value, 0, size)
	}
	return t
}

// Len is the number of groups.
func (t *Table) Len() int { return len(t.counts) }

// Recount counts a record whose group is known, if that is all there is to do.
func (t *Table) Recount(r record.Record) bool {
	if !t.textKey || len(t.scratch) > 0 {
		return false
	}
	group, known := t.index[r.Text(t.textSlot)]
	if known {
		t.counts[group]++
	}
	return known
}

// Add puts a record that has passed [Plan.Check] in its group. On error it changes nothing.
func (t *Table) Add(r record.Record) (group int, err error) {
	group = t.find(r)
	cells := t.cells[group*len(t.scratch):][:len(t.scratch)]
	copy(t.scratch, cells)
	for i, f := range t.plan.Measures {
		if err := t.scratch[i].add(f.Role, r.Get(f.Slot)); err != nil {
			return 0, fmt.Errorf("the sum of %q: %w", f.Name, err)
		}
	}
	for i := range t.plan.Measures {
		if f := &t.plan.Measures[i]; f.Role == record.Sum {
			t.weight += math.Abs(float64(r.Get(f.Slot).Number))
		}
	}
	copy(cells, t.scratch)
	t.counts[group]++
	return group, nil
}

// Heavy reports whether some order of the records could bring a sum near the limit of an int.
func (t *Table) Heavy() bool { return t.weight > 1<<61 }

func (t *Table) find(r record.Record) int {
	p, start := t.plan, len(t.keys)
	if p.Every > 0 {
		t.keys = append(t.keys, p.bucket(r.Get(p.Time.Slot), &t.last))
	}
	for i := range p.Keys {
		t.keys = append(t.keys, r.Get(p.Keys[i].Slot))
	}
	keys := t.keys[start:]
	t.encoded = t.encoded[:0]
	for _, v := range keys {
		switch {
		case t.textKey:
			t.encoded = append(t.encoded, v.Text...)
		case v.Type == record.Int || v.Type == record.Time:
			t.encoded = binary.AppendVarint(t.encoded, v.Number)
		default:
			text := v.Canonical()
			t.encoded = append(binary.AppendUvarint(t.encoded, uint64(len(text))), text...)
		}
	}
	if group, known := t.index[string(t.encoded)]; known {
		t.keys = t.keys[:start]
		return group
	}
	// Copies, since a record's text keeps a whole block of its input alive.
	key := string(t.encoded)
	for i := range keys {
		if t.textKey {
			keys[i].Text = key
		} else {
			keys[i].Text = strings.Clone(keys[i].Text)
		}
	}
	t.index[key] = len(t.counts)
	t.counts, t.cells = append(t.counts, 0), append(t.cells, make([]cell, len(t.scratch))...)
	return len(t.counts) - 1
}

func (c *cell) add(role record.Role, v record.Value) (err error) {
	switch {
	case v.IsNull():
	case role == record.Sum && v.Type == record.Decimal:
		c.value.Type, c.sum = record.Decimal, c.sum.Add(v.Decimal())
	case role == record.Sum:
		c.value.Type = record.Int
		c.value.Number, err = record.AddInts(c.value.Number, v.Number)
	case c.value.IsNull(), role == record.Min && record.Compare(v, c.value) < 0, role == record.Max && record.Compare(v, c.value) > 0:
		v.Text = strings.Clone(v.Text)
		c.value = v
	}
	return err
}

func (t *Table) keysOf(group int) []record.Value {
	width := len(t.keys) / len(t.counts)
	return t.keys[group*width:][:width]
}

// Sorted lists the groups in the order of their keys.
func (t *Table) Sorted() []int {
	groups := make([]int, t.Len())
	for i := range groups {
		groups[i] = i
	}
	slices.SortFunc(groups, func(a, b int) int { return slices.CompareFunc(t.keysOf(a), t.keysOf(b), record.Compare) })
	return groups
}

// Count is the number of records in a group.
func (t *Table) Count(group int) int64 { return t.counts[group] }

// Result returns a group as a record.
func (t *Table) Result(group int, slab *record.Slab) (r record.Record, err error) {
	p, keys := t.plan, t.keysOf(group)
	r = slab.New(len(keys)+1+len(p.Measures), record.Origin{})
	values := append(r.Values[:0], keys...)
	if p.Every > 0 {
		values[0] = p.bucketText(values[0])
	}
	if p.Count {
		values = append(values, record.OfInt(t.counts[group]))
	}
	for i, f := range p.Measures {
		c := t.cells[group*len(p.Measures)+i]
		if f.Role == record.Sum && c.value.Type == record.Decimal {
			if c.value, err = record.OfDecimal(c.sum); err != nil {
				return r, fmt.Errorf("the sum of %q: %w", f.Name, err)
			}
		}
		values = append(values, c.value)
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
