package txnrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/replay"
	"github.com/gale/gale/internal/retry"
)

// lane drives one batch.Pipeline. Its loop never blocks: reading, storing and each
// phase of an attempt run on goroutines that hand their outcome back as a function.
type lane struct {
	coordinator *coordinator
	id          Lane
	assigned    bool
	bell        flow.Bell

	ctx      context.Context
	cancel   context.CancelCauseFunc
	outcomes chan func()
	helpers  sync.WaitGroup
	started  time.Time

	// These belong to whoever has the commit turn.
	tx                    *transaction
	writeTime, commitTime retry.Allowance

	share  sharing
	relays relays

	store       LaneStore
	lineage     string
	epoch       int64
	firstTxID   int64             // of this run
	positions   map[string][]byte // before the open batches
	pipeline    *batch.Pipeline[*openBatch]
	sizer       *batch.Sizer
	recordBytes int        // on average, in the last batch that had any
	recovered   []*content // stored by an earlier run, and not in the pipeline yet
	opened      int64      // the highest txid that has had content in this run
	begun       int64      // the last txid that committers may have written for
	batches     map[int64]*batchHistory

	time        *timekeeper  // nil in a lane without time
	provisional int64        // the txid with which an earlier run has ended, if that was provisional
	lastTxID    atomic.Int64 // committed
	commitBell  flow.Bell
	held        atomic.Pointer[holdStats]
	nextDue     atomic.Pointer[time.Time]

	planning context.CancelFunc // set while a batch is being read
	inHand   atomic.Bool        // that batch has its records, or is being read again
	discard  bool               // that batch starts at positions that no longer hold
	saving   bool
	eof      bool
	err      error // ends the lane once the batches before it are committed
	stats    gale.LaneStats
	open     map[*tally]int64 // the records that it has added to each as open
}

// batchHistory is what the attempts at one txid leave for the next.
type batchHistory struct {
	cause   string // of the last failure
	replays bool   // an attempt was given up, and not to find a bad record, which is no failure
	samples replay.Samples
}

type openBatch struct {
	content *content
	attempt *attempt
	since   time.Time // in its phase
}

func (c *coordinator) laneID(partition string) Lane { return Lane{c.topology, c.spout.Name, partition} }

func (c *coordinator) newLane(partition string, assigned bool) *lane {
	l := &lane{
		coordinator: c, id: c.laneID(partition), store: c.spout.Store(c.laneID(partition)), assigned: assigned, bell: flow.NewBell(), commitBell: flow.NewBell(),
		outcomes: make(chan func()), started: time.Now(),
		sizer: batch.NewSizer(c.settings.BatchSize, c.timeout), batches: map[int64]*batchHistory{},
		writeTime: retry.Allowance{Least: c.task.MessageTimeout}, commitTime: retry.Allowance{Least: c.task.MessageTimeout},
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l.stats = c.ended[l.id.String()] // the counts go on when a fenced lane is claimed again
	l.stats.Name = l.id.String()
	l.ctx, l.cancel = context.WithCancelCause(c.ctx)
	return l
}

// run returns when the input has ended or leave is closed, and the open batches are committed.
func (l *lane) run(leave <-chan struct{}) (err error) {
	defer l.end()
	if claimed, err := l.start(leave); !claimed {
		return l.named(err)
	}
	if err := l.startRelays(leave); errors.Is(err, ErrLeft) {
		return nil
	} else if err != nil {
		return l.named(err)
	}
	defer l.relays.stop()
	alarm := time.NewTimer(batch.Never)
	defer alarm.Stop()
	for leaving := leave; ; {
		alarm.Reset(l.advance(leave))
		l.publish()
		if len(l.pipeline.Planned()) == 0 && l.planning == nil && (l.eof || l.err != nil || leaving == nil) {
			return l.err
		}
		select {
		case outcome := <-l.outcomes:
			outcome()
		case <-alarm.C:
		case <-l.bell:
		case <-leaving:
			leaving = nil
		case <-l.ctx.Done():
			if txid, _ := l.pipeline.ToPlan(); l.planning != nil && l.inHand.Load() {
				l.stats.Open = append(slices.Clip(l.stats.Open), gale.BatchStats{TxID: txid, Phase: string(batch.Unplanned), Since: time.Now()})
			}
			return l.err
		}
	}
}

func (l *lane) named(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, ErrFenced) && !errors.Is(err, gale.ErrPermanent) && !l.assigned {
		return fmt.Errorf("lane %q: %w; run one process per store and topology name", l.id, err)
	}
	return fmt.Errorf("lane %q: %w", l.id, err)
}

// start claims the lane and takes up what an earlier run left open.
func (l *lane) start(leave <-chan struct{}) (claimed bool, err error) {
	c := l.coordinator
	var state Stored
	// Looking first leaves a state that cannot be read untouched, and its writer running.
	for _, step := range []func(context.Context) (Stored, error){l.store.Load, l.store.Claim} {
		err := l.persist(l.ctx, leave, besideCommit, func(ctx context.Context) (err error) {
			state, err = step(ctx)
			return err
		})
		if err == nil {
			l.recovered, err = recoverBatches(state)
		}
		if err == nil {
			err = c.check(state.Positions, l.recovered)
		}
		if err != nil {
			if errors.Is(err, ErrLeft) {
				err = nil
			}
			return false, err
		}
	}
	if c.rules.Opaque && len(state.Open) > 0 {
		l.recovered, l.begun = nil, state.TxID+1
	}
	l.lineage, l.epoch, l.firstTxID, l.positions = state.Lineage, state.Epoch, state.TxID+1, map[string][]byte{}
	l.pipeline = batch.NewPipeline[*openBatch](state.TxID, c.rules)
	var moves []Move
	for partition, position := range state.Positions {
		if l.owns(partition) {
			l.positions[partition] = position
			moves = append(moves, Move{Partition: partition, To: position})
		}
	}
	l.tellSource(moves)
	l.notePlaced()
	l.lastTxID.Store(state.TxID)
	l.startTime(state.Positions)
	return true, nil
}

func (l *lane) end() {
	l.cancel(gale.ErrStopped)
	if l.helpers.Wait(); l.tx != nil {
		l.release()
	}
	l.share.earlier = nil
	l.countOpen(nil)
	c := l.coordinator
	c.setOutage(l, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lanes, l)
	c.ended[l.stats.Name] = l.withHold(l.stats)
}

// background runs work on a goroutine, and then what it returns on the loop.
func (l *lane) background(work func() func()) {
	l.helpers.Go(func() {
		select {
		case l.outcomes <- work():
		case <-l.ctx.Done():
		}
	})
}

// advance starts whatever can start, and returns how soon to look again.
func (l *lane) advance(leave <-chan struct{}) time.Duration {
	l.publish() // before isActive, so that a Resume in between finds the lane
	wait := l.afterWriting()
	txid, room := l.pipeline.ToPlan()
	if l.sizer.Guessing() && len(l.pipeline.Planned()) > 0 {
		room = false // more batches of a size that may be far too large would only time out behind it
	}
	wanted := l.coordinator.isActive()
	if isClosed(leave) {
		wanted = txid <= l.opened // an opaque source's batch that has failed
	}
	if room && wanted && l.planning == nil && !l.eof && l.err == nil {
		l.plan(txid, leave)
	}
	l.saveNext(leave)
	if b := l.pipeline.Commit(); b != nil {
		a := b.Content.attempt
		if b.Content.since = time.Now(); !a.Time.Provisional { // which leaves nothing outside its transaction
			l.begun = b.TxID
		}
		l.background(func() func() {
			err := l.write(a)
			return func() { l.phaseEnded(a, err) }
		})
	}
	for {
		now := time.Since(l.started)
		b, due := l.pipeline.Start(now)
		if b == nil {
			return min(wait, due-now)
		}
		l.process(b)
	}
}

const triesPerEpoch = batch.MaxTries + 1

func (l *lane) process(b *batch.Batch[*openBatch]) {
	c := l.coordinator
	a := &attempt{
		Info: Info{Lane: l.id, Lineage: l.lineage, TxID: b.TxID, ID: l.epoch*triesPerEpoch + b.Try, Opaque: c.rules.Opaque || b.Content.content.opaque || b.Content.content.contained, Singly: b.Singly},
		try:  b.Try, content: b.Content.content, lane: l, started: time.Now(), txTurn: make(chan struct{}, 1),
	}
	a.Time, a.AfterProvisional = a.content.Time.batch(), l.provisional > 0 && b.TxID == l.provisional+1
	a.ctx, a.cancel = context.WithCancelCause(l.batches[b.TxID].samples.Attempt(l.ctx, b.Try))
	b.Content.attempt, b.Content.since = a, a.started
	if l.batches[b.TxID].replays {
		l.stats.Replays++
	}
	first := c.send(a, c.schedule.processing[0], false) // from the loop, so that batches are emitted in order
	l.background(func() func() {
		err := first.wait()
		if err == nil {
			err = c.signalEach(a, c.schedule.processing[1:], false)
		}
		a.processing = time.Since(a.started)
		return func() { l.phaseEnded(a, err) }
	})
}

// phaseEnded takes the outcome of an attempt's processing or writing, or the failure of its commit.
func (l *lane) phaseEnded(a *attempt, err error) {
	b := l.pipeline.Live(a.TxID, a.try)
	switch {
	case b == nil || err != nil && l.ctx.Err() != nil:
	case err != nil && b.Phase == batch.Committing && len(l.share.earlier) > 0:
		l.rewind(a, err)
	case err != nil:
		l.fail(b, a, err)
	case b.Phase == batch.Processing:
		b.Content.since = time.Now()
		l.pipeline.Advance(b)
	default:
		l.share.written, l.share.idleSince = a, time.Now()
	}
}

// retire takes the oldest batch out of the pipeline.
func (l *lane) retire(b *batch.Batch[*openBatch], a *attempt) {
	l.pipeline.Advance(b)
	a.cancel(errFinished)
	a.content.applyTo(l.positions)
	l.sizer.Observe(a.content.records(), a.processing, a.committing)
	delete(l.batches, a.TxID)
}

// committed counts the batches of a transaction, of which a's is the last.
func (l *lane) committed(a *attempt, batches []outcome, took time.Duration) {
	if len(batches) == 1 { // otherwise it says little of this batch's size
		a.committing += took
	}
	if a.TxID == l.firstTxID {
		l.learn(a)
	}
	l.retire(l.pipeline.Planned()[0], a)
	l.share.earlier, l.share.before, l.share.lastCost = nil, nil, took
	l.relays.committed(a.TxID) // first, so that whoever sees the txid finds them busy
	l.lastTxID.Store(a.TxID)
	l.commitBell.Ring()
	c := l.coordinator
	c.setOutage(l, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range batches {
		l.countTime(b.content)
		l.countRecords(b.content, func(t *tally, n int64) { t.committed.Add(n) })
		l.stats.Commits++
		l.stats.Records += int64(b.content.records())
		c.rejected += b.rejected
		c.recent = lastDeadLetters(append(c.recent, b.recent...))
	}
}

func (l *lane) fail(b *batch.Batch[*openBatch], failed *attempt, err error) {
	c := l.coordinator
	cause := c.spout.Failure(failed.Info, err)
	blame := batch.Own
	_, timedOut := errors.AsType[*gale.TimeoutError](cause)
	switch {
	case errors.Is(cause, ErrFenced) || errors.Is(cause, replay.ErrDiffers):
		blame = batch.Permanent
	case errors.Is(cause, ErrIsolate) && !errors.Is(cause, gale.ErrOutage):
		if blame = batch.SomeRecord; b.Singly {
			blame = batch.Permanent
		}
	case errors.Is(cause, gale.ErrPermanent):
		blame = batch.Permanent
	case errors.Is(cause, gale.ErrOutage):
		blame = batch.Excused
		c.setOutage(l, err)
	case timedOut && !l.pipeline.IsOldest(b): // it may only have been queued behind the culprit
		blame = batch.Excused
	case timedOut:
		l.sizer.Observe(b.Content.content.records(), c.timeout, 0)
	}
	abandoned, final := l.pipeline.Fail(b, blame, time.Since(l.started))
	for _, later := range abandoned {
		if a := later.Content.attempt; a != nil {
			a.cancel(cause)
		}
		later.Content.since = time.Now()
		l.batches[later.TxID].replays = later.Content.attempt != nil && blame != batch.SomeRecord
	}
	c.send(nil, c.schedule.batchBolts, false)
	if blame != batch.SomeRecord {
		l.batches[b.TxID].cause = err.Error()
		l.countRecords(failed.content, func(t *tally, n int64) { t.failed.Add(n) })
	}

	if final || c.rules.Opaque {
		l.stopPlanning()
	}
	switch {
	case !final && blame == batch.SomeRecord:
		c.task.Logger.Debug("replaying a batch record by record, to find a bad one", "batch", failed.Batch(), "cause", err)
	case !final:
		c.task.ReportError(fmt.Errorf("replaying %s after attempt %d: %w", failed.Batch(), failed.ID, err))
	case errors.Is(cause, ErrFenced):
		l.err = l.named(err)
	case blame == batch.Permanent:
		l.err = cause
	case b.Failures() != c.rules.Attempts:
		l.err = fmt.Errorf("%w; a run has only %d attempt ids for one txid: run again", cause, batch.MaxTries)
	default:
		l.err = fmt.Errorf("%w; that makes %d failures in a row: fix the cause and run again, or allow more with gale.Retry", cause, b.Failures())
	}
}

func (l *lane) publish() {
	l.countOpen(l.pipeline.Planned())
	l.stats.Committed, l.stats.Open = l.lastTxID.Load(), nil
	if len(l.share.earlier) > 0 { // the first stands for them all
		l.stats.Open = []gale.BatchStats{{TxID: l.stats.Committed + 1, Phase: string(batch.Committing), Since: l.share.idleSince}}
	}
	for _, b := range l.pipeline.Planned() {
		s := gale.BatchStats{TxID: b.TxID, Phase: string(b.Phase), Since: b.Content.since, Cause: l.batches[b.TxID].cause}
		if a := b.Content.attempt; a != nil {
			s.Attempt = a.ID
		}
		l.stats.Open = append(l.stats.Open, s)
	}
	c := l.coordinator
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lanes[l] = l.stats
	delete(c.ended, l.stats.Name)
}
