package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// single is a tuple of a Singly attempt.
type single[T any] struct {
	tuple   T
	stream  string
	place   place
	changes []change
}

// sift works a batch out tuple by tuple, from what Redis holds before it. It gives
// refuse the tuples whose changes cannot be made, and returns the sum of the others.
func sift[T any](ctx context.Context, c *client, m marker, tuples []single[T], refuse func(single[T], error) error) (total []change, err error) {
	d := draft{cells: map[cell]draftCell{}, isHash: map[string]bool{}}
	var touched []change
	for _, t := range tuples {
		for _, each := range t.changes {
			if _, known := d.cells[each.cell]; !known {
				d.cells[each.cell], touched = draftCell{}, append(touched, change{cell: each.cell})
			}
		}
	}
	stored, err := c.apply(ctx, touched, m, modePeek)
	if err != nil {
		return nil, err
	}
	for i, each := range touched {
		text, exists := stored[i].(string)
		d.cells[each.cell] = draftCell{text: text, exists: exists, misfit: !exists && stored[i] != nil}
	}
	slices.SortStableFunc(tuples, func(a, b single[T]) int { return a.place.Compare(b.place) })
	for _, t := range tuples {
		if cause := d.apply(t.changes); cause != nil {
			if err := refuse(t, fmt.Errorf("redis: %w", cause)); err != nil {
				return nil, err
			}
		}
	}
	for cell, v := range d.cells {
		if v.changed {
			total = append(total, change{cell, effect{set: v.set, text: v.text, n: v.added}})
		}
	}
	return total, nil
}

// draft is Redis as the tuples so far would leave it.
type draft struct {
	cells  map[cell]draftCell
	isHash map[string]bool // by key, once a tuple has changed it
}

type draftCell struct {
	text           string
	exists, misfit bool
	changed, set   bool
	added          int64
}

// apply makes all of a tuple's changes, or none.
func (d draft) apply(changes []change) error {
	next := draft{map[cell]draftCell{}, map[string]bool{}}
	for _, c := range changes {
		v, again := next.cells[c.cell]
		if !again {
			v = d.cells[c.cell]
		}
		for _, kinds := range []map[string]bool{d.isHash, next.isHash} {
			if isHash, known := kinds[c.key]; v.misfit || known && isHash != c.inHash {
				return fmt.Errorf("key %q is not a %s; delete it, or use another key", c.key, map[bool]string{true: "hash", false: "counter"}[c.inHash])
			}
		}
		if err := v.apply(c); err != nil {
			return err
		}
		next.cells[c.cell], next.isHash[c.key] = v, c.inHash
	}
	maps.Copy(d.cells, next.cells)
	maps.Copy(d.isHash, next.isHash)
	return nil
}

func (v *draftCell) apply(c change) error {
	n, _ := strconv.ParseInt(v.text, 10, 64)
	switch {
	case c.set:
		v.text, v.set = c.text, true
	case v.exists && strconv.FormatInt(n, 10) != v.text:
		return fmt.Errorf("%v does not hold an integer; delete it, or count elsewhere", c.cell)
	case overflows(n, c.n) || overflows(v.added, c.n):
		return fmt.Errorf("%v: adding %d to %d overflows 64 bits; count in a larger unit", c.cell, c.n, n)
	default:
		v.text, v.added = strconv.FormatInt(n+c.n, 10), v.added+c.n
	}
	v.exists, v.changed = true, true
	return nil
}

func overflows(a, b int64) bool { return (a+b > a) != (b > 0) }
