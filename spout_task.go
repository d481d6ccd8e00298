package gale

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/ledger"
	"github.com/gale/gale/internal/window"
)

const (
	burstCalls = 512 // calls to Next between two readings of the clock and the mail
	minPoll    = time.Millisecond
	maxPoll    = 100 * time.Millisecond
	// A spout waits for its bolts only inside a call that emits more than this.
	// Otherwise it must stay free to deliver timeouts.
	runawayEmits = 16 * maxRoom
)

// spoutTask is the goroutine of one task of a spout.
type spoutTask[T, ID any] struct {
	spoutBook[ID]
	newInstance func(Task) (any, error)
	source      Spout[T, ID]
	out         *SpoutOutput[T, ID]
	burst       func() error

	began    bool
	active   bool
	stopping bool
	empty    int // calls to Next in a row that emitted nothing
	outages  int // the same, that failed with an outage
	spilled  bool
}

// stopper is a spout with input in hand that it must emit before it stops.
type stopper[T, ID any] interface {
	stop(out *SpoutOutput[T, ID])
	// finish emits what came too late for stop. All else is settled by then.
	finish(out *SpoutOutput[T, ID])
}

func newSpoutTask[T, ID any](n *node, index int, newInstance func(Task) (any, error)) {
	r, s := n.run, &spoutTask[T, ID]{newInstance: newInstance}
	owner, graves := len(r.mailboxes), new(ledger.Graves)
	s.mailbox, s.ledger = flow.NewMailbox(), ledger.New(owner, max(len(r.bolts), 1), graves)
	r.mailboxes, r.graves = append(r.mailboxes, s.mailbox), append(r.graves, graves)
	r.owners, s.refused = append(r.owners, &s.task), map[uint32]*refusal{}
	s.deadline = n.hasDeadline()
	s.ledger.RenewOnProgress = !s.deadline
	s.init(n, index, flow.NewSpoutOutbox(), s.mailbox.Bell, s)
	s.burst, s.ackBatch = s.callNext, s.ackDone
	s.box.Crowded = func() {
		if s.spilled = true; s.box.Emitted()-s.callFrom > runawayEmits {
			s.box.WaitRoom()
		}
	}

	s.fixedLimit = valueOr(n.effective.maxPending, 0)
	switch {
	case n.coordinator:
		s.fixedLimit, s.scopes = maxMaxPending, map[uint32]ledger.Root{}
	case s.fixedLimit == 0:
		widest := 1
		for _, bolt := range n.reach {
			widest = max(widest, len(bolt.taskIDs))
		}
		floor := (widest + len(n.taskIDs) - 1) / len(n.taskIDs)
		s.window = window.New(floor, cmp.Or(s.info.MessageTimeout, defaultMessageTimeout))
	}
}

func (s *spoutTask[T, ID]) work() {
	if s.prepareSpout() && s.run.awaitStart(&s.task) {
		s.began = true
		for !s.run.aborted() && s.step() {
		}
	}
}

func (s *spoutTask[T, ID]) cleanUp() {
	if s.began {
		if s.run.aborted() {
			s.obey() // input that the spout has in hand must be accounted for
		}
		s.run.unfinished.Add(int64(s.failRest()))
		s.publish()
	}
	s.box.Flush()
	s.setDry(true)
	s.run.record(s.closeInstance())
}

func (s *spoutTask[T, ID]) prepareSpout() bool {
	if !s.prepare(s.newInstance) {
		return false
	}
	s.source = s.instance.(Spout[T, ID])
	s.listener = s.source
	s.out = handleFor(&s.task, DefaultStream, func(p port[T]) *SpoutOutput[T, ID] { return &SpoutOutput[T, ID]{port: p, book: &s.spoutBook} })
	s.retrying = !s.node.coordinator && (s.settings.retry != nil || s.settings.deadLetters != nil)
	if s.retrying {
		s.retry = new(valueOr(s.settings.retry, RetryPolicy{}).withDefaults())
	}
	for _, q := range s.box.Targets() {
		q.Watch(s.bell)
	}
	if coordinator, ok := s.instance.(hook.Coordinator); ok {
		s.reports.Lock()
		s.spout.coordinator = coordinator
		s.reports.Unlock()
	}
	return true
}

// step does one round of work, or waits for some. It reports false when the task is done.
func (s *spoutTask[T, ID]) step() bool {
	// The clock is read first: a message times out only if its acks had not come by then.
	s.now = s.run.clock()
	s.ledger.Stamp(s.now)
	s.callFrom = s.box.Emitted()
	s.obey()
	busy := s.readMail()
	s.inspect()
	s.limited = false
	wake := s.probe()
	wake = min(wake, s.retryDue())

	if s.wantsNext() && s.isDue() && s.room() > 0 && !s.blocked() {
		s.setDry(false)
		s.next()
		busy = true
	}
	s.limited = s.limited || s.wantsNext() && s.ledger.Len() >= s.limit()
	wake = min(wake, s.adjustLimit())
	s.publish()

	exhausted := s.eof || s.broken || s.stopping && !s.node.coordinator
	if exhausted && s.ledger.Len() == 0 && s.waiting.len() == 0 {
		s.stopping = s.stopping || !s.node.coordinator
		s.setActive(false)
		if source, ok := s.instance.(stopper[T, ID]); ok && delivers(s.run.stopping) {
			s.box.Flush()
			s.setDry(true)
			if _, err := s.callUnwatched(inRead, func() error { source.finish(s.out); return nil }); err != nil {
				s.breakDown(inNext, err)
			}
		}
		return s.ledger.Len() > 0 || s.waiting.len() > 0 // either may have emitted
	}
	if exhausted && !s.dry.Load() {
		s.box.Flush()
		s.setDry(true)
	}
	if busy || wake <= s.now {
		s.flushIfDue(s.now)
	} else {
		s.rest(wake)
	}
	return true
}

// obey follows the topology's pauses and its stop.
func (s *spoutTask[T, ID]) obey() {
	if !s.stopping && delivers(s.run.stopping) {
		s.stopping = true
		s.tell(inNext, func() error {
			switch source := s.instance.(type) {
			case stopper[T, ID]:
				source.stop(s.out)
			case hook.Coordinator:
				source.Stop()
				s.wakeAt = 0
			}
			return nil
		})
	}
	s.setActive(!s.stopping && !s.run.topology.paused.Load())
}

func (s *spoutTask[T, ID]) setActive(active bool) {
	if s.active == active {
		return
	}
	s.active, s.wakeAt = active, 0
	if a, ok := s.instance.(Activator[T, ID]); ok && !s.broken {
		s.tell(inToggle, func() error {
			if active {
				return a.Activate(s.calls.ctx, s.out)
			}
			return a.Deactivate(s.calls.ctx, s.out)
		})
	}
}

func (s *spoutTask[T, ID]) setDry(dry bool) {
	if s.dry.Load() != dry {
		if s.dry.Store(dry); dry {
			s.run.waveBell.Ring()
		}
	}
}

func (s *spoutTask[T, ID]) wantsNext() bool {
	return (s.active || s.node.coordinator) && !s.eof && !s.broken
}

func (s *spoutTask[T, ID]) blocked() bool { return !s.node.coordinator && s.box.Blocked() }

func (s *spoutTask[T, ID]) isDue() bool {
	if s.now < s.wakeAt && s.signal != nil && delivers(s.signal) {
		s.wakeAt = 0
	}
	return s.now >= s.wakeAt
}

// next runs a burst of calls to Next, and decides when the next one is due.
func (s *spoutTask[T, ID]) next() {
	panicked, err := s.call(inNext, s.burst)
	if err != nil && !panicked && s.calls.cancelled.Load() {
		err = Outage(s.calls.explain(err))
	}
	if !panicked && !s.node.coordinator && errors.Is(err, ErrOutage) {
		s.outages++
		s.setOutage(err)
		s.wakeAt, s.signal = s.run.clock()+backoff.Outage(s.outages), nil
		return
	}
	if s.outages > 0 {
		s.outages = 0
		s.setOutage(nil)
	}
	switch {
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a broken connection, not the end of input
		s.eof = true
	case err != nil:
		if !s.run.aborted() || !errors.Is(err, s.ctx.Err()) {
			s.breakDown(inNext, err)
		}
	case s.asked:
	case s.empty > 0:
		s.wakeAt = s.now + backoff.Delay(s.empty, minPoll, maxPoll)
	default:
		s.wakeAt = 0
	}
}

func (s *spoutTask[T, ID]) callNext() error {
	s.spilled = false
	for range burstCalls {
		s.asked, s.wakeAt, s.signal = false, never, nil
		s.callFrom = s.box.Emitted()
		rejected := s.waiting.added
		if err := s.source.Next(s.calls.ctx, s.out); err != nil {
			return err
		}
		if s.box.Emitted() == s.callFrom && s.waiting.added == rejected {
			s.empty++
			s.signs.Add(1)
			return nil
		}
		if s.empty = 0; s.asked || s.spilled || s.box.Slow() || s.room() <= 0 {
			break
		}
	}
	return nil
}

func (s *spoutTask[T, ID]) rest(wake time.Duration) {
	s.box.Rest()
	now := s.run.clock()
	s.ledger.Stamp(now)
	if s.ledger.Len() > 0 || s.inspected {
		wake = min(wake, s.nextInspection)
	}
	var signal <-chan struct{}
	if s.wantsNext() && s.room() > 0 && !s.blocked() {
		wake, signal = min(wake, s.wakeAt), s.signal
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

func (s *spoutTask[T, ID]) publish() {
	s.pending.Store(uint64(s.ledger.Len() + s.waiting.len()))
	s.spout.retrying.Store(uint64(s.waiting.len()))
	if !s.node.coordinator {
		s.spout.limit.Store(uint64(s.limit()))
	}
}

func (n *node) wasDownSince(then time.Duration) bool {
	return slices.ContainsFunc(n.tasks, func(t *task) bool { return t.wasDownSince(then) })
}
