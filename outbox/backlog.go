package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// backlog is what a relay, its lane and its bolt's tasks know of each other.
//
// The count of effects is kept here, since the store would go through all its parcels
// for it. A lost answer or a second relay can put it out. So it never decides whether
// the outbox is empty, and is set right whenever that is seen to be.
type backlog struct {
	box  *Box
	lane string
	bell chan struct{} // rung after each commit that has effects

	mu       sync.Mutex
	stats    gale.OutboxStats
	outboxes []string          // the lane's
	open     map[int64]posting // by txid
	// commits rises whenever effects are found or committed. The outbox is empty while emptyAt is the same.
	commits, emptyAt int64
	// refusals counts the times that some were stored. None waits while refusalsTaken is the same.
	refusals, refusalsTaken int64
	progress                time.Time
	failure                 error // since then
	ended, gaveUp           bool  // the lane's input has; the lane has
}

// posting is what an attempt has written.
type posting struct {
	attempt       int64
	at            time.Time
	effects       int64
	refusalsTaken int64
}

// change runs f under the lock, and publishes the stats.
func (b *backlog) change(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	shown := b.stats
	if shown.Failing = b.failure != nil; shown.Backlog <= 0 {
		shown.Backlog, shown.Oldest = 0, time.Time{}
	}
	b.box.task.Report(b.lane, shown)
}

// count takes the lane's outboxes as the store had them after a version. It keeps
// its own figures if a commit may be in the one count and not in the other.
func (b *backlog) count(outboxes []txn.Outbox, version int64) {
	b.change(func() {
		var sum txn.Outbox
		b.outboxes = nil
		for _, o := range outboxes {
			b.outboxes = append(b.outboxes, o.ID)
			if sum.Effects, sum.Oldest = sum.Effects+o.Effects, cmp.Or(sum.Oldest, o.Oldest); o.Refusals > 0 {
				b.refusals++
			}
		}
		if version == b.commits && len(b.open) == 0 {
			b.stats.Backlog, b.stats.Oldest = sum.Effects, sum.Oldest
		}
		if sum.Effects > 0 {
			b.commits++
		}
	})
}

func (b *backlog) posted(txid int64, p posting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch others := b.open[txid]; {
	case others.attempt > p.attempt:
		return
	case others.attempt == p.attempt:
		p.effects, p.refusalsTaken = p.effects+others.effects, max(p.refusalsTaken, others.refusalsTaken)
	}
	b.open[txid] = p
}

// Committed implements [txn.Relay].
func (b *backlog) Committed(upTo int64) {
	b.change(func() {
		for txid, p := range b.open {
			if txid > upTo {
				continue
			}
			delete(b.open, txid)
			if b.refusalsTaken = max(b.refusalsTaken, p.refusalsTaken); p.effects == 0 {
				continue
			}
			if b.stats.Backlog <= 0 {
				b.stats.Oldest = p.at
			}
			b.stats.Backlog += p.effects
			b.commits++
			select {
			case b.bell <- struct{}{}:
			default:
			}
		}
	})
}

// version is read before the store is, for a later call of empty.
func (b *backlog) version() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.commits
}

// empty says that all which was committed at a version has left the store.
func (b *backlog) empty(version int64) {
	b.change(func() {
		if b.emptyAt = version; version == b.commits {
			b.stats.Backlog, b.failure = 0, nil
		}
	})
}

func (b *backlog) isEmpty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.emptyAt == b.commits
}

// answered notes that the destination has taken some effects, or has refused one.
func (b *backlog) answered(delivered int) {
	b.change(func() {
		b.stats.Delivered, b.progress, b.failure = b.stats.Delivered+int64(delivered), time.Now(), nil
	})
}

// settled notes changes that the store has made. Oldest is when the first parcel that is left was written, if that is known.
func (b *backlog) settled(changes []txn.ParcelChange, oldest time.Time) {
	b.change(func() {
		b.stats.Oldest = cmp.Or(oldest, b.stats.Oldest)
		for _, c := range changes {
			if b.stats.Backlog -= int64(c.Was - c.Left); c.Refused != nil {
				b.refusals++
			}
		}
	})
}

func (b *backlog) failed(err error) {
	b.change(func() { b.failure, b.stats.LastError, b.stats.LastErrorAt = err, err.Error(), time.Now() })
	b.box.task.ReportError(fmt.Errorf("delivering to %s: %w", b.box.to.Name, err))
}

func (b *backlog) failing() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failure != nil
}

// withRefusals returns the outboxes to take refusals from, if any wait, and what to note once all are taken.
func (b *backlog) withRefusals() (outboxes []string, noted int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusals == b.refusalsTaken {
		return nil, 0
	}
	return b.outboxes, b.refusals
}

// WantsBatch implements [txn.Relay].
func (b *backlog) WantsBatch() bool {
	outboxes, _ := b.withRefusals()
	return len(outboxes) > 0
}

// Full implements [txn.Relay].
func (b *backlog) Full() (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	full := b.stats.Backlog >= b.stats.Limit
	if !full || b.failure == nil {
		return full, nil
	}
	return true, fmt.Errorf("the outbox of %q is at its limit of %d effects, and %s takes none: %w", b.box.task.Component, b.stats.Limit, b.box.to.Name, b.failure)
}

// Busy implements [txn.Relay].
func (b *backlog) Busy(since time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended = true; b.emptyAt == b.commits {
		return false
	}
	b.gaveUp = b.failure != nil && min(time.Since(since), time.Since(b.progress)) >= b.box.patience
	return !b.gaveUp
}

// close says what is left. A lane that moves to another worker takes its stats along.
func (b *backlog) close(assigned bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if assigned && !b.ended && b.box.task.Interrupted() == nil {
		b.box.task.Report(b.lane, nil)
	}
	switch left := b.stats.Backlog; {
	case b.emptyAt == b.commits:
	case b.gaveUp:
		b.box.noteLeft(max(left, 1), errors.New(b.stats.LastError))
	case left > 0:
		b.box.task.Logger.Warn("effects stay in the outbox, for whoever has the lane next", "to", b.box.to.Name, "lane", b.lane, "effects", left)
	}
}
