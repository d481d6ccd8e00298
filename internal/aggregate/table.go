package aggregate

import "strings"

// Table holds one row for each key. Its groups are numbered from 0, in the order of their keys' arrival.
type Table struct {
	plan   *Plan
	keys   keys
	values []Value         // group after group
	places []Place         // by group
	text   strings.Builder // a block with the newest groups' texts
}

// NewTable returns an empty table with room for about size groups.
func NewTable(plan *Plan, size int) *Table {
	size += size / 4 // one more than there is room for would copy them all
	return &Table{plan: plan, keys: newKeys(size), values: make([]Value, 0, size*len(plan.columns)), places: make([]Place, 0, size)}
}

// Len is the number of groups.
func (t *Table) Len() int { return len(t.places) }

// Key returns a group's key.
func (t *Table) Key(group int) string { return t.keys.list[group] }

// Recount is the quick way to add a tuple where [Plan.OnlyCounts]. It reports
// false, and does nothing, for a new key.
func (t *Table) Recount(key string) bool {
	s := t.keys.find(key)
	if s != nil {
		s.count++
	}
	return s != nil
}

// Add combines a row into its key's group. It keeps neither the key's bytes nor
// the row's slice. With an error it changes nothing.
func (t *Table) Add(key string, row Row) (group int, err error) {
	if s := t.keys.find(key); s != nil {
		group = int(s.group)
		into := t.row(group)
		err = t.plan.Combine(&into, &row)
		t.places[group] = into.Place
		return group, err
	}
	group = t.Len()
	t.keys.add(t.clone(key))
	t.values, t.places = append(t.values, row.Values...), append(t.places, row.Place)
	for i, kept := 0, t.row(group).Values; i < len(kept); i++ {
		if t.plan.columns[i].Clone && kept[i].Text != "" {
			kept[i].Text = t.clone(kept[i].Text)
		}
	}
	return group, nil
}

const textBlock = 4 << 10

func (t *Table) clone(text string) string {
	if t.text.Cap()-t.text.Len() < len(text) {
		size := max(min(2*t.text.Cap(), textBlock), 64, len(text))
		t.text.Reset()
		t.text.Grow(size)
	}
	t.text.WriteString(text)
	return t.text.String()[t.text.Len()-len(text):]
}

// Find returns a key's group and its values, or nil. The caller may add to its counts and sums, as [Plan.Combine] would.
func (t *Table) Find(key string) (group int, values []Value) {
	s := t.keys.find(key)
	if s == nil {
		return 0, nil
	}
	width := len(t.plan.columns)
	return int(s.group), t.values[int(s.group)*width:][:width]
}

// Row returns what a group has come to. The values are the table's own, and good until it is next changed.
func (t *Table) Row(group int) Row {
	row := t.row(group)
	if t.plan.onlyCounts {
		s := t.keys.find(t.Key(group))
		for _, i := range t.plan.intSums {
			row.Values[i].Number += s.count - 1
		}
		s.count = 1
	}
	return row
}

func (t *Table) row(group int) Row {
	width := len(t.plan.columns)
	return Row{t.values[group*width:][:width:width], t.places[group]}
}

// Merge adds the groups of a table whose plan has the same columns. After an error, some are added.
func (t *Table) Merge(other *Table) error {
	for group := range other.Len() {
		if _, err := t.Add(other.Key(group), other.Row(group)); err != nil {
			return err
		}
	}
	return nil
}
