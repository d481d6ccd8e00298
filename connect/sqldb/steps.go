package sqldb

import (
	"cmp"
	"math"
	"slices"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
)

// A table must refuse the same tuples however they fall into batches: those that
// it would refuse if each were written alone, in the source's order. So a key's
// tuples are combined only as far as that hides nothing from the table's limits.

// sortByPlace orders tuples by their places, and then as they stand.
func sortByPlace(tuples []row) {
	if len(tuples) == 0 || !tuples[0].table.placed {
		return
	}
	for i := range tuples {
		tuples[i].round = i
	}
	slices.SortFunc(tuples, func(a, b row) int { return cmp.Or(a.Place.Compare(b.Place), a.round-b.round) })
	for i := range tuples {
		tuples[i].round = 0
	}
}

// steps returns the rows that write tuples, which are in order. It leaves those as they are.
func (t *table) steps(tuples []row) (steps []row, err error) {
	if len(t.keys) == 0 {
		return tuples, nil
	}
	byKey := map[string][]*row{}
	for i := range tuples {
		byKey[tuples[i].key] = append(byKey[tuples[i].key], &tuples[i])
	}
	for _, same := range byKey {
		if steps, err = t.appendSteps(steps, same); err != nil {
			return nil, t.failed(err)
		}
	}
	for i := range steps {
		if t.constrained && t.subtracts(steps[i].Values) {
			steps[i].how |= update
		}
	}
	return steps, nil
}

// appendSteps adds the rows for the tuples with one key.
func (t *table) appendSteps(steps []row, same []*row) ([]row, error) {
	if len(same) == 1 {
		return append(steps, *same[0]), nil
	}
	turns, err := t.turns(same)
	if err != nil {
		return nil, err
	}
	first := len(steps)
	for i, tuple := range same {
		if i == 0 || slices.Contains(turns, i-1) || t.standApart(same[i-1], tuple) {
			steps = append(steps, tuple.copyFor(len(steps)-first))
		} else if err := t.plan.Combine(&steps[len(steps)-1].Row, &tuple.Row); err != nil {
			return nil, err
		}
	}
	// Of a run of tuples that the checks cannot tell apart, one is enough.
	for i, varies := 1, false; i < len(same) && t.constrained; i++ {
		if t.differInChecked(same[i-1], same[i]) {
			if !varies {
				steps, varies = append(steps, t.trialOf(same[0])), true
			}
			steps = append(steps, t.trialOf(same[i]))
		}
	}
	return steps, nil
}

// turns returns the tuples after which a sum that has limits is at its least or its greatest.
func (t *table) turns(same []*row) (turns []int, err error) {
	for c := range t.fields {
		f := &t.fields[c]
		if f.role != dialect.Sum || f.count || f.form.Range == nil && !f.column.Checked {
			continue
		}
		kind := f.compared()
		plan := aggregate.NewPlan(aggregate.Column{Name: f.name, Kind: kind, Op: aggregate.Sum})
		sum := aggregate.Row{Values: make([]aggregate.Value, 1)}
		var least, most aggregate.Value
		leastAt, mostAt := -1, -1
		for i, tuple := range same {
			if err := plan.Combine(&sum, &aggregate.Row{Values: tuple.Values[c : c+1]}); err != nil {
				return nil, err
			}
			if now := &sum.Values[0]; kind.Compare(now, &least) < 0 {
				least, leastAt = *now, i
			} else if kind.Compare(now, &most) > 0 {
				most, mostAt = *now, i
			}
		}
		turns = append(turns, leastAt, mostAt)
	}
	return turns, nil
}

// picked reports whether a field keeps one tuple's value, and so can hide another's.
func (f *field) picked() bool { return f.role != dialect.Key && f.role != dialect.Sum }

// standApart reports whether an index or a foreign key, which see only what is stored, must see both of two tuples.
func (t *table) standApart(a, b *row) bool {
	for i := 0; i < len(t.fields) && t.constrained; i++ {
		f, x, y := &t.fields[i], &a.Values[i], &b.Values[i]
		long := f.column.Indexed && t.db.d.MaxKeyBytes > 0 && max(len(x.Text), len(y.Text)) > t.db.d.MaxKeyBytes
		if f.picked() && (f.column.Linked || long) && f.compared().Compare(x, y) != 0 {
			return true
		}
	}
	return false
}

func (t *table) differInChecked(a, b *row) bool {
	for i := range t.fields {
		f, x, y := &t.fields[i], &a.Values[i], &b.Values[i]
		if f.column.Checked && (x.Null != y.Null || f.picked() && f.compared().Compare(x, y) != 0) {
			return true
		}
	}
	return false
}

func (t *table) trialOf(tuple *row) row {
	r := tuple.copyFor(math.MaxInt)
	r.how = trial
	for i := range t.fields {
		if t.fields[i].subtracts(&r.Values[i]) {
			r.Values[i] = aggregate.Value{}
		}
	}
	return r
}

func (t *table) subtracts(values []aggregate.Value) bool {
	for i := range t.fields {
		if t.fields[i].subtracts(&values[i]) {
			return true
		}
	}
	return false
}

// subtracts reports whether a value takes from a sum that has a CHECK.
func (f *field) subtracts(v *aggregate.Value) bool {
	return f.role == dialect.Sum && f.column.Checked && (v.Number < 0 || v.Decimal.Sign() < 0)
}

func (r *row) copyFor(round int) row {
	c := *r
	c.Values, c.round = slices.Clone(r.Values), round
	return c
}
