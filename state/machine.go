package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// machine takes one key at a time through a batch. Keys do not affect each other,
// so their order is free. It has no goroutine, clock or I/O.
type machine[In, S, Out any] struct {
	f       *Func[In, S, Out]
	codec   *codec[S]
	key     Key[S, Out]
	waiting Timeline[In]
	time    event.Batch
	letters []gale.DeadLetter
}

// start takes up a batch's time.
func (m *machine[In, S, Out]) start(t event.Batch) {
	m.key.clock, m.key.ending = t.Clock, t.Watermark == event.EndOfTime
	if m.key.ending {
		t.Clock = event.EndOfTime
	}
	if m.f.ByClock {
		t.Before, t.Watermark = event.BeginningOfTime, t.Clock
	}
	m.time = t
}

// run gives the key its events, which it may reorder and change, and all that is due.
func (m *machine[In, S, Out]) run(events []*event.Of[In]) error {
	m.key.firstOutput, m.key.latestAt = len(m.key.output), event.BeginningOfTime
	if m.f.Order == InSourceOrder && !slices.IsSortedFunc(events, inSourceOrder) {
		slices.SortStableFunc(events, inSourceOrder)
	}
	for _, e := range events {
		if m.f.ByClock {
			e.Time, e.Watermark = m.key.clock, m.key.clock
		}
		if err := m.take(e); err != nil {
			return err
		}
	}
	for {
		if err := m.advance(m.time.Watermark); err != nil {
			return err
		}
		at := earliest(m.key.clockTimers)
		if at > m.time.Clock {
			m.expire(m.time.Watermark)
			return nil
		}
		m.key.clockTimers = slices.Delete(m.key.clockTimers, 0, 1)
		if err := m.fire(Timer{at, true}, m.time.Watermark); err != nil {
			return err
		}
	}
}

func letterOf(value any, cause error) gale.DeadLetter {
	letter := gale.DeadLetter{Value: value, Cause: cause}
	if placed, ok := value.(event.Placed); ok {
		letter.Origin = placed.Place()
	}
	return letter
}

func inSourceOrder[In any](a, b *event.Of[In]) int {
	if a.Watermark != b.Watermark {
		return cmp.Compare(a.Watermark, b.Watermark)
	}
	return a.ComparePlace(b.Stamp)
}

func (m *machine[In, S, Out]) take(e *event.Of[In]) error {
	switch {
	case e.Time < m.time.Before:
		m.letters = append(m.letters, letterOf(e.Value, fmt.Errorf("its time, %v, is behind the watermark, %v", e.Time, m.time.Before)))
		return nil
	case m.f.Order == InTimeOrder:
		m.waiting.Add(*e)
		return nil
	case m.f.Order == InSourceOrder:
		if err := m.advance(min(max(e.Watermark, m.time.Before), m.time.Watermark)); err != nil {
			return err
		}
	default:
		m.key.watermark = m.time.Before
	}
	return m.deliver(e)
}

// advance fires the timers that a watermark has reached, and delivers the waiting events that it has passed.
func (m *machine[In, S, Out]) advance(watermark event.Time) (err error) {
	k := &m.key
	for err == nil {
		switch timer, held := earliest(k.timers), m.waiting.Earliest(); {
		case timer <= watermark && timer <= held:
			if k.watermark, k.timers = watermark, append(k.timers[:0], k.timers[1:]...); m.f.Order != AnyOrder && !k.ending {
				k.watermark = timer
			}
			err = m.fire(Timer{At: timer}, timer)
		case held < watermark:
			e := m.waiting.Pop()
			k.watermark, e.Watermark = held, held+1
			err = m.deliver(&e)
		default:
			k.watermark = watermark
			return nil
		}
	}
	return err
}

func (m *machine[In, S, Out]) deliver(e *event.Of[In]) error {
	k := &m.key
	m.expire(e.Time)
	if e.Time < k.newest && len(k.timers)+len(k.clockTimers) == 0 && m.codec.isVacant(&m.key.Value) {
		k.newest = e.Time // as if a batch had ended, and the key had gone
	}
	k.newest, k.stamp, k.emits, k.firing = max(k.newest, e.Time), e.Stamp, 0, false
	err := m.f.OnEvent(k, *e)
	m.dropEmpty()
	if err != nil && errors.Is(err, gale.ErrPermanent) {
		m.letters = append(m.letters, letterOf(e.Value, err))
		return nil
	}
	return err
}

// fire calls OnTimer. A timer that was set in the past emits with the time of the batch before, so that it is not late.
func (m *machine[In, S, Out]) fire(t Timer, stampAt event.Time) error {
	k := &m.key
	if m.f.OnTimer == nil {
		return gale.Permanent(errors.New("a timer is due, and OnTimer is nil; set it"))
	}
	if stampAt == event.EndOfTime {
		stampAt = k.newest
	}
	m.expire(stampAt)
	k.stamp, k.emits, k.timer, k.firing = k.keyStamp(max(stampAt, m.time.Before)), 0, t, true
	err := m.f.OnTimer(k, t)
	m.dropEmpty()
	switch {
	case k.mistake != nil:
		err, k.mistake = gale.Permanent(k.mistake), nil
	case errors.Is(err, gale.ErrPermanent):
		m.letters = append(m.letters, gale.DeadLetter{Value: k.Name, Origin: "the timer at " + t.At.String(), Cause: err})
		return nil
	}
	return err
}

// dropEmpty makes a value that takes no room the zero value, as the end of a batch would.
func (m *machine[In, S, Out]) dropEmpty() {
	if m.codec.layout.nilable && m.codec.isVacant(&m.key.Value) {
		m.key.Value = *new(S)
	}
}

// expiry is the first time at which the key's value is gone, or Never.
func (m *machine[In, S, Out]) expiry() event.Time {
	if m.f.TTL == 0 || m.key.newest == event.BeginningOfTime {
		return event.Never
	}
	return m.key.newest.Add(m.f.TTL) + 1
}

func (m *machine[In, S, Out]) expire(now event.Time) {
	if now >= m.expiry() {
		m.key.Value, m.key.newest = *new(S), event.BeginningOfTime
	}
}

// next returns the watermark and the clock at which the key next has work to do.
func (m *machine[In, S, Out]) next() (due, wake event.Time) {
	due, wake = min(earliest(m.key.timers), m.expiry()), earliest(m.key.clockTimers)
	if m.waiting.Len() > 0 {
		due = min(due, m.waiting.Earliest()+1)
	}
	if m.f.ByClock {
		return event.Never, min(due, wake)
	}
	return due, wake
}
