package flow

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	queuedFullChunks = 4  // an inbox is full at this many chunks' worth of tuples,
	queuedChunks     = 32 // or at this many chunks, however little they hold

	trimEvery = 1024 // pushes
)

// Queue is the part of an Inbox that does not depend on its type: how much is
// waiting, and how fast it goes. Its limit is soft. A push always succeeds, and
// the sender then waits for room, holding no lock.
type Queue struct {
	_ Pad
	// Bell rings when a chunk arrives.
	Bell Bell

	pushed   atomic.Uint64
	finished atomic.Uint64
	service  atomic.Int64
	full     atomic.Bool

	mu       sync.Mutex
	room     sync.Cond
	watchers []Bell
	tuples   int
	limit    int
	shut     bool
	_        Pad
}

// Pushed is the number of tuples ever sent here.
func (q *Queue) Pushed() uint64 { return q.pushed.Load() }

// Finished is the number of tuples that the receiver has got through.
func (q *Queue) Finished() uint64 { return q.finished.Load() }

// Backlog is the number of tuples waiting or being executed.
func (q *Queue) Backlog() int {
	finished := q.finished.Load()
	return int(q.pushed.Load() - finished)
}

// Fill is the share of the queue in use, from 0 to 1.
func (q *Queue) Fill() float64 {
	if q.Full() {
		return 1
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return min(float64(q.tuples)/float64(q.limit), 1)
}

// Service is the recent time per tuple, or 0 before the first.
func (q *Queue) Service() time.Duration { return time.Duration(q.service.Load()) }

// Finish records that the receiver got through n tuples in the given time.
func (q *Queue) Finish(n int, took time.Duration) {
	each := max(int64(took)/int64(n), 1)
	if old := q.service.Load(); old != 0 {
		each = max((3*old+each)/4, 1)
	}
	q.service.Store(each)
	q.finished.Add(uint64(n))
}

// Full reports whether senders should hold off.
func (q *Queue) Full() bool { return q.full.Load() }

// WaitRoom blocks while the queue is full.
func (q *Queue) WaitRoom() {
	q.mu.Lock()
	for q.full.Load() {
		q.room.Wait()
	}
	q.mu.Unlock()
}

// Watch makes b ring whenever the queue stops being full.
func (q *Queue) Watch(b Bell) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.watchers, b) {
		q.watchers = append(q.watchers, b)
	}
}

// Shut releases all senders and discards what they push from now on.
func (q *Queue) Shut() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shut = true
	q.announceRoom()
}

func (q *Queue) announceRoom() {
	q.full.Store(false)
	q.room.Broadcast()
	for _, b := range q.watchers {
		b.Ring()
	}
}

// Inbox is the queue of chunks in front of one bolt task.
type Inbox[T any] struct {
	Queue
	chunks []*Chunk[T]
	urgent int // so many chunks at the front are not to be overtaken
	spare  []*Chunk[T]
	unused int // so many spares at the bottom have not been taken since the last trim
	pushes int // since then
}

// NewInbox returns an empty inbox.
func NewInbox[T any]() *Inbox[T] {
	in := &Inbox[T]{}
	in.Bell = NewBell()
	in.room.L = &in.mu
	in.limit = queuedFullChunks * chunkLimit[T]()
	return in
}

// delivery says where in a queue a chunk goes.
type delivery uint8

const (
	queued delivery = iota // last
	urgent                 // behind the other urgent ones
	handed                 // first, and with no ring: the sender executes it
)

// push adds a chunk and returns an empty one in exchange.
func (in *Inbox[T]) push(c *Chunk[T], how delivery) (empty *Chunk[T]) {
	in.mu.Lock()
	if in.shut && how != handed {
		in.mu.Unlock()
		clear(c.Values)
		return c
	}
	in.tuples += len(c.Values)
	in.pushed.Add(uint64(len(c.Values)))
	switch how {
	case queued:
		in.chunks = append(in.chunks, c)
	case urgent:
		in.chunks = slices.Insert(in.chunks, in.urgent, c)
		in.urgent++
	case handed:
		in.chunks = slices.Insert(in.chunks, 0, c)
		in.urgent++
	}
	if in.tuples >= in.limit || len(in.chunks) >= queuedChunks {
		in.full.Store(true)
	}
	if last := len(in.spare) - 1; last >= 0 {
		empty, in.spare = in.spare[last], in.spare[:last]
		in.unused = min(in.unused, last)
	}
	if in.pushes++; in.pushes == trimEvery {
		in.trim()
	}
	in.mu.Unlock()
	if how != handed {
		in.Bell.Ring()
	}
	if empty == nil {
		empty = new(Chunk[T])
	}
	return empty
}

// trim lets go of half the spares that were not needed. Otherwise every inbox
// would in time keep the most that any burst has put in it.
func (in *Inbox[T]) trim() {
	clear(in.spare[len(in.spare):cap(in.spare)])
	in.spare = slices.Delete(in.spare, 0, in.unused/2)
	in.unused, in.pushes = len(in.spare), 0
}

// Next takes back the chunk that the receiver is done with, if any, and returns
// the next one, or nil.
func (in *Inbox[T]) Next(done *Chunk[T]) *Chunk[T] {
	if done != nil {
		clear(done.Values) // a spare chunk must not keep users' values alive
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if done != nil {
		in.spare = append(in.spare, done)
	}
	if len(in.chunks) == 0 {
		return nil
	}
	c := in.chunks[0]
	in.chunks = slices.Delete(in.chunks, 0, 1)
	in.urgent = max(in.urgent-1, 0)
	in.tuples -= len(c.Values)
	// Waiting for half lets a woken sender do a good stretch of work.
	if in.full.Load() && in.tuples <= in.limit/2 && len(in.chunks) <= queuedChunks/2 {
		in.announceRoom()
	}
	return c
}
