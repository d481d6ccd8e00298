package engine

import (
	"cmp"
	"container/heap"
	"errors"
	"slices"
	"time"

	"github.com/gale/gale/internal/backoff"
)

// RetryPolicy says how often, and how soon, a failure is followed by another attempt.
type RetryPolicy struct {
	Attempts            int
	Backoff, MaxBackoff time.Duration
}

const maxOutageBackoff = 2 * time.Second

func (p RetryPolicy) withDefaults() RetryPolicy {
	p.Attempts, p.Backoff = cmp.Or(p.Attempts, 6), cmp.Or(p.Backoff, 100*time.Millisecond)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(p.Backoff, 10*time.Second))
	return p
}

// history counts the failures of a message or a tuple so far.
type history struct {
	blamed  int32 // those that used up an attempt
	excused int32
}

func (h history) isRetry() bool { return h.blamed|h.excused != 0 }

// add counts a failure, and returns the wait before the next attempt, if there is to be one.
func (h *history) add(cause error, p RetryPolicy) (wait time.Duration, again bool) {
	if errors.Is(cause, ErrOutage) || errors.Is(cause, errBystander) {
		h.excused = min(h.excused+1, 1<<20)
		return backoff.Delay(int(h.excused), p.Backoff, min(p.MaxBackoff, maxOutageBackoff)), true
	}
	h.blamed = min(h.blamed+1, 1<<30)
	if errors.Is(cause, ErrPermanent) || p.Attempts > 0 && int(h.blamed) >= p.Attempts {
		return 0, false
	}
	return backoff.Delay(int(h.blamed), p.Backoff, p.MaxBackoff), true
}

// dueQueue gives out items by the time they are due, and those due together in the order they came.
type dueQueue[T any] struct {
	entries dueHeap[T]
	added   uint64
}

type dueEntry[T any] struct {
	item  T
	due   time.Duration
	order uint64
}

func (q *dueQueue[T]) len() int { return len(q.entries) }

func (q *dueQueue[T]) add(item T, due time.Duration) {
	q.added++
	heap.Push(&q.entries, dueEntry[T]{item, due, q.added})
}

// first's time is never if the queue is empty.
func (q *dueQueue[T]) first() (item T, due time.Duration) {
	if len(q.entries) == 0 {
		return item, never
	}
	return q.entries[0].item, q.entries[0].due
}

func (q *dueQueue[T]) take() T { return heap.Pop(&q.entries).(dueEntry[T]).item }

func (q *dueQueue[T]) drop(unwanted func(T) bool) {
	q.entries = slices.DeleteFunc(q.entries, func(e dueEntry[T]) bool { return unwanted(e.item) })
	heap.Init(&q.entries)
}

type dueHeap[T any] []dueEntry[T]

func (h dueHeap[T]) Len() int      { return len(h) }
func (h dueHeap[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h dueHeap[T]) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].due, h[j].due), cmp.Compare(h[i].order, h[j].order)) < 0
}
func (h *dueHeap[T]) Push(e any) { *h = append(*h, e.(dueEntry[T])) }
func (h *dueHeap[T]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}
