// Package offsets works out which offset of a partition may be committed
// while its records finish in any order.
package offsets

import "sort"

// Queue holds the offsets of delivered records, from the oldest unfinished one
// on. Offsets may have gaps of any size. It is not safe for concurrent use.
type Queue struct {
	// ring has offset<<1, plus 1 once finished. Its length is a power of two.
	ring       []uint64
	head, size int
	next       int64 // what lies before it was delivered or needs no work
}

// New returns an empty queue at an offset.
func New(start int64) Queue { return Queue{next: start} }

// Len counts the oldest unfinished record and all delivered after it.
func (q *Queue) Len() int { return q.size }

func (q *Queue) at(i int) *uint64 { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Add enters a delivered record. Offsets must rise.
func (q *Queue) Add(offset int64) {
	if q.size == len(q.ring) {
		q.grow()
	}
	*q.at(q.size) = uint64(offset) << 1
	q.size++
	q.next = offset + 1
}

func (q *Queue) grow() {
	ring := make([]uint64, max(2*len(q.ring), 64))
	copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
	q.ring, q.head = ring, 0
}

// Pass says that nothing more will be added before an offset.
func (q *Queue) Pass(next int64) { q.next = max(q.next, next) }

// Finish marks a record as done, and reports whether [Queue.Position] has moved.
// An offset that is not in the queue is ignored.
func (q *Queue) Finish(offset int64) bool {
	if q.size == 0 {
		return false
	}
	entry, oldest := uint64(offset)<<1, *q.at(0)
	if entry == oldest {
		for done := true; done; done = q.size > 0 && *q.at(0)&1 == 1 {
			q.head, q.size = (q.head+1)&(len(q.ring)-1), q.size-1
		}
		return true
	}
	// Without gaps, the distance in offsets is the distance in the queue.
	i := int(min((entry-oldest)>>1, uint64(q.size-1)))
	if *q.at(i) != entry {
		i = sort.Search(i, func(i int) bool { return *q.at(i) >= entry })
	}
	if *q.at(i) == entry {
		*q.at(i) |= 1
	}
	return false
}

// Position is the offset to commit: everything before it is finished.
func (q *Queue) Position() int64 {
	if q.size == 0 {
		return q.next
	}
	return int64(*q.at(0) >> 1)
}
