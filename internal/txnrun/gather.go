package txnrun

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

const maxIdlePoll = 50 * time.Millisecond

// gathering is the reading of one batch.
type gathering struct {
	lane      *lane
	positions map[string][]byte // where the batch starts
	limit     int
	turn      int // which partition goes first
	// again says that the txid has been open before, so it is read even at a stop.
	again bool
	// owed says that committers may have written for the txid. If its records
	// are gone it is committed with none, so that they undo that.
	owed    bool
	content content
	parts   map[string]*part
}

// gather reads until the batch is full, its interval is over, or the input ends.
// With nothing to commit it returns no content, when the input has ended or once hurry is closed.
func (g *gathering) gather(ctx context.Context, hurry <-chan struct{}) (c *content, eof bool, err error) {
	coordinator := g.lane.coordinator
	defer coordinator.setOutage(g, nil)
	var closes time.Time
	quietSince := time.Now()
	for idle, outages := 0, 0; ; {
		var moved bool
		hurried, active := isClosed(hurry), coordinator.isActive()
		if err = nil; active && !hurried || hurried && g.again && !g.content.moved() {
			moved, err = g.round(ctx, hurry)
		}
		eof, hurried = isEOF(err), hurried || !g.again && isClosed(hurry)
		wait := time.Duration(0)
		switch {
		case errors.Is(err, gale.ErrOutage):
			outages++
			coordinator.setOutage(g, err)
			wait = backoff.Outage(outages)
		case err != nil && !eof && !errors.Is(err, ErrLeft):
			return nil, false, err
		default:
			outages = 0
			coordinator.setOutage(g, nil)
			if idle++; moved {
				idle = 0
			} else {
				wait = backoff.Delay(idle, time.Millisecond, maxIdlePoll)
			}
		}
		if outages > 0 || !active {
			quietSince = time.Now()
		}
		switch {
		case g.content.moved():
			if closes.IsZero() {
				closes = time.Now().Add(coordinator.settings.Interval)
			}
			left := time.Until(closes)
			if eof || left <= 0 || g.room() <= 0 || hurried || errors.Is(err, errOverdue) {
				g.content.seal(g.positions)
				return &g.content, eof, nil
			}
			wait = min(wait, left)
		// The wait is long, or a batch that keeps failing would move on to a new txid each time.
		case g.owed && (eof || hurried || time.Since(quietSince) >= coordinator.timeout):
			return &content{opaque: g.content.opaque}, eof, nil
		case eof || hurried:
			return nil, eof, nil
		}
		if err := sleep(ctx, wait, hurry); err != nil {
			return nil, false, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration, hurry <-chan struct{}) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-hurry:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (g *gathering) room() int {
	bytes := 0
	for _, p := range g.content.Parts {
		if bytes += p.bytes; p.closed || bytes >= maxBatchBytes {
			return 0
		}
	}
	return g.limit - g.content.records()
}

// round gives each partition a share of the room. It returns io.EOF if all have ended.
func (g *gathering) round(ctx context.Context, hurry <-chan struct{}) (moved bool, err error) {
	in := g.lane.coordinator.input
	names, listErr := []string{g.lane.id.Partition}, error(nil)
	if !g.lane.assigned {
		if names, listErr = in.partitions(ctx, hurry); listErr != nil && (!isEOF(listErr) || len(names) == 0) {
			return false, listErr
		}
	}
	ended := 0
	var outage error
	for i := range names {
		room := g.room()
		if room <= 0 {
			break
		}
		p := g.part(names[(g.turn+i)%len(names)])
		more, err := in.extend(ctx, hurry, p, max(room/(len(names)-i), 1))
		moved = moved || more
		switch {
		case isEOF(err):
			ended++
		case errors.Is(err, errOverdue) && g.content.moved(): // what has been read has waited long enough
			return moved, err
		case errors.Is(err, gale.ErrOutage): // the other partitions go on
			if !errors.Is(outage, errOverdue) {
				outage = err
			}
		case err != nil:
			return moved, err
		}
	}
	if ended > 0 && ended == len(names) {
		return moved, io.EOF
	}
	if moved && !errors.Is(outage, errOverdue) {
		return true, nil
	}
	return moved, outage
}

func (g *gathering) part(partition string) *part {
	if g.parts[partition] == nil {
		g.parts[partition] = &part{Partition: partition, From: g.positions[partition]}
		g.content.Parts = append(g.content.Parts, g.parts[partition])
	}
	return g.parts[partition]
}
