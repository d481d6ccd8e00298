package txnrun

import (
	"context"
	"time"

	"github.com/gale/gale/event"
)

// This file has the batches without input: those that time calls for, and the one that ends finite input.

// maxIdleGap is the longest that timers wait to share a batch with later ones.
const maxIdleGap = 200 * time.Millisecond

// Earliest is txn.KeyedStore.Earliest, for the keys of one space that a lane has.
type Earliest func(ctx context.Context, partition string) (due, wake event.Time, err error)

// timers is the earliest work in the lane's keyed state.
type timers struct{ due, wake event.Time }

// called reports whether time calls for a batch now. If not, wait is no later than it will.
// Only committed state can say, and it stays as it is until this batch commits.
func (g *gathering) called(ctx context.Context, hurry <-chan struct{}) (now bool, wait time.Duration, err error) {
	k, l := g.time, g.lane
	if k.follow(ctx); k.owesMark(g.positions) {
		return true, 0, nil
	}
	if k.stored.Closed || l.lastTxID.Load() != g.txid-1 {
		return false, maxIdlePoll, nil
	}
	if g.timers == nil {
		t := timers{event.Never, event.Never}
		for _, earliest := range l.coordinator.spaces {
			err := l.persist(ctx, hurry, besideCommit, func(ctx context.Context) error {
				due, wake, err := earliest(ctx, l.id.Partition)
				if err == nil {
					t = timers{min(t.due, due), min(t.wake, wake)}
				}
				return err
			})
			if err != nil {
				return false, 0, err
			}
		}
		g.timers = &t
		l.showDue(t.due)
	}
	k.tick()
	h, _ := k.watermark()
	at := g.timers.wake // on the clock
	switch due := g.timers.due; {
	case h.at > k.stored.Watermark && (!h.byClock || h.source.newest.Add(-h.source.Lateness) > k.stored.Watermark):
		return true, 0, nil
	case h.byClock && due <= event.EndOfTime:
		at = min(at, due.Add(h.source.Lateness))
	}
	// What a batch has been made for and has not cleared would make batches without end.
	if at > event.EndOfTime || at == k.woken {
		return false, maxIdlePoll, nil
	}
	due := at
	if !k.ended {
		due = max(at, k.stored.Clock.Add(min(l.coordinator.settings.Interval, maxIdleGap)))
	}
	if due > k.clock {
		return false, between(k.clock, min(due, k.clock.Add(maxIdlePoll))), nil
	}
	k.woken = at
	return true, 0, nil
}

// finish returns the next batch after the end of the input, or nil if there is none.
func (g *gathering) finish(ctx context.Context, hurry <-chan struct{}) (*content, error) {
	k, l := g.time, g.lane
	for l.lastTxID.Load() != g.txid-1 && !isClosed(hurry) {
		select {
		case <-l.commitBell:
		case <-hurry:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	called := false
	if !k.flushed && !isClosed(hurry) {
		var err error
		if called, _, err = g.called(ctx, hurry); err != nil {
			return nil, err
		}
		k.flushed = true
	}
	// A run that only takes a detour puts back the provisional results that it has undone.
	ends := !isClosed(hurry) && !k.stored.Closed && g.txid > 1 && (!k.detoured() || k.stored.Provisional > 0)
	switch {
	case called:
		return g.seal(goesOn), nil
	case ends && k.final && !k.detoured():
		return g.seal(endsForGood), nil
	case g.owed:
		return g.seal(goesOn), nil
	case ends && !l.assigned && k.stored.Provisional != g.txid-1:
		return g.seal(endsForNow), nil
	}
	return nil, nil
}
