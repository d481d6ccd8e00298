package engine

// Basic bolts form chains as they run. When a task has executed some tuples and a
// cheap receiver is at rest, the task's goroutine borrows that receiver, executes what
// was just emitted, and goes on to the receiver's receiver. The tuples stay in one
// core's cache, no goroutine is woken, and the ledgers hear only of the chain's ends.
//
// This happens between calls, never inside Emit. So each bolt has its own calls,
// clock and outbox as ever, and when a borrowed bolt blocks, nothing but the
// goroutine is stuck in it: the task that started the trip goes on with a new one.

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
)

const (
	// longestChain is in bolts. A longer one would hold a spout back while cores are idle.
	longestChain = 6
	// longestTrip is how long a task lends its goroutine before it takes a new one.
	longestTrip = 2 * time.Millisecond
	// fewestForTrip is how many tuples pay for a trip's timer, which may wake a thread.
	fewestForTrip = 64
	// longestStride is the most tuples that a task executes before it hands over.
	longestStride = 1024

	// A bolt is cheap if a tuple takes it about as long as passing one to another
	// core does. With a core for every task, less is to be gained by sharing one.
	cheapTuple       = 40 * time.Nanosecond
	cheapTupleIfRoom = 12 * time.Nanosecond
	cheapWaking      = 2 * time.Microsecond
	// triedUpTo is the most time per tuple at which a bolt is given a try. On its own
	// goroutine a cheap one takes longer, as its input comes from another core.
	triedUpTo = time.Microsecond

	// One stall may be the machine's, and a queue would have let the sender go on
	// for only so long. So it counts for no more than this.
	mostCharge = 400 * time.Microsecond

	firstCredit, mostCredit = 200 * time.Microsecond, 2 * time.Millisecond
	shortestBan, longestBan = 2 * time.Millisecond, time.Second
)

// chaining is a bolt task's state as a link in chains.
type chaining struct {
	// seat has a token while the task's goroutine rests. Whoever takes it runs the task.
	seat     chan struct{}
	borrowed bool

	// As a sender.
	successors []successor
	stride     int // tuples to execute at a time, or 0 for a whole chunk
	rescue     *time.Timer
	giveUp     *time.Timer

	// As a receiver. Time under the allowance adds to the credit, and time over it
	// takes away. A task that runs out is not borrowed for a while.
	allowance time.Duration // for each tuple
	credit    time.Duration
	ban       time.Duration
	bannedTo  atomic.Int64
}

// successor is a task that another may borrow.
type successor struct {
	flow.Handover
	task *boltTask
	sole bool // no other component sends it tuples
}

// mayChain reports whether a bolt's tasks may borrow another's: no key or rule decides the way.
func (n *node) mayChain(to *node) bool {
	fed := false
	for _, e := range to.inputs {
		if e.source == n {
			if fed = true; len(to.taskIDs) > 1 && e.grouping != GroupingShuffle {
				return false
			}
		}
	}
	return fed && n.addedAs == KindBasicBolt && to.addedAs == KindBasicBolt
}

// planChains gives each bolt its place in the longest chain that can lead to it.
func (g *graph) planChains() {
	for _, bolt := range g.bolts {
		for _, e := range bolt.inputs {
			if e.source.mayChain(bolt) {
				bolt.place = max(bolt.place, e.source.place+1)
			}
		}
		bolt.place %= longestChain
	}
}

func (b *boltTask) findSuccessors() {
	if b.allowance, b.credit = cheapTuple, firstCredit; b.run.hasSpareCores {
		b.allowance = cheapTupleIfRoom
	}
	for _, bolt := range b.node.reach {
		if bolt.place == 0 || !b.node.mayChain(bolt) {
			continue
		}
		sole := !slices.ContainsFunc(bolt.inputs, func(e *edge) bool { return e.source != b.node && !e.source.isCoordinator() })
		for _, t := range bolt.tasks {
			b.successors = append(b.successors, successor{b.box.HandoverTo(t.queue, t.box), t.loop.(*boltTask), sole})
		}
	}
}

// isCheap reports whether the task is worth borrowing. Any goroutine may call it.
func (b *boltTask) isCheap(now time.Duration) bool {
	return !b.box.Eager() && int64(now) >= b.bannedTo.Load() && b.queue.Service() <= triedUpTo
}

func (b *boltTask) charge(tuples int, took time.Duration) {
	over := took - time.Duration(tuples)*b.allowance - cheapWaking
	if b.credit = min(b.credit-min(over, mostCharge), mostCredit); b.credit > 2*mostCharge {
		b.ban = 0
	} else if b.credit < 0 {
		b.credit, b.ban = firstCredit, min(max(2*b.ban, shortestBan), longestBan)
		b.bannedTo.Store(int64(b.now + b.ban))
	}
}

// strideEnd returns where in a chunk of n tuples to stop, starting from next.
func (c *chaining) strideEnd(next, n int) int {
	// A borrowed task takes more, since the rest would be left to its own goroutine.
	if rest := n - next; c.stride == 0 || rest < 2*c.stride || c.borrowed && rest < 3*c.stride {
		return n
	}
	return next + c.stride
}

// chooseSuccessor returns the cheap receiver with the most tuples waiting, or nil. It
// sets the stride so that the buffer does not fill, and so leave, inside a call.
func (b *boltTask) chooseSuccessor(did stretch) (best *successor) {
	b.stride = 0
	for i := range b.successors {
		if s := &b.successors[i]; s.task.isCheap(b.now) && (best == nil || s.Waiting() > best.Waiting()) {
			best = s
		}
	}
	if best == nil || b.box.Eager() || b.box.Blocked() {
		return nil
	}
	b.stride = min(max(best.Limit()/4*did.tuples/max(did.emits, 1), 1), longestStride)
	return best
}

// passOn follows a stretch of calls. It either sends what is due, or returns a
// receiver that it has borrowed and handed a chunk.
func (b *boltTask) passOn(did stretch) *boltTask {
	s := b.chooseSuccessor(did)
	due := b.borrowed || b.isFlushDue(b.now)
	if s != nil && b.isWorthHanding(s, due) {
		if b.borrow(s) {
			b.lastFlush = b.now
			return s.task
		}
		due = true
	}
	if due {
		b.lastFlush = b.now
		b.driver.exclusively(b.pace)
	}
	b.awaitRoom()
	if s != nil && s.sole && s.task.queue.Backlog() >= s.Limit()/2 {
		b.awaitRest(s.task)
	}
	return nil
}

func (b *boltTask) isWorthHanding(s *successor, due bool) bool {
	switch n := s.Waiting(); {
	case n >= s.Limit()/8:
		return true
	case b.borrowed:
		return n > 0
	default:
		return n >= fewestForTrip && (due || b.queue.Backlog() == 0)
	}
}

func (b *boltTask) borrow(s *successor) bool {
	next := s.task
	if !delivers(next.seat) {
		return false
	}
	free := !next.box.Eager() && !next.hasWork() && !next.driver.ready()
	if free && s.Make(b.driver.betweenRuns()) {
		return true
	}
	next.seat <- struct{}{}
	return false
}

// awaitRest lets a cheap receiver catch up. Kept busy, it could never be borrowed.
func (b *boltTask) awaitRest(next *boltTask) {
	if b.giveUp == nil {
		b.giveUp = time.NewTimer(never)
	}
	b.giveUp.Reset(flow.FlushEvery)
	b.box.Waits.Start()
	select {
	case <-next.seat:
		next.seat <- struct{}{}
	case <-b.giveUp.C:
	}
	b.box.Waits.Stop()
	b.giveUp.Stop()
	b.now = b.run.clock()
}

// trip runs the chain that starts with a borrowed task. It reports false if b has
// gone on with another goroutine meanwhile, and this one must leave it alone.
func (b *boltTask) trip(next *boltTask) (back bool) {
	if b.rescue == nil {
		b.rescue = time.AfterFunc(never, b.resume)
	}
	rescue, away := b.rescue, b.away
	*away = true
	b.rests.Start()
	rescue.Reset(longestTrip)
	for next != nil {
		next = next.runBorrowed()
	}
	if !rescue.Stop() {
		return false
	}
	*away = false
	b.endTrip()
	return true
}

// resume makes the timer's goroutine the task's.
func (b *boltTask) resume() {
	b.rescue = nil // the former goroutine has yet to stop it
	b.live(func() {
		b.endTrip()
		b.serve()
	})
}

func (b *boltTask) endTrip() {
	b.rests.Stop()
	b.now = b.run.clock()
	b.box.Wake()
	b.awaitRoom()
}

// runBorrowed executes the chunk that b was handed, and gives up b's seat. It
// returns the task that b has borrowed in turn, or nil.
func (b *boltTask) runBorrowed() (next *boltTask) {
	b.rests.Stop()
	b.borrowed, b.now = true, b.run.clock()
	b.box.Wake()
	returned := false
	defer func() {
		if !returned {
			b.abortForGoexit()
		}
		b.giveBack()
	}()
	var did stretch
	for b.driver.ready() {
		did = b.executeStretch()
		b.charge(did.tuples, did.took)
		if b.driver.betweenChunks() {
			b.box.Repay()
			break
		}
		if !b.box.Slow() || !b.isCheap(b.now) { // unless it only looked up for the watchdog
			break
		}
		b.box.Pace()
	}
	next, returned = b.passOn(did), true
	return next
}

// giveBack wakes the task's own goroutine if there is work left for it.
func (b *boltTask) giveBack() {
	b.box.Park()
	unfinished := b.driver.ready() || b.hasWork()
	b.askForDrainPass()
	b.borrowed = false
	b.rests.Start()
	b.seat <- struct{}{}
	if unfinished {
		b.bell.Ring()
	}
}
