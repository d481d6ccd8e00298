package gale

import (
	"time"

	"github.com/gale/gale/internal/window"
)

const (
	maxRoom = 1024
	// New input goes on until this many messages wait out a backoff, however small the limit.
	minWaitingRetries = 1024
)

// pacing is a spout task's state for when, and how much, to call Next.
type pacing struct {
	fixedLimit int
	window     *window.Window // nil if the limit is fixed
	limited    bool           // the limit is what holds the spout back
	seen       []queueSeen    // for each task downstream

	callFrom uint64 // the emit count when the current call began

	eof    bool
	broken bool
	asked  bool // the last call to Next said when to come again
	wakeAt time.Duration
	signal <-chan struct{}
}

type queueSeen struct {
	finished uint64
	hadWork  bool
}

func (p *pacing) limit() int {
	if p.window == nil {
		return p.fixedLimit
	}
	return p.window.Limit()
}

// room is how many new messages the limit allows. Poison messages that wait
// for a retry do not stop the rest, but in an outage there is no use in more.
func (b *spoutBook[ID]) room() int {
	if b.window == nil {
		room := b.fixedLimit - b.ledger.Len() - len(b.waiting)
		if remote := b.remote.Load(); remote != nil {
			return min(room, remote.Room())
		}
		return room
	}
	limit := b.window.Limit()
	if len(b.waiting) >= max(limit, minWaitingRetries) {
		return 0
	}
	return limit - b.ledger.Len() - b.inOutage
}

// adjustLimit shows the window the bolts' load, if it is time, and returns when
// the task should wake to do so again.
func (b *spoutBook[ID]) adjustLimit() time.Duration {
	w := b.window
	if w == nil || b.ledger.Len() == 0 {
		return never
	}
	if before := w.Limit(); b.now >= w.NextLook() {
		if w.Look(b.now, b.ledger.Len(), b.limited, b.load()); w.Limit() > before {
			return b.now
		}
	}
	if b.limited && w.Limit() < window.Ceiling {
		return w.NextLook()
	}
	return never
}

// load reads the queues upstream first, so that work moving down is not missed.
func (b *spoutBook[ID]) load() (load window.Load) {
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
