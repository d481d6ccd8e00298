package outbox

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// settleEvery is how long finished calls wait to share a write to the store. A crash repeats them.
const settleEvery = 100 * time.Millisecond

// calls drives the schedule of one outbox. Its loop never blocks: each call and
// each use of the store runs on a goroutine, which hands its outcome back as a function.
type calls struct {
	*relay
	outbox   txn.Outbox
	schedule *schedule
	outcomes chan func() // with room for all that can be running

	after             int64 // the last parcel that was read
	readAt            int64 // the version up to which all are, or -1
	reading, settling bool
	nextSettle        time.Time
	err               error // of the store; nothing starts after it
}

// call returns nil when the relay is to end, or an inherited outbox is empty.
func (r *relay) call(outbox txn.Outbox) error {
	c := &calls{relay: r, outbox: outbox, schedule: newSchedule(r.box.inFlight), outcomes: make(chan func(), r.box.inFlight+2), readAt: -1}
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for leave, starting := r.leave, r.starting.Done(); ; {
		s, now := c.schedule, time.Now()
		stopped := c.err != nil || starting == nil || leave == nil && r.failing()
		wake := now.Add(time.Hour)
		if !stopped {
			c.readMore()
			wake = cmp.Or(c.startCalls(now), wake)
		}
		if len(s.changed) > 0 && !c.settling && c.err == nil {
			if s.inFlight == 0 && (stopped || len(s.ready)+len(s.waiting) == 0) || !now.Before(c.nextSettle) {
				c.settleChanges(now)
			} else if c.nextSettle.Before(wake) {
				wake = c.nextSettle
			}
		}
		if s.inFlight == 0 && !c.reading && !c.settling {
			empty := s.held == 0 && !stopped
			if empty && !outbox.Inherited {
				r.empty(c.readAt)
			}
			if stopped || empty && (outbox.Inherited || leave == nil) {
				return c.err
			}
		}
		alarm.Reset(wake.Sub(now))
		select {
		case outcome := <-c.outcomes:
			outcome()
		case <-r.bell:
		case <-alarm.C:
		case <-leave:
			leave = nil
		case <-starting:
			starting = nil
		case <-r.storing.Done(): // a call may ignore its context
			return nil
		}
	}
}

func (c *calls) readMore() {
	version := c.version()
	if c.reading || c.readAt == version || !c.schedule.hasRoom() {
		return
	}
	c.reading = true
	go func(after int64) {
		parcels, err := c.read(c.outbox, after, pageParcels)
		c.outcomes <- func() {
			if c.reading = false; c.starting.Err() != nil {
				return
			}
			for _, p := range parcels {
				if err == nil {
					c.after, err = p.Number, c.schedule.add(p)
				}
			}
			if c.err = cmp.Or(c.err, err); len(parcels) < pageParcels {
				c.readAt = version
			}
		}
	}(c.after)
}

func (c *calls) startCalls(now time.Time) (again time.Time) {
	for {
		next, again := c.schedule.start(now)
		if next == nil {
			return again
		}
		go func(d Delivery) {
			err := within(c.calling, c.box.timeout, func(ctx context.Context) (err error) {
				defer func() {
					if value := recover(); value != nil {
						err = &gale.PanicError{Value: value, Stack: debug.Stack()}
					}
				}()
				return c.box.to.Call(ctx, d)
			})
			c.outcomes <- func() { c.ended(next, err) }
		}(next.delivery())
	}
}

func (c *calls) ended(made *call, err error) {
	switch {
	case err == nil:
		c.schedule.finish(made, nil)
		c.answered(1)
	case errors.Is(err, gale.ErrPermanent) && !errors.Is(err, gale.ErrOutage) && c.calling.Err() == nil:
		c.schedule.finish(made, err)
		c.answered(0)
	default:
		var pause time.Duration
		if asked, ok := errors.AsType[*retryAfter](err); ok {
			pause = asked.wait
		}
		if c.schedule.fail(made, time.Now(), rand.Float64(), pause); c.calling.Err() == nil {
			c.failed(err)
		}
	}
}

func (c *calls) settleChanges(now time.Time) {
	changes, oldest := c.schedule.takeChanges()
	c.settling, c.nextSettle = true, now.Add(settleEvery)
	go func() {
		err := c.settle(c.outbox, changes, oldest)
		c.outcomes <- func() { c.settling, c.err = false, cmp.Or(c.err, err) }
	}()
}
