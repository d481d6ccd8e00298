package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// boltDriver is the part of a bolt task that knows the bolt's kind and types.
type boltDriver interface {
	// adopt takes the instance.
	adopt(instance any) OptionalCalls
	// setUnanchored sets the root of what Tick or Drain emits with no anchor.
	setUnanchored(ledger.Root)
	// publish shows the stats what the calls so far have done.
	publish()
	// ready reports whether execute has anything to do.
	ready() bool
	// saturated, when not ready, reports whether input is waiting for the bolt to finish some tuples.
	saturated() bool
	execute() error
	progress() int
	betweenRuns() bool
	betweenChunks() bool
	// crashed deals with a panic if it came from Execute, and reports whether it did.
	crashed(cause error) bool
	failHeld(cause error) int
	sweep(now time.Duration, ending bool) (next time.Duration)
	settledAt(now time.Duration) time.Duration
	// exclusively runs f as the outbox's only writer.
	exclusively(f func())
	close()
}

// boltTask is the loop of one task of a bolt.
type boltTask struct {
	Task
	chaining
	driver      boltDriver
	scoped      bool          // its tuples belong to a coordinator's signals
	patience    time.Duration // the message timeout, or the default if there is none
	now         time.Duration
	policy      RetryPolicy // for tuples that belong to no message
	keepsValues bool        // tuples may come that the engine retries

	scopes    map[ledger.Root]callScope
	scopeRoot ledger.Root // of the last one used
	scope     callScope

	// Made once, so that the loop allocates nothing.
	execute           func() error
	flush, pace, park func()

	tick, drain func() error // nil if the instance has none
	tickEvery   time.Duration
	nextTick    time.Duration

	stalled time.Duration // spent waiting for an asynchronous bolt since it last took a tuple

	untold    bool // tuples came since the bolt was told that input is dry, or it never was
	toldOnce  bool
	executed  bool // any tuple, ever
	ending    bool
	pass      chan<- struct{} // to answer
	passAfter uint64          // when so many tuples are finished
}

// OptionalCalls are a bolt's optional methods, with its output filled in, or nil.
type OptionalCalls struct{ Tick, Drain func(context.Context) error }

func addBolt[In, Out any](t *Topology, c Component, kind string, in Input[In], newDriver func(*boltTask, *flow.Inbox[In]) boltDriver) Stream[Out] {
	return add[Out](t, &component{
		Component: c, addedAs: kind, links: in.links,
		newTasks: func(n *node) { newBoltTasks(n, newDriver) },
		control:  func(coordinator string) link { return controlLink[In](t, coordinator, c.Name) },
	})
}

func newBoltTasks[In any](n *node, newDriver func(*boltTask, *flow.Inbox[In]) boltDriver) {
	inboxes := make([]*flow.Inbox[In], len(n.taskIDs))
	for i := range inboxes {
		inboxes[i] = flow.NewInbox[In]()
		b := &boltTask{untold: true, scopes: map[ledger.Root]callScope{}}
		b.init(n, i, flow.NewBoltOutbox(n.column, n.run.mailboxes), inboxes[i].Bell, b)
		b.queue, b.passes = &inboxes[i].Queue, make(chan chan<- struct{}, 1)
		b.seat = make(chan struct{}, 1)
		b.scoped = slices.ContainsFunc(n.origins, (*node).isCoordinator)
		b.patience = cmp.Or(b.MessageTimeout, defaultMessageTimeout)
		b.driver = newDriver(b, inboxes[i])
		b.execute, b.flush, b.pace, b.park = b.driver.execute, func() { b.flushIfDue(b.now) }, b.box.Pace, b.box.Rest
	}
	n.newSink = func(box *flow.Outbox, link flow.Link) flow.AnySink {
		buffers := make([]*flow.SendBuffer[In], len(inboxes))
		for i, inbox := range inboxes {
			buffers[i] = flow.NewSendBuffer(box, inbox, link)
		}
		return flow.NewSink(buffers, n.taskIDs)
	}
}

// withRoot returns a call that gives root to what it emits with no anchor, or nil if call is.
func (b *boltTask) withRoot(root ledger.Root, call func(context.Context) error) func() error {
	if call == nil {
		return nil
	}
	return func() error {
		b.driver.setUnanchored(root)
		defer b.driver.setUnanchored(0)
		return call(b.calls.ctx)
	}
}

// learnFromUpstream reads what the other tasks have settled in prepare.
func (b *boltTask) learnFromUpstream() {
	b.policy = RetryPolicy{}.withDefaults()
	for _, n := range slices.Backward(b.run.nodes) {
		if !slices.Contains(n.reach, b.node) {
			continue
		}
		b.keepsValues = b.keepsValues || n.drains.Load()
		for _, t := range n.tasks {
			if t.retry != nil {
				b.policy, b.keepsValues = *t.retry, true
			}
		}
	}
}

func (b *boltTask) work() {
	if b.prepareBolt() && b.run.awaitStart(&b.Task) {
		b.learnFromUpstream()
		b.findSuccessors()
		b.now = b.run.clock()
		b.nextTick = after(b.now, b.tickEvery)
		b.serve()
	}
}

func (b *boltTask) serve() {
	for !b.run.aborted() && b.step() {
	}
}

func (b *boltTask) cleanUp() {
	b.driver.exclusively(b.box.Flush)
	if b.drain != nil && b.untold && b.executed && b.run.aborted() {
		b.run.record(Mark(fmt.Errorf("gale: %v: the run stopped before Drain could be called, so what the bolt had gathered is lost", b.node), ErrStopped))
	}
	<-b.turn
	b.run.record(b.closeInstance())
	b.driver.close()
	b.driver.publish()
	b.driver.exclusively(b.box.Flush)
}

func (b *boltTask) prepareBolt() bool {
	if !b.prepare() {
		return false
	}
	optional, drained := b.driver.adopt(b.instance), ledger.FromDrain
	if b.scoped || b.remote.Load() != nil { // these know no tuples of that sort
		drained = 0
	}
	b.tick, b.drain = b.withRoot(0, optional.Tick), b.withRoot(drained, optional.Drain)
	if b.tick == nil && valueOr(b.node.Settings.TickEvery, 0) > 0 {
		b.run.abort(b.errorIn(inPrepare, errNoTick))
		return false
	}
	if b.tickEvery = b.TickPeriod(); b.tickEvery == 0 {
		b.tick = nil
	}
	if b.drain != nil {
		b.node.drains.Store(true)
	}
	return true
}

var errNoTick = errors.New("it is given TickEvery but has no Tick method; add the method or drop the option")

// step does one piece of work, or waits for some. It reports false when the task is
// done, or has another goroutine.
func (b *boltTask) step() bool {
	// Read before the queue: once it is the task's turn, an empty queue stays empty.
	ending := delivers(b.turn)
	if ending && !b.ending {
		b.ending = true
		b.dropCancelledRetries()
	}
	wake := b.driver.sweep(b.now, ending)
	if b.tick != nil {
		if b.now >= b.nextTick {
			b.callOptional(inTick, b.tick)
			// Ticks keep their beat, and those missed are dropped.
			b.nextTick += (b.now-b.nextTick)/b.tickEvery*b.tickEvery + b.tickEvery
		}
		wake = min(wake, b.nextTick)
	}
	b.makeTaskCalls()
	wake = min(wake, b.answerDrainPass())
	if b.run.aborted() {
		return false
	}
	if b.driver.ready() {
		next := b.passOn(b.executeStretch())
		return next == nil || b.trip(next)
	}
	if ending && !b.hasWork() && !b.driver.saturated() {
		if b.tellDry(); b.driver.settledAt(b.now) <= b.now && !b.hasWork() {
			return false
		}
	}
	if due, _ := b.nextRetry(); !b.driver.saturated() {
		wake = min(wake, due)
	}
	b.rest(wake, ending)
	return true
}

// stretch is some calls to Execute with no look at the clock between them.
type stretch struct {
	tuples, emits int
	took          time.Duration
}

// executeStretch leaves the flush to its caller. By then the tuples count as finished,
// so a spout that answers an ack with an emit finds this task free.
func (b *boltTask) executeStretch() (did stretch) {
	start, waited, emitted := b.now, b.box.Waits.Total(), b.box.Published()
	b.untold, b.executed = true, true
	panicked, err := b.call(inExecute, b.execute)
	if panicked {
		b.recoverFrom(inExecute, err)
	}
	b.driver.publish()
	b.now = b.run.clock()
	if did.tuples = b.driver.progress(); did.tuples > 0 {
		did.took = max(b.now-start-(b.box.Waits.Total()-waited), 0) + b.stalled
		b.stalled = 0
		b.queue.Finish(did.tuples, did.took)
		b.latency.Add(did.took/time.Duration(did.tuples), did.tuples)
	}
	if len(b.successors) > 0 {
		b.box.PublishEmitted()
		did.emits = int(b.box.Published() - emitted)
	}
	return did
}

func (b *boltTask) awaitRoom() {
	if b.box.Blocked() {
		b.driver.exclusively(b.box.Flush)
		b.box.WaitRoom()
		b.now = b.run.clock()
	}
}

func (b *boltTask) callOptional(method *string, f func() error) {
	panicked, err := b.call(method, f)
	switch {
	case panicked:
		b.recoverFrom(method, err)
	case err != nil:
		b.blameHeld(method, b.calls.explain(err))
	}
	b.driver.publish()
	b.now = b.run.clock()
	b.driver.exclusively(b.flush)
}

// blameHeld deals with an error outside Execute. Nothing would redo a Drain that
// fails with no tuples held, so that error must not get lost.
func (b *boltTask) blameHeld(method *string, err error) {
	b.ReportError(err)
	if b.driver.failHeld(err) == 0 && method == inDrain {
		b.run.record(b.errorIn(method, err))
	}
}

// recoverFrom deals with a panic. The instance stays, with all that it has gathered.
func (b *boltTask) recoverFrom(method *string, cause error) {
	if !b.driver.crashed(cause) {
		b.blameHeld(method, cause)
	}
	if _, ok := errors.AsType[wiringError](cause); ok {
		b.run.abort(b.errorIn(method, cause))
	}
}

const shortBackoff = time.Second

// answerDrainPass tells the bolt that input is dry, if the run asks and all that was
// sent before has been executed. It returns when to try again.
func (b *boltTask) answerDrainPass() time.Duration {
	if b.pass == nil {
		select {
		case b.pass = <-b.passes:
			b.passAfter = b.queue.Pushed()
		default:
			return never
		}
	}
	if b.queue.Finished() < b.passAfter {
		return never
	}
	// After a passing fault, one Drain with the whole result is better than two.
	if due, excused := b.nextRetry(); due <= after(b.now, shortBackoff) && !excused && b.node.kind == KindBasicBolt {
		return due
	}
	b.tellDry()
	if at := b.driver.settledAt(b.now); at > b.now {
		return at
	}
	b.driver.exclusively(b.box.Flush)
	b.pass <- struct{}{}
	b.pass = nil
	return never
}

func (b *boltTask) tellDry() {
	if b.untold && b.drain != nil && b.instance != nil && !b.run.aborted() {
		b.untold, b.toldOnce = false, true
		b.callOptional(inDrain, b.drain)
	}
}

func (b *boltTask) askForDrainPass() {
	if b.untold && b.toldOnce {
		b.run.drainBell.Ring()
	}
}

func (b *boltTask) rest(wake time.Duration, ending bool) {
	b.driver.exclusively(b.park)
	b.askForDrainPass()
	turn := b.turn
	if ending {
		turn = nil
	}
	// Waiting for an asynchronous bolt to finish a tuple is work, not rest.
	saturated, start := b.driver.saturated(), b.now
	if !saturated {
		b.rests.Start()
	}
	alarm := b.alarmAt(wake, b.now)
	b.seat <- struct{}{}
	select {
	case <-b.bell:
	case <-alarm:
	case <-turn:
	}
	<-b.seat
	b.now = b.run.clock()
	if saturated {
		b.stalled += b.now - start
	} else {
		b.rests.Stop()
	}
	b.box.Wake()
}
