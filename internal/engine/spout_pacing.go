package engine

import (
	"slices"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/inflight"
)

const (
	maxRoom = 1024
	// New input goes on until this many messages wait out a backoff, however small the limit.
	minWaitingRetries = 1024
)

// pacing is a spout task's state for when, and how much, to call Next.
type pacing struct {
	fixedLimit int
	limiter    *inflight.Limiter // nil if the limit is fixed
	limited    bool              // the limit is what holds the spout back
	seen       []queueSeen       // for each task downstream

	outageUntil time.Duration // till then, tuples wait at a bolt for an outage to end
	probing     probing

	callFrom uint64 // the emit count when the current call began

	eof    bool
	broken bool
	asked  bool // the last call to Next said when to come again
	wakeAt time.Duration
	signal <-chan struct{}
}

// probing is on while an outage fails messages whose replays would also reach
// another branch. One message at a time then finds out whether it is over.
type probing struct {
	on       bool
	probes   int
	failedAt time.Duration
	next     time.Duration
	limit    uint64 // the emit count that the spout may reach by then
}

func (b *pendingMessages[ID]) startProbing() {
	p := &b.probing
	if p.failedAt = b.now; !p.on && slices.ContainsFunc(b.node.reach, func(n *node) bool { return n.besideOthers }) {
		*p = probing{on: true, failedAt: b.now, next: b.now + backoff.Outage(1)}
	}
}

// probe allows another message if it is time, and returns when to come again.
func (b *pendingMessages[ID]) probe() time.Duration {
	p := &b.probing
	if p.on && b.now >= p.next {
		p.probes++
		p.next, p.limit = b.now+backoff.Outage(p.probes+1), b.box.Emitted()+1
		p.on = b.now-p.failedAt <= 2*maxOutageBackoff || slices.ContainsFunc(b.node.reach, func(n *node) bool { return n.wasDownSince(b.now) })
	}
	if !p.on {
		return never
	}
	return p.next
}

func (b *pendingMessages[ID]) probeRoom() int { return int(b.probing.limit - b.box.Emitted()) }

type queueSeen struct {
	finished uint64
	hadWork  bool
}

func (p *pacing) limit() int {
	if p.limiter == nil {
		return p.fixedLimit
	}
	return p.limiter.Limit()
}

// room is how many new messages the limit allows. Poison messages that wait
// for a retry do not stop the rest, but in an outage there is no use in more.
func (b *pendingMessages[ID]) room() int {
	if b.probing.on {
		return min(b.roomInLimit(), b.probeRoom())
	}
	return b.roomInLimit()
}

func (b *pendingMessages[ID]) roomInLimit() int {
	if b.limiter == nil {
		room := b.fixedLimit - b.ledger.Len() - b.waiting.len()
		if remote := b.remote.Load(); remote != nil {
			return min(room, remote.Room())
		}
		return room
	}
	limit := b.limiter.Limit()
	if b.waiting.len() >= max(limit, minWaitingRetries) {
		return 0
	}
	return limit - b.ledger.Len() - b.inOutage
}

// adjustLimit shows the limiter the bolts' load, if it is time, and returns when
// the task should wake to do so again.
func (b *pendingMessages[ID]) adjustLimit() time.Duration {
	w := b.limiter
	if w == nil || b.ledger.Len() == 0 {
		return never
	}
	if before := w.Limit(); b.now >= w.NextLook() {
		if w.Look(b.now, b.ledger.Len(), b.limited, b.load()); w.Limit() > before {
			return b.now
		}
	}
	if b.limited && w.Limit() < inflight.Ceiling {
		return w.NextLook()
	}
	return never
}

// load reads the queues upstream first, so that work moving down is not missed.
func (b *pendingMessages[ID]) load() (load inflight.Load) {
	// An outage of a few tuples must not stop the rest, nor one of all let them pile up.
	load.Stuck = b.now < b.outageUntil && b.spout.tupleRetries.Load() >= minWaitingRetries
	i := 0
	for _, bolt := range b.node.reach {
		var work time.Duration
		for _, t := range bolt.tasks {
			if i == len(b.seen) {
				b.seen = append(b.seen, queueSeen{})
			}
			now := queueSeen{t.queue.Finished(), t.queue.Backlog() > 0}
			service := t.queue.Service()
			stuck := now.hadWork && (service == 0 || b.seen[i] == now)
			load.Stuck = load.Stuck || stuck || t.down.Load() != nil
			load.Service = max(load.Service, service)
			work = max(work, time.Duration(t.queue.Backlog())*service)
			b.seen[i] = now
			i++
		}
		load.Work += work
	}
	return load
}
