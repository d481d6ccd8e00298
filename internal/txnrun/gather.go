package txnrun

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/backoff"
)

const maxIdlePoll = 50 * time.Millisecond

// gathering is the reading of one batch.
type gathering struct {
	lane      *lane
	txid      int64
	time      *timekeeper       // nil in a lane without time
	timers    *timers           // nil until they are asked for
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
	k := g.time
	if k == nil {
		return g.read(ctx, hurry)
	}
	if err := k.begin(g.txid, g.positions); err != nil {
		return nil, false, err
	}
	if !k.ended {
		if c, k.ended, err = g.read(ctx, hurry); c != nil || !k.ended {
			return c, false, err
		}
	}
	c, err = g.finish(ctx, hurry)
	return c, c == nil, err
}

// seal fixes what the batch consists of.
func (g *gathering) seal(end ending) *content {
	c := &g.content
	c.seal(g.positions)
	for _, m := range g.lane.coordinator.members[1:] {
		if c.moved() && !g.lane.assigned { // lanes share no position
			c.set(guestName(m.guest), encodeOwn(storedGuest{timeVersion, m.inputs}), g.positions)
		}
	}
	if g.time != nil {
		g.time.seal(g.txid, c, g.positions, end)
		g.lane.showHold()
	}
	return c
}

func (g *gathering) read(ctx context.Context, hurry <-chan struct{}) (c *content, eof bool, err error) {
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
			if eof || left <= 0 || g.room() <= 0 || hurried || errors.Is(err, errOverdue) || g.time.stale() {
				g.time.follow(ctx)
				g.content.full = !eof && g.room() <= 0
				return g.seal(goesOn), eof, nil
			}
			wait = min(wait, left)
		case eof && g.time != nil:
			return nil, true, nil
		// The wait is long, or a batch that keeps failing would move on to a new txid each time.
		case g.owed && (eof || hurried || time.Since(quietSince) >= coordinator.timeout):
			return g.seal(goesOn), eof, nil
		case eof || hurried:
			return nil, eof, nil
		case active && g.relayCalls():
			return g.sealForRelays(), false, nil
		case g.time != nil && active:
			g.lane.showHold()
			called, until, err := g.called(ctx, hurry)
			if err != nil {
				return nil, false, err
			} else if called {
				return g.seal(goesOn), false, nil
			}
			wait = min(wait, until)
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
	if g.content.bytes() >= g.lane.byteLimit() || slices.ContainsFunc(g.content.Parts, func(p *part) bool { return p.closed }) {
		return 0
	}
	return g.limit - g.content.records()
}

// target is a partition of one of the lane's sources.
type target struct {
	source int
	name   string
	time   *partitionTime // nil unless its records have a time of their own
	at     event.Time     // its watermark
}

// targets lists the partitions in the order of reading. With open, some source has listed none and may yet.
func (g *gathering) targets(ctx context.Context, hurry <-chan struct{}) (all []target, open bool, outage error) {
	if g.lane.assigned {
		c, name := g.lane.coordinator, g.lane.id.Partition
		source := slices.Index(c.members, c.memberOf(name))
		if g.time != nil {
			g.time.list(source, []string{name}, nil)
		}
		return []target{{source: source, name: name}}, false, nil
	}
	for i, m := range g.lane.coordinator.members {
		names, err := m.list(ctx, hurry)
		if g.time != nil {
			g.time.list(i, names, err)
		}
		if errors.Is(err, gale.ErrOutage) { // the other sources go on
			open, outage = true, err
			continue
		} else if err != nil && !isEOF(err) {
			return nil, true, err
		}
		open = open || len(names) == 0 && err == nil
		for _, name := range names {
			t := target{source: i, name: name}
			if m.stamps(name) && !m.timing.clocked {
				t.time = g.time.sources[i].partition(name)
			}
			all = append(all, t)
		}
	}
	if len(all) > 0 {
		first := g.turn % len(all)
		all = slices.Concat(all[first:], all[:first])
	}
	if g.time != nil {
		furthestBehindFirst(all)
	}
	return all, open, outage
}

// furthestBehindFirst reorders the targets that hold the watermark back. The others keep their turn.
func furthestBehindFirst(all []target) {
	var places []int
	var holding []target
	for i, t := range all {
		if t.time != nil && !t.time.quiet {
			t.at = t.time.watermark().at
			places, holding = append(places, i), append(holding, t)
		}
	}
	slices.SortStableFunc(holding, func(a, b target) int { return cmp.Compare(a.at, b.at) })
	for i, place := range places {
		all[place] = holding[i]
	}
}

// round gives each partition a share of the room, but for those that are ahead in time
// of one that has more to give. It returns io.EOF if all have ended.
func (g *gathering) round(ctx context.Context, hurry <-chan struct{}) (moved bool, err error) {
	targets, open, outage := g.targets(ctx, hurry)
	if outage != nil && !errors.Is(outage, gale.ErrOutage) {
		return false, outage
	}
	ended, front := 0, event.Never
	for i, t := range targets {
		room := g.room()
		if room <= 0 {
			break
		}
		share := max(room/(len(targets)-i), 1)
		if t.time != nil && !t.time.quiet {
			if t.at > front {
				continue
			}
			share = min(room, max(g.limit/len(targets), 1)) // or one that is far behind would get less each round
		}
		p, began := g.part(t.name), time.Now()
		more, err := g.lane.coordinator.members[t.source].extend(ctx, hurry, p, share)
		if moved = moved || more; g.time != nil {
			if err := g.time.read(t.source, p, began, err); err != nil {
				return moved, err
			}
		}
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
		case more && t.time != nil:
			front = min(front, t.time.watermark().at)
		}
	}
	if !open && ended == len(targets) {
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
