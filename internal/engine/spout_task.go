package engine

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/inflight"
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
	spoutInstance[T, ID]
	burst func() error

	empty   int // calls to Next in a row that emitted nothing
	outages int // the same, that failed with an outage
	spilled bool
}

// stopper is a spout with input in hand that it must emit before it stops.
type stopper[T, ID any] interface {
	stop(out *SpoutOutput[T, ID])
	// finish emits what came too late for stop. All else is settled by then.
	finish(out *SpoutOutput[T, ID])
}

func newSpoutTask[T, ID any](n *node, index int, bind spoutBinding[T, ID]) {
	s := new(spoutTask[T, ID])
	s.setUp(n, index, bind, s)
	s.burst = s.callNext
	s.box.Crowded = func() {
		if s.spilled = true; s.box.Emitted()-s.callFrom > runawayEmits {
			s.box.WaitRoom()
		}
	}
	if s.fixedLimit = valueOr(n.effective.MaxPending, 0); s.fixedLimit == 0 {
		widest := 1
		for _, bolt := range n.reach {
			widest = max(widest, len(bolt.taskIDs))
		}
		floor := (widest + len(n.taskIDs) - 1) / len(n.taskIDs)
		s.limiter = inflight.New(floor, cmp.Or(s.MessageTimeout, defaultMessageTimeout))
	}
}

func (s *spoutTask[T, ID]) work() {
	if !s.prepareSpout() {
		return
	}
	if s.retrying = s.settings.Retry != nil || s.settings.DeadLetters != nil; s.retrying {
		s.retry = new(s.RetryPolicy())
	}
	for _, q := range s.box.Targets() {
		q.Watch(s.bell)
	}
	if s.began = s.run.awaitStart(&s.Task); s.began {
		for !s.run.aborted() && s.step() {
		}
	}
}

func (s *spoutTask[T, ID]) cleanUp() {
	if s.began && s.run.aborted() {
		s.obey() // input that the spout has in hand must be accounted for
	}
	s.close()
}

// step does one round of work, or waits for some. It reports false when the task is done.
func (s *spoutTask[T, ID]) step() bool {
	s.readClock()
	s.obey()
	busy := s.readMail()
	s.inspect()
	s.limited = false
	wake := s.probe()
	wake = min(wake, s.retryDue())

	if s.mayCallNext() && s.isDue() {
		if s.dry.Load() {
			s.dry.Store(false)
		}
		s.next()
		busy = true
	}
	s.limited = s.limited || s.wantsNext() && s.ledger.Len() >= s.limit()
	wake = min(wake, s.adjustLimit())
	s.publish()
	s.spout.limit.Store(uint64(s.limit()))

	if s.eof || s.broken || s.stopping {
		if s.unsettled() == 0 {
			s.finish()
			return s.unsettled() > 0
		}
		s.markDry()
	}
	switch {
	case busy || wake <= s.now:
		s.flushIfDue(s.now)
	case s.mayCallNext():
		s.rest(min(wake, s.wakeAt), s.signal)
	default:
		s.rest(wake, nil)
	}
	return true
}

// obey follows the topology's pauses and its stop.
func (s *spoutTask[T, ID]) obey() {
	if s.noteStop() {
		if source, ok := s.instance.(stopper[T, ID]); ok {
			s.tell(inNext, func() error { source.stop(s.out); return nil })
		}
	}
	s.followPause()
}

// finish makes the last calls, which may still emit.
func (s *spoutTask[T, ID]) finish() {
	s.stopping = true
	s.setActive(false)
	if source, ok := s.instance.(stopper[T, ID]); ok && delivers(s.run.stopping) {
		s.markDry()
		if _, err := s.callUnwatched(inRead, func() error { source.finish(s.out); return nil }); err != nil {
			s.breakDown(inNext, err)
		}
	}
}

func (s *spoutTask[T, ID]) wantsNext() bool { return s.active && !s.eof && !s.broken }

func (s *spoutTask[T, ID]) mayCallNext() bool {
	return s.wantsNext() && s.room() > 0 && !s.box.Blocked()
}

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
		err = Mark(s.calls.explain(err), ErrOutage)
	}
	if !panicked && errors.Is(err, ErrOutage) {
		s.outages++
		s.SetOutage(err)
		s.wakeAt, s.signal = s.run.clock()+backoff.Outage(s.outages), nil
		return
	}
	if s.outages > 0 {
		s.outages = 0
		s.SetOutage(nil)
	}
	switch {
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a broken connection, not the end of input
		s.eof = true
	case err != nil:
		s.nextFailed(err)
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
		if err := s.user.Next(s.calls.ctx); err != nil {
			return err
		}
		if s.box.Emitted() == s.callFrom && s.waiting.added == rejected {
			s.empty++
			s.heartbeats.Add(1)
			return nil
		}
		if s.empty = 0; s.asked || s.spilled || s.box.Slow() || s.room() <= 0 {
			break
		}
	}
	return nil
}
