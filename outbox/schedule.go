package outbox

import (
	"container/heap"
	"slices"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/txn"
)

// An effect that fails waits by itself, and holds back only its key. After a run of
// failures the destination counts as down, and gets one call at a time until one succeeds.
const (
	firstWait   = 100 * time.Millisecond
	longestWait = 10 * time.Second
	downAfter   = 8 // failures in a row
)

// The effects that a schedule holds, so that some keys can pass others that are stuck.
const (
	maxHeld      = 100_000
	maxHeldBytes = 64 << 20
)

// schedule decides which call comes next. It has no goroutine, clock or I/O.
type schedule struct {
	inFlight, maxInFlight int

	parcels         []*heldParcel // that the store has, in order
	changed         []*heldParcel
	held, heldBytes int

	last    map[string]*call // of each key that has a call which is not done
	ready   []*call          // each the first of its key
	waiting callHeap         // likewise, after a failure

	failures  int       // in a row
	nextProbe time.Time // while it is down
	notBefore time.Time // as the destination has asked
}

type heldParcel struct {
	id      parcelID
	number  int64
	written time.Time
	bytes   int
	calls   []*call // of the effects that the store has
	changed bool
}

type call struct {
	entry
	parcel *heldParcel
	next   *call // of its key
	due    time.Time
	done   bool // with a cause, it was refused
}

func (c *call) delivery() Delivery { return Delivery{c.Effect, c.parcel.id.name(c.place), c.tries} }

func newSchedule(inFlight int) *schedule {
	return &schedule{maxInFlight: inFlight, last: map[string]*call{}}
}

func (s *schedule) hasRoom() bool { return s.held < maxHeld && s.heldBytes < maxHeldBytes }

// add takes the parcel after the last. After an error the schedule is of no use.
func (s *schedule) add(stored txn.Parcel) (err error) {
	p := &heldParcel{number: stored.Number, written: stored.Written, bytes: len(stored.Data)}
	if p.id, err = scanParcel(stored, func(e entry) { p.calls = append(p.calls, &call{entry: e, parcel: p}) }); err != nil {
		return err
	}
	for _, c := range p.calls {
		if before := s.last[string(c.Key)]; before != nil {
			before.next = c
		} else {
			s.ready = append(s.ready, c)
		}
		if len(c.Key) > 0 {
			s.last[string(c.Key)] = c
		}
	}
	s.parcels, s.held, s.heldBytes = append(s.parcels, p), s.held+len(p.calls), s.heldBytes+p.bytes
	return nil
}

// start returns a call to make now. Without one it returns when to ask again, or zero if only an event can bring one.
func (s *schedule) start(now time.Time) (*call, time.Time) {
	for len(s.waiting) > 0 && !s.waiting[0].due.After(now) {
		s.ready = append(s.ready, heap.Pop(&s.waiting).(*call))
	}
	down := s.failures >= downAfter
	switch {
	case s.inFlight >= s.maxInFlight || down && s.inFlight > 0 || len(s.ready)+len(s.waiting) == 0:
		return nil, time.Time{}
	case len(s.ready) == 0:
		return nil, s.waiting[0].due
	case now.Before(s.notBefore):
		return nil, s.notBefore
	case down && now.Before(s.nextProbe):
		return nil, s.nextProbe
	}
	c := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	s.inFlight++
	c.tries++
	return c, time.Time{}
}

// finish ends a call that was delivered, or with a cause refused.
func (s *schedule) finish(c *call, refusal error) {
	s.inFlight, s.failures, c.done = s.inFlight-1, 0, true
	if refusal != nil {
		c.cause = causeOf(refusal)
	}
	if c.next != nil {
		s.ready = append(s.ready, c.next)
	} else {
		delete(s.last, string(c.Key))
	}
	if p := c.parcel; !p.changed {
		p.changed, s.changed = true, append(s.changed, p)
	}
}

// fail has a call made again. Spread, from 0 to 1, shortens its wait by up to half. Pause is what the destination has asked for.
func (s *schedule) fail(c *call, now time.Time, spread float64, pause time.Duration) {
	s.inFlight--
	s.failures++
	wait := backoff.Delay(c.tries, firstWait, longestWait)
	c.due = now.Add(wait - time.Duration(spread*float64(wait/2)))
	heap.Push(&s.waiting, c)
	s.nextProbe = now.Add(backoff.Outage(s.failures - downAfter + 1))
	if until := now.Add(pause); until.After(s.notBefore) {
		s.notBefore = until
	}
}

// takeChanges forgets the calls that are done, and returns what the store must do about
// them. All go together, so that the store never keeps an effect without the later ones of its key.
func (s *schedule) takeChanges() (changes []txn.ParcelChange, oldest time.Time) {
	for _, p := range s.changed {
		change := repacking{p.id, txn.ParcelChange{Number: p.number, Was: len(p.calls)}}
		for _, c := range p.calls {
			if !c.done {
				change.keep(&c.entry)
			} else if c.cause != nil {
				change.refuse(&c.entry)
			}
		}
		p.calls, p.changed = slices.DeleteFunc(p.calls, func(c *call) bool { return c.done }), false
		if s.held -= change.Was - change.Left; change.Left == 0 {
			s.heldBytes -= p.bytes
		}
		changes = append(changes, change.ParcelChange)
	}
	s.changed, s.parcels = nil, slices.DeleteFunc(s.parcels, func(p *heldParcel) bool { return len(p.calls) == 0 })
	if len(s.parcels) > 0 {
		oldest = s.parcels[0].written
	}
	return changes, oldest
}

// callHeap has the call that is due first on top.
type callHeap []*call

func (h callHeap) Len() int           { return len(h) }
func (h callHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }
func (h callHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *callHeap) Push(c any)        { *h = append(*h, c.(*call)) }

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return c
}
