package flow

import "time"

// Sink is the receiving end of an edge as one sending task sees it: a buffer to
// each task of the bolt.
type Sink[T any] struct {
	Bolt    int32
	Tasks   []int // ids, rising by one
	buffers []*SendBuffer[T]
	put     func(task int, v T) // in place of buffers, when those are shared or values change type
	queues  []*Queue
	unsent  func(task int) int
}

// NewSink returns the sink over buffers, which lead to the given tasks of one bolt.
func NewSink[T any](buffers []*SendBuffer[T], tasks []int) Sink[T] {
	s := Sink[T]{Bolt: buffers[0].Bolt, Tasks: tasks, buffers: buffers}
	for _, l := range buffers {
		s.queues = append(s.queues, &l.to.Queue)
	}
	s.unsent = func(task int) int { return buffers[task].unsent() }
	return s
}

// Via returns the Sink for one of the edges that share the buffers of s.
func (s Sink[T]) Via(edge int) any {
	if buffers := s.buffers; len(buffers[0].Sent) > 1 {
		s.buffers, s.put = nil, func(task int, v T) { buffers[task].putVia(uint32(edge), v) }
	}
	return s
}

// AnySink is a Sink of any type, as NewSink returned it.
type AnySink interface{ Via(edge int) any }

// Convert returns a sink that passes each value through f on its way into s.
func Convert[A, B any](s Sink[B], f func(A) B) Sink[A] {
	return Sink[A]{
		Bolt: s.Bolt, Tasks: s.Tasks, queues: s.queues, unsent: s.unsent,
		put: func(task int, v A) { s.send(task, f(v)) },
	}
}

func (s *Sink[T]) send(task int, v T) {
	if s.put != nil {
		s.put(task, v)
	} else {
		s.buffers[task].Put(v)
	}
}

// Only narrows s to the task at the given index.
func (s Sink[T]) Only(task int) Sink[T] {
	one := Sink[T]{Bolt: s.Bolt, Tasks: s.Tasks[task : task+1]}
	if s.put != nil {
		one.put = func(_ int, v T) { s.put(task, v) }
	} else {
		one.buffers = s.buffers[task : task+1]
	}
	return one
}

type routeKind uint8

const (
	toFirst routeKind = iota
	toShuffled
	toOwner
	toLessUsed
	toChosen
)

// Route is one sending task's state for one edge.
type Route[T any] struct {
	sink Sink[T]
	kind routeKind
	last int // index of the task that got the last tuple, unless toChosen

	key    func(T) Hash
	used   []uint64 // toLessUsed: tuples sent, by task
	choose func(T) []int
	chosen []int

	left   int // toShuffled: tuples still to go to last
	turn   int
	streak int // tuples since the sender was last idle
	rests  uint64
	_      Pad
}

// ToFirst sends every tuple to the first task.
func ToFirst[T any](s Sink[T]) *Route[T] { return &Route[T]{sink: s} }

// ToShuffled spreads tuples over the tasks, favouring the less loaded. Senders
// start at different turns, so that their first tuples do not meet.
func ToShuffled[T any](s Sink[T], turn int) *Route[T] {
	return spread(&Route[T]{sink: s, kind: toShuffled, turn: turn % len(s.Tasks)})
}

// ToOwner sends each tuple to the one task that owns its key.
func ToOwner[T any](s Sink[T], key func(T) Hash) *Route[T] {
	return spread(&Route[T]{sink: s, kind: toOwner, key: key})
}

// ToLessUsed sends each tuple to one of two tasks fixed by its key.
func ToLessUsed[T any](s Sink[T], key func(T) Hash) *Route[T] {
	return spread(&Route[T]{sink: s, kind: toLessUsed, key: key, used: make([]uint64, len(s.Tasks))})
}

// ToChosen sends each tuple to the tasks whose indexes choose returns.
func ToChosen[T any](s Sink[T], choose func(T) []int) *Route[T] {
	return &Route[T]{sink: s, kind: toChosen, choose: choose}
}

// spread saves the choice where there is only one task to choose.
func spread[T any](r *Route[T]) *Route[T] {
	if len(r.sink.Tasks) == 1 {
		r.kind = toFirst
	}
	return r
}

func (r *Route[T]) send(box *Outbox, v T) {
	n := len(r.sink.Tasks)
	switch r.kind {
	case toFirst:
	case toOwner:
		r.last = r.key(v).Owner(n)
	case toShuffled:
		if r.left == 0 || r.rests != box.rests {
			r.reshuffle(box)
		}
		r.left--
	case toLessUsed:
		h := r.key(v)
		r.last = h.Owner(n)
		if other := h.runnerUp(n); r.used[other] < r.used[r.last] {
			r.last = other
		}
		r.used[r.last]++
	case toChosen:
		r.chosen = r.choose(v)
		for _, task := range r.chosen {
			r.sink.send(task, v)
		}
		return
	}
	if r.sink.put != nil {
		r.sink.put(r.last, v)
	} else {
		r.sink.buffers[r.last].Put(v)
	}
}

const (
	shuffleChoices = 8
	// strideWork is how much work a task is given before the sender chooses again.
	strideWork = 200 * time.Microsecond
	// unmeasured stands for the service time of a task that has finished nothing yet.
	unmeasured = time.Millisecond
)

// reshuffle picks the task with the least work waiting, and how many tuples it
// gets in a row. Strides start at one after each rest, so that a few tuples
// always run side by side, and stay at one for slow tasks.
func (r *Route[T]) reshuffle(box *Outbox) {
	if r.rests != box.rests {
		r.rests, r.streak = box.rests, 0
	}
	n := len(r.sink.queues)
	var least, service time.Duration
	for k := range min(n, shuffleChoices) {
		task := (r.turn + k) % n
		q := r.sink.queues[task]
		each := q.Service()
		if each == 0 {
			each = unmeasured
		}
		if load := time.Duration(q.Backlog()+r.sink.unsent(task)) * each; k == 0 || load < least {
			r.last, least, service = task, load, each
		}
		if least == 0 {
			break
		}
	}
	r.turn = (r.last + 1) % n
	r.left = max(min(int(strideWork/service), r.streak/n), 1)
	r.streak += r.left
}
