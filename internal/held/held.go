// Package held keeps the tuples that a bolt task has been given and has not yet
// acked or failed. It has no goroutine, lock or clock.
package held

import (
	"iter"
	"time"

	"github.com/gale/gale/internal/ledger"
)

// Ref names an entry. It goes stale when the entry is removed, and the zero
// Ref names none.
type Ref struct {
	index      uint32
	generation uint32
}

// Index is the entry's number, for what is kept beside the table.
func (r Ref) Index() int { return int(r.index) }

// State is what has become of a tuple.
type State uint8

// The states of a Ref.
const (
	Held    State = iota
	Settled       // the bolt acked or failed it
	Expired       // the engine took it away
)

type entry struct {
	generation uint32 // odd while in use
	expired    uint32 // the last generation that was taken away
	roots      []ledger.Root
	one        [1]ledger.Root // backs roots until a tuple has several
	since      time.Duration
}

// pageSize entries are allocated at a time and never move, as roots points into them.
const pageSize = 256

// Table is the set of held tuples. Its zero value is empty.
type Table struct {
	pages []*[pageSize]entry
	free  []uint32
}

// Len is the number of tuples held.
func (t *Table) Len() int { return len(t.pages)*pageSize - len(t.free) }

// MustGrow reports whether the next Add allocates.
func (t *Table) MustGrow() bool { return len(t.free) == 0 }

func (t *Table) at(index uint32) *entry { return &t.pages[index/pageSize][index%pageSize] }

// Add enters a tuple that belongs to the given messages.
func (t *Table) Add(roots []ledger.Root, now time.Duration) Ref {
	if t.MustGrow() {
		t.Grow()
	}
	index := t.free[len(t.free)-1]
	t.free = t.free[:len(t.free)-1]
	e := t.at(index)
	if e.generation++; e.generation == 1 {
		e.expired = 0
	}
	e.roots, e.since = e.roots[:0], now
	for _, root := range roots { //nolint:staticcheck // nearly always one: a loop beats a call to copy
		e.roots = append(e.roots, root)
	}
	return Ref{index, e.generation}
}

// Grow makes sure that a third of the table is free.
func (t *Table) Grow() {
	for len(t.free) == 0 || 2*len(t.free) < t.Len() {
		page := new([pageSize]entry)
		for i := range page {
			page[i].roots = page[i].one[:0]
			t.free = append(t.free, uint32(len(t.pages)*pageSize+i))
		}
		t.pages = append(t.pages, page)
	}
}

// Find returns a tuple's state. The roots are valid until the next Add, and are
// nil if the tuple's entry has been reused.
//
// A tuple settled before its entry's latest expiry reads as Expired. That hides
// a mistake now and then, and never reports one that was not made.
func (t *Table) Find(r Ref) (State, []ledger.Root) {
	switch e := t.at(r.index); {
	case e.generation == r.generation:
		return Held, e.roots
	case r.generation <= e.expired:
		return Expired, nil
	case e.generation == r.generation+1:
		return Settled, e.roots
	}
	return Settled, nil
}

// Settle removes a held tuple that the bolt is done with.
func (t *Table) Settle(r Ref) {
	t.at(r.index).generation++
	t.free = append(t.free, r.index)
}

// Expire takes a held tuple away from the bolt.
func (t *Table) Expire(r Ref) {
	t.at(r.index).expired = r.generation
	t.Settle(r)
}

// Renew resets the time since which a held tuple counts as held.
func (t *Table) Renew(r Ref, now time.Duration) { t.at(r.index).since = now }

// All yields each held tuple and when it was added or renewed. The caller may remove it.
func (t *Table) All() iter.Seq2[Ref, time.Duration] {
	return func(yield func(Ref, time.Duration) bool) {
		for index := range uint32(len(t.pages) * pageSize) {
			if e := t.at(index); e.generation%2 == 1 && !yield(Ref{index, e.generation}, e.since) {
				return
			}
		}
	}
}
