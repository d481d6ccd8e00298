package ledger

import (
	"iter"
	"time"
)

type slot struct {
	generation uint32        // of the open message, or else of the next one; never 0
	open       int32         // sum of the slot's cells
	born       time.Duration // never after the emit
	renewed    time.Duration // never before the emit or the last extension; vacant if none is open
}

const (
	vacant    time.Duration = -1
	unstamped time.Duration = 1<<63 - 1
)

// Ledger holds the open messages of one spout task. Times are offsets from any
// fixed start. A slot whose message has ended stays taken until Release, so
// the owner can read what it keeps beside the slot while opening new messages.
type Ledger struct {
	owner  int
	bolts  int
	slots  []slot
	cells  []int32 // slot*bolts + bolt
	free   []uint32
	fresh  []uint32 // opened since the last Stamp
	failed *FailedRoots
	count  int
	now    time.Duration // of the last Stamp

	// RenewOnProgress makes every delta restart its message's timeout.
	RenewOnProgress bool
}

// New returns an empty ledger that records failed messages in failed.
func New(owner, bolts int, failed *FailedRoots) *Ledger {
	l := &Ledger{owner: owner, bolts: bolts, failed: failed}
	l.grow() // the slot that FromDrain names
	return l
}

// Len is the number of open messages.
func (l *Ledger) Len() int { return l.count }

// Full reports whether Open has no slot to give.
func (l *Ledger) Full() bool { return len(l.slots) == MaxSlots && len(l.free) == 0 }

// Open starts a message with no tuples. Its timeout runs from the next Stamp.
func (l *Ledger) Open(born time.Duration) Root {
	if len(l.free) == 0 {
		l.grow()
	}
	i := l.free[len(l.free)-1]
	l.free = l.free[:len(l.free)-1]
	s := &l.slots[i]
	s.born, s.renewed = born, unstamped
	l.fresh = append(l.fresh, i)
	l.count++
	return newRoot(l.owner, i, s.generation)
}

func (l *Ledger) grow() {
	l.free = append(l.free, uint32(len(l.slots)))
	l.slots = append(l.slots, slot{generation: 1, renewed: vacant})
	l.cells = append(l.cells, make([]int32, l.bolts)...)
}

// Add counts n tuples that the spout sent to a bolt for an open message.
func (l *Ledger) Add(r Root, bolt, n int32) {
	i := int(r.Slot())
	l.slots[i].open += n
	l.cells[i*l.bolts+int(bolt)] += n
}

// Stamp starts the timeout of the messages opened since the last call. Reading
// the clock once after many emits makes a timeout slightly late, never early.
func (l *Ledger) Stamp(now time.Duration) {
	for _, i := range l.fresh {
		if s := &l.slots[i]; s.renewed == unstamped {
			s.renewed = now
		}
	}
	l.fresh, l.now = l.fresh[:0], now
}

// Apply counts deltas in order and appends the slots of completed messages to
// done. Deltas of messages that have ended are ignored.
func (l *Ledger) Apply(deltas []Delta, done []uint32) []uint32 {
	slots, cells, bolts, renew, now := l.slots, l.cells, l.bolts, l.RenewOnProgress, l.now
	for at := range deltas {
		d := &deltas[at]
		i := d.Root.Slot()
		s := &slots[i]
		if s.generation != d.Root.generation() {
			continue
		}
		cells[int(i)*bolts+int(d.Bolt)] += d.N
		if s.open += d.N; s.open == 0 {
			l.end(i)
			done = append(done, i)
		} else if renew {
			s.renewed = now
		}
	}
	return done
}

func (l *Ledger) end(i uint32) {
	s := &l.slots[i]
	s.renewed = vacant
	l.count--
	if s.generation++; s.generation > maxGeneration {
		s.generation = 1
		l.failed.forget(i)
	}
}

// IsOpen reports whether a message has not ended.
func (l *Ledger) IsOpen(r Root) bool { return l.slots[r.Slot()].generation == r.generation() }

// Fail ends a message and reports whether it was open.
func (l *Ledger) Fail(r Root) bool {
	if !l.IsOpen(r) {
		return false
	}
	i := r.Slot()
	l.failed.add(r)
	l.slots[i].open = 0
	clear(l.row(i))
	l.end(i)
	return true
}

// Extend restarts the timeout of an open message from the given time, unless it already runs from a later one.
func (l *Ledger) Extend(r Root, from time.Duration) {
	if s := &l.slots[r.Slot()]; l.IsOpen(r) && (s.renewed == unstamped || s.renewed < from) {
		s.renewed = min(from, unstamped-1)
	}
}

// Release lets Open reuse the slots of messages that have ended.
func (l *Ledger) Release(slots ...uint32) { l.free = append(l.free, slots...) }

// Born is the time given to Open for the message last in slot.
func (l *Ledger) Born(slot uint32) time.Duration { return l.slots[slot].born }

// All yields each open message with the time from which its timeout runs.
// The caller may end and open messages meanwhile.
func (l *Ledger) All() iter.Seq2[Root, time.Duration] {
	return func(yield func(Root, time.Duration) bool) {
		for i := range len(l.slots) {
			s := l.slots[i]
			if s.renewed != vacant && !yield(newRoot(l.owner, uint32(i), s.generation), s.renewed) {
				return
			}
		}
	}
}

// Holders yields the bolts that have unacked tuples of an open message, and how many.
func (l *Ledger) Holders(r Root) iter.Seq2[int, int32] {
	return func(yield func(int, int32) bool) {
		for bolt, n := range l.row(r.Slot()) {
			if n != 0 && !yield(bolt, n) {
				return
			}
		}
	}
}

func (l *Ledger) row(slot uint32) []int32 { return l.cells[int(slot)*l.bolts:][:l.bolts] }
