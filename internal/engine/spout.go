package engine

import (
	"context"
	"errors"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// SpoutCalls are the methods of a spout's instance, with its output filled in.
type SpoutCalls[ID any] struct {
	Next     func(context.Context) error
	Listener Listener[ID]
	// Nil if the instance has none.
	Activate, Deactivate func(context.Context) error
	DeadLettered         func(ID, DeadLetter)
}

// Listener hears what became of a spout's messages.
type Listener[ID any] interface {
	Ack(ID)
	Fail(ID, error)
}

type spoutBinding[T, ID any] = func(instance any, out *SpoutOutput[T, ID]) SpoutCalls[ID]

// AddSpout adds a spout. Each task calls bind once, with its instance.
func AddSpout[T, ID any](t *Topology, c Component, bind func(instance any, out *SpoutOutput[T, ID]) SpoutCalls[ID]) Stream[T] {
	return add[T](t, &component{Component: c, addedAs: KindSpout, newTasks: func(n *node) {
		for i := range n.taskIDs {
			if n.kind == KindCoordinator {
				newCoordinatorTask(n, i, bind)
			} else {
				newSpoutTask(n, i, bind)
			}
		}
	}})
}

// spoutInstance is the part of a task that emits messages, whatever its loop.
type spoutInstance[T, ID any] struct {
	pendingMessages[ID]
	bind spoutBinding[T, ID]
	out  *SpoutOutput[T, ID]

	began    bool
	active   bool
	stopping bool
}

func (s *spoutInstance[T, ID]) setUp(n *node, index int, bind spoutBinding[T, ID], loop loop) {
	r, failed := n.run, new(ledger.FailedRoots)
	s.mailbox, s.ledger = flow.NewMailbox(), ledger.New(len(r.owners), max(len(r.bolts), 1), failed)
	r.mailboxes, r.failedRoots, r.owners = append(r.mailboxes, s.mailbox), append(r.failedRoots, failed), append(r.owners, &s.Task)
	s.init(n, index, flow.NewSpoutOutbox(), s.mailbox.Bell, loop)
	s.bind, s.ackBatch, s.refused = bind, s.ackDone, map[uint32]*refusal{}
	s.deadline, s.ledger.RenewOnProgress = n.hasDeadline(), !n.hasDeadline()
	s.box.Crowded = func() {}
}

func (s *spoutInstance[T, ID]) prepareSpout() bool {
	if !s.prepare() {
		return false
	}
	s.out = spoutOutput[T](&s.pendingMessages, DefaultStream)
	s.user = s.bind(s.instance, s.out)
	return true
}

func (s *spoutInstance[T, ID]) close() {
	if s.began {
		s.run.unfinished.Add(int64(s.failRest()))
		s.publish()
	}
	s.markDry()
	s.run.record(s.closeInstance())
}

// readClock comes first in a step: a message times out only if its acks had not come by then.
func (s *spoutInstance[T, ID]) readClock() {
	s.now = s.run.clock()
	s.ledger.Stamp(s.now)
	s.callFrom = s.box.Emitted()
}

// noteStop reports true once, when the run has begun to stop.
func (s *spoutInstance[T, ID]) noteStop() bool {
	news := !s.stopping && delivers(s.run.stopping)
	s.stopping = s.stopping || news
	return news
}

func (s *spoutInstance[T, ID]) followPause() {
	s.setActive(!s.stopping && !s.run.topology.paused.Load())
}

func (s *spoutInstance[T, ID]) setActive(active bool) {
	if s.active == active {
		return
	}
	s.active, s.wakeAt = active, 0
	toggle := s.user.Deactivate
	if active {
		toggle = s.user.Activate
	}
	if toggle != nil && !s.broken {
		s.tell(inToggle, func() error { return toggle(s.calls.ctx) })
	}
}

// markDry sends what is left, and tells the run that no new input is coming.
func (s *spoutInstance[T, ID]) markDry() {
	if !s.dry.Load() {
		s.box.Flush()
		s.dry.Store(true)
		s.run.drainBell.Ring()
	}
}

func (s *spoutInstance[T, ID]) nextFailed(err error) {
	if !s.run.aborted() || !errors.Is(err, s.ctx.Err()) {
		s.breakDown(inNext, err)
	}
}

// rest waits for mail, for a time on the run's clock, or for signal.
func (s *spoutInstance[T, ID]) rest(wake time.Duration, signal <-chan struct{}) {
	s.box.Rest()
	now := s.run.clock()
	s.ledger.Stamp(now)
	if s.ledger.Len() > 0 || s.inspected {
		wake = min(wake, s.nextInspection)
	}
	if wake > now {
		s.rests.Start()
		select {
		case <-s.bell:
		case <-s.alarmAt(wake, now):
		case <-signal:
			s.wakeAt = 0
		}
		s.rests.Stop()
	}
	s.box.Wake()
}

func (s *spoutInstance[T, ID]) publish() {
	s.box.PublishEmitted()
	s.pending.Store(uint64(s.ledger.Len() + s.waiting.len()))
	s.spout.retrying.Store(uint64(s.waiting.len()))
}
