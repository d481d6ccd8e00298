package txnrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
)

// A batch is the unit of memory, and a transaction that of durability. While a lane
// with keyed state is behind its input, its batches share a transaction, so a key
// that many of them change is written once, and one that comes and goes is not written.
//
// That needs a contained lane: one whose batch bolts leave nothing outside the transaction.
// Its first batch shows whether it is. Nothing remains of a batch of such a lane that
// has not committed, so it is not saved, and any other may take its place.
//
// A batch leaves the pipeline, and its records memory, when the next joins its
// transaction. If that transaction fails, the lane goes back to its last commit, and
// reads on from there with a transaction for each batch, which meets the fault alone.

const (
	// A transaction stays open for this many times what the last took to commit,
	sharePerCommit = 16
	// but for less than another writer of the store would wait,
	usualShare = 3 * time.Second
	// unless commits would then take most of the time.
	leastSharePerCommit = 4
	// maxShareIdle is how long it waits for a batch that is not ready, unless a commit takes longer.
	maxShareIdle = 200 * time.Millisecond
	// maxShareLetters bounds the dead letters that are kept until the commit, for the stats.
	maxShareLetters = 1 << 14
	// The batches that commit alone after going back double this many times, so that steady faults waste little.
	maxAloneDoublings = 10
)

// sharing is what a lane's loop keeps for all that.
type sharing struct {
	contained  bool
	aloneUntil int64 // the last txid that must have a transaction of its own
	rewinds    int
	lastCost   time.Duration // of a commit

	written   *attempt // the last in the open transaction, while nothing is being done with that
	idleSince time.Time
	earlier   []outcome         // of the batches before it there
	before    map[string][]byte // the positions before those
}

func (s *sharing) letters() (n int64) {
	for _, b := range s.earlier {
		n += b.rejected
	}
	return n
}

// outcome is what is kept of a batch until it is counted as committed.
type outcome struct {
	content  *content // without its records
	rejected int64
	recent   []gale.DeadLetterStats
}

func outcomeOf(a *attempt) outcome {
	c := *a.content
	c.Parts = nil
	for _, p := range a.content.Parts {
		c.Parts = append(c.Parts, &part{Partition: p.Partition, From: p.From, To: p.To, Entries: p.Entries, count: p.count, rejected: p.rejected})
	}
	return outcome{&c, a.rejected, a.recent}
}

// contained is txn.Contained.
type contained interface{ Contained() bool }

var errNotContained = gale.Permanent(errors.New("txn: its instances were txn.Contained in the lane's first batch, and this one is not; make all of them so, or none"))

// admit notes whether an instance of a batch bolt is contained.
func (a *attempt) admit(bolt any) error {
	if c, ok := bolt.(contained); ok && c.Contained() {
		return nil
	}
	if a.leaks.Store(true); a.content.contained {
		return errNotContained
	}
	return nil
}

// learn takes from the first commit of a run whether the lane is contained. One whose user has sized
// its batches commits each as it always would. One that takes turns with others is only spared the saving.
func (l *lane) learn(first *attempt) {
	c := l.coordinator
	l.share.contained = !first.leaks.Load() && (len(c.spaces) > 0 || l.assigned && c.keepsTime) && c.settings.BatchSize == 0
}

// afterWriting has the next batch join the open transaction, or commits that, or returns how long to wait for the one.
func (l *lane) afterWriting() time.Duration {
	s := &l.share
	a, open := s.written, l.pipeline.Planned()
	if a == nil {
		return batch.Never
	}
	left := min(sharePerCommit*s.lastCost, max(usualShare, leastSharePerCommit*s.lastCost), l.coordinator.timeout/3) - time.Since(l.tx.began)
	if !l.assigned && l.store.CanContinue(l.tx.Tx) && left > 0 && a.content.contained && a.TxID > s.aloneUntil && s.letters() < maxShareLetters && !a.Singly && !a.Time.Provisional {
		if len(open) > 1 && open[1].Phase == batch.Processed && !open[1].Singly {
			if len(s.earlier) == 0 {
				s.before = maps.Clone(l.positions)
			}
			s.written, s.earlier = nil, append(s.earlier, outcomeOf(a))
			l.retire(open[0], a)
			return batch.Never
		}
		coming := len(open) > 1 && open[1].Phase == batch.Processing || len(open) == 1 && l.planning != nil
		if wait := min(left, max(maxShareIdle, s.lastCost)-time.Since(s.idleSince)); a.content.full && coming && wait > 0 {
			return wait
		}
	}
	s.written = nil
	all := append(slices.Clip(s.earlier), outcomeOf(a))
	l.background(func() func() {
		start := time.Now()
		if err := l.commit(a); err != nil {
			return func() { l.phaseEnded(a, err) }
		}
		took := time.Since(start)
		l.tellSource(movesOf(all))
		return func() { l.committed(a, all, took) }
	})
	return batch.Never
}

// movesOf returns each position's last move.
func movesOf(batches []outcome) (moves []Move) {
	last := map[string]Move{}
	for _, b := range batches {
		for _, m := range b.content.moves() {
			last[m.Partition] = m
		}
	}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		moves = append(moves, last[name])
	}
	return moves
}

func (l *lane) join(a *attempt) error {
	start := time.Now()
	defer func() { a.committing = time.Since(start) }()
	defer l.coordinator.watchStore(l, inCommit)()
	return InTime(l.ctx, l.commitTime.Limit(), func(ctx context.Context) error {
		return l.store.Continue(ctx, l.tx.Tx, a.TxID, a.content.moves())
	})
}

// rewind gives up all that has not committed, after the failure of a transaction that several batches were in.
// It counts against none of them: they may yet get through one by one.
func (l *lane) rewind(failed *attempt, err error) {
	c, s := l.coordinator, &l.share
	cause := c.spout.Failure(failed.Info, err)
	last := l.lastTxID.Load()
	for _, b := range l.pipeline.Rewind(last) {
		if a := b.Content.attempt; a != nil {
			a.cancel(cause)
		}
	}
	clear(l.batches)
	c.send(nil, c.schedule.batchBolts, false)
	l.positions, l.begun, l.err = s.before, 0, nil
	s.earlier, s.before, s.aloneUntil = nil, nil, max(l.opened, failed.TxID)+1<<s.rewinds
	s.rewinds = min(s.rewinds+1, maxAloneDoublings)
	l.stopPlanning()
	if errors.Is(cause, ErrIsolate) {
		c.task.Logger.Debug("reading again from the last commit, to find a bad record", "txid", last+1, "cause", err)
		return
	}
	l.stats.Replays++
	c.task.ReportError(fmt.Errorf("reading txids %d to %d again, whose transaction has failed: %w", last+1, failed.TxID, err))
}
