package multilang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/multilang/internal/pace"
	"github.com/gale/gale/multilang/internal/wire"
)

const (
	// After a crash this many tuples go one by one, so that the next is blamed on the right one.
	waryTuples = 2 * pace.Ceiling
	remembered = 1024
	noProbe    = -1
)

// boltChild is the record of what one subprocess has been sent.
//
// A tuple's id is its number from the pacer. Ticks are numbered too, and sent
// with a minus sign; a heartbeat has that of the tuple before it. So every id that
// comes back says how far the child has read, and only tuples need an entry.
type boltChild[A any] struct {
	bolt    *boltHost[A]
	session *session

	// Guarded by bolt.mu.
	pacer *pace.Pacer
	held  map[int64]heldTuple[A]
	// gone has the latest tuples to leave held, so that the engine can judge a late use of one.
	gone   [remembered]heldTuple[A]
	probed int64 // the last tuple before the heartbeat that is unanswered, or noProbe
	// inHand says that the child was last heard working on, or failing, the last tuple reached.
	inHand bool

	// For the listening goroutine only.
	anchors []A
	acked   bool
	asks    bool // it has waited for task ids, and may be about to again
}

type heldTuple[A any] struct {
	id      int64
	anchor  A
	spoiled error // why its ack must count as a fail
}

func newBoltChild[A any](b *boltHost[A], s *session, budget time.Duration, afterCrash bool) *boltChild[A] {
	var wary int64
	if afterCrash {
		wary = waryTuples
	}
	return &boltChild[A]{bolt: b, session: s, pacer: pace.New(budget, wary), held: map[int64]heldTuple[A]{}, probed: noProbe}
}

func (c *boltChild[A]) hasRoom() bool { return c.pacer.HasRoom() && c.session.out.Unsent() < maxUnsent }

func (c *boltChild[A]) admit(anchor *A) (id int64) {
	id = c.pacer.Send(time.Since(c.bolt.epoch))
	if anchor == nil {
		return -id
	}
	c.held[id] = heldTuple[A]{id: id, anchor: *anchor}
	return id
}

// probe sends a heartbeat, unless one is unanswered.
func (c *boltChild[A]) probe() {
	if c.probed == noProbe {
		c.probed = c.pacer.Sent()
		c.session.out.Send(fmt.Appendf(nil, `{"id":"%d","comp":null,"stream":%q,"task":-1,"tuple":[]}`, -c.probed, wire.HeartbeatStream))
	}
}

// beat sends the regular heartbeat, and forgets tuples that no message waits for.
func (c *boltChild[A]) beat() {
	c.bolt.mu.Lock()
	defer c.bolt.mu.Unlock()
	c.probe()
	for id, tuple := range c.held {
		if id <= c.pacer.Reached() && c.bolt.out.Expired(tuple.anchor) {
			c.release(tuple)
		}
	}
}

func (c *boltChild[A]) release(tuple heldTuple[A]) {
	delete(c.held, tuple.id)
	c.gone[tuple.id%remembered] = tuple
}

func (c *boltChild[A]) reach(n int64, inHand bool) {
	if n >= c.pacer.Reached() {
		c.inHand = inHand
	}
	if n > c.probed { // it has passed over the heartbeat
		c.probed = noProbe
	}
	c.pacer.Reach(n, time.Since(c.bolt.epoch))
}

// find looks up an id from the child. The tuple is zero, and so untracked, for a
// tick or heartbeat. It is not known if it left too long ago.
func (c *boltChild[A]) find(text json.RawMessage, inHand bool) (tuple heldTuple[A], known bool, err error) {
	id, err := strconv.ParseInt(string(bytes.Trim(text, `"`)), 10, 64)
	if sent := c.pacer.Sent(); err != nil || id > sent || id < -sent {
		return tuple, false, fmt.Errorf("it named the tuple %s, which it was never sent", wire.Excerpt(text))
	}
	c.reach(max(id, -id), inHand && id > 0)
	if id <= 0 {
		if -id == c.probed && !inHand {
			c.probed = noProbe
		}
		return tuple, true, nil
	}
	if tuple, known = c.held[id]; !known {
		tuple = c.gone[id%remembered]
	}
	return tuple, tuple.id == id, nil
}

// listen carries out the child's commands.
func (c *boltChild[A]) listen() error {
	for previous := ""; ; {
		if c.session.in.Idle() {
			c.bolt.out.Flush() // the task's goroutine may be waiting for room, and so cannot
			ring(c.bolt.changed)
			c.letOutputGather()
		}
		m, err := c.session.read()
		if err != nil {
			return err
		}
		switch m.Command {
		case "emit":
			err = c.emit(m)
		case "ack", "fail":
			err = c.settle(m)
		case "sync":
			// pystorm follows each error with a sync, whether or not it has come to a heartbeat.
			c.sync(!m.Busy && previous != "error")
		default:
			c.session.note(m) // Storm ignores a command that it does not know
		}
		if err != nil {
			return err
		}
		previous = m.Command
	}
}

// letOutputGather pauses while the child has plenty to do. Children write each
// message by itself, and waking for each one would cost both sides more than the work.
func (c *boltChild[A]) letOutputGather() {
	const pause = time.Millisecond
	c.bolt.mu.Lock()
	work := c.pacer.Work()
	c.bolt.mu.Unlock()
	if work >= 3*pause && !c.asks {
		time.Sleep(pause)
	}
}

func (c *boltChild[A]) sync(caughtUp bool) {
	c.bolt.mu.Lock()
	defer c.bolt.mu.Unlock()
	if c.probed > c.pacer.Reached() && caughtUp {
		c.reach(c.probed, false)
	}
	c.probed = noProbe
	ring(c.bolt.changed)
}

func (c *boltChild[A]) emit(m *wire.Message) error {
	e, unfit := c.bolt.emissionOf(m)
	if e == nil {
		return unfit
	}
	live, err := c.findAnchors(m.Anchors, unfit)
	if err != nil {
		return err
	}
	var tasks []int
	switch {
	case unfit != nil:
		c.bolt.task.ReportError(unfit)
	case live && !e.stream.unwired:
		tasks = c.bolt.out.Emit(e, c.anchors)
	}
	if e.wantsTasks {
		c.asks = true
		return c.session.answerEmit(tasks)
	}
	return nil
}

// findAnchors sets c.anchors, and spoils them if the emit is unfit. An emit whose
// anchors are all long gone is not live: their messages have ended.
func (c *boltChild[A]) findAnchors(ids wire.Anchors, unfit error) (live bool, err error) {
	c.bolt.mu.Lock()
	defer c.bolt.mu.Unlock()
	c.anchors = c.anchors[:0]
	for _, id := range ids {
		tuple, known, err := c.find(id, true)
		if err != nil {
			return false, err
		}
		if known {
			c.anchors = append(c.anchors, tuple.anchor)
		}
		if _, held := c.held[tuple.id]; held && known && unfit != nil {
			tuple.spoiled = gale.Permanent(unfit)
			c.held[tuple.id] = tuple
		}
	}
	return len(ids) == 0 || len(c.anchors) > 0, nil
}

var errFailed = errors.New("multilang: the subprocess failed the tuple")

func (c *boltChild[A]) settle(m *wire.Message) error {
	failed := m.Command == "fail"
	c.bolt.mu.Lock()
	tuple, known, err := c.find(m.ID, failed)
	if known = known && tuple.id != 0; known {
		c.release(tuple)
	}
	c.bolt.mu.Unlock()
	ring(c.bolt.changed)
	switch {
	case !known:
	case tuple.spoiled != nil:
		c.bolt.out.Fail(tuple.anchor, tuple.spoiled)
	case failed && c.session.lastError != "":
		c.bolt.out.Fail(tuple.anchor, fmt.Errorf("%w; it reported: %s", errFailed, c.session.lastError))
	case failed:
		c.bolt.out.Fail(tuple.anchor, errFailed)
	default:
		c.bolt.out.Ack(tuple.anchor)
		c.acked, c.session.lastError = true, ""
	}
	return err
}

// failHeld fails the tuples of a child that has gone. Those that it cannot have
// read use up no attempt, or one poison tuple would take its neighbours with it.
func (c *boltChild[A]) failHeld(cause error) {
	lastSuspect := c.pacer.Reached()
	if !c.inHand {
		lastSuspect++
	}
	for _, id := range slices.Sorted(maps.Keys(c.held)) {
		if id <= lastSuspect {
			c.bolt.out.Fail(c.held[id].anchor, cause)
		} else {
			c.bolt.out.Fail(c.held[id].anchor, gale.Outage(cause))
		}
	}
}
