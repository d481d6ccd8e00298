package txnrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale/internal/batch"
)

// recoverBatches decodes the open batches. They are void if the positions have
// been moved since, by the same job run with other lanes.
func recoverBatches(state Stored) (contents []*content, err error) {
	positions := map[string][]byte{}
	maps.Copy(positions, state.Positions)
	for i, b := range state.Open {
		c, err := decodeContent(b)
		if err != nil {
			return nil, err
		}
		if b.TxID != state.TxID+int64(i)+1 {
			return nil, fmt.Errorf("the store has txid %d open where %d should be, so it is damaged; restore it from a backup", b.TxID, state.TxID+int64(i)+1)
		}
		if !c.follows(positions) {
			break
		}
		c.applyTo(positions)
		contents = append(contents, c)
	}
	return contents, nil
}

// maxStatefulBatch bounds the memory of the open batches, whose records a stateful bolt holds until each is finished.
const maxStatefulBatch = 1 << 15

func (l *lane) batchLimit() int {
	c, limit := l.coordinator, l.sizer.Size()
	if c.settings.BatchSize != 0 {
		return limit
	}
	if len(c.spaces) > 0 {
		limit = min(limit, maxStatefulBatch)
	}
	// A source may return all that it is asked for at once, and only then says what that weighs.
	return min(limit, l.byteLimit()/max(l.recordBytes, 1)+1)
}

// byteLimit bounds the memory of a batch. One that the user has sized gets more room.
func (l *lane) byteLimit() int {
	if l.coordinator.settings.BatchSize == 0 {
		return 16 << 20
	}
	return 32 << 20
}

// plan gets a txid its content: that which an earlier run stored, or new input.
func (l *lane) plan(txid int64, leave <-chan struct{}) {
	g := &gathering{lane: l, time: l.time, txid: txid, positions: maps.Clone(l.positions), limit: l.batchLimit(), turn: int(txid), parts: map[string]*part{}}
	g.again, g.owed = txid <= l.opened, txid == l.begun
	for _, b := range l.pipeline.Planned() {
		b.Content.content.applyTo(g.positions)
	}
	var recovered *content
	if len(l.recovered) > 0 {
		recovered, l.recovered = l.recovered[0], l.recovered[1:]
	}
	// One that an earlier run has saved is replaced in the store too.
	g.content.contained = l.share.contained && recovered == nil
	ctx, cancel := context.WithCancel(l.ctx)
	l.planning, l.discard = cancel, false
	oldest := txid == l.firstTxID
	l.inHand.Store(recovered != nil)
	l.background(func() func() {
		defer cancel()
		c, eof, err := recovered, false, error(nil)
		if recovered != nil {
			err = g.reload(ctx, recovered, leave)
		}
		changed := errors.Is(err, ErrChanged)
		if changed {
			l.coordinator.task.Logger.Warn("reading the input anew", "txid", txid, "cause", err)
		}
		if recovered == nil || changed {
			g.content.opaque = changed && oldest // only the oldest can have begun to commit
			g.owed = g.owed || g.content.opaque
			l.inHand.Store(false)
			c, eof, err = g.gatherBesideRelays(ctx, leave)
			l.inHand.Store(c != nil)
		}
		return func() {
			if changed {
				l.recovered = nil
			}
			l.planned(txid, c, c != recovered, eof, err)
		}
	})
}

// reload gets back the records of a batch that an earlier run stored.
func (g *gathering) reload(ctx context.Context, c *content, leave <-chan struct{}) error {
	l := g.lane
	for _, p := range c.Parts {
		m := l.coordinator.memberOf(p.Partition)
		if m == nil {
			return fmt.Errorf("%w: %q is that of a spout which has left the lane", ErrChanged, p.Partition)
		}
		if err := l.outlast(ctx, leave, p, func() error { return m.reload(ctx, p) }); err != nil {
			return err
		}
	}
	if g.time == nil {
		return nil
	}
	changed, err := g.time.restamp(g.txid, c, g.positions)
	if !changed {
		return err
	}
	return l.save(ctx, g.txid, c, leave, besideCommit)
}

// save stores what an identical replay needs, before anything is emitted. A batch of an
// opaque source is saved only as its commit begins, to tell the next run that it has.
func (l *lane) save(ctx context.Context, txid int64, c *content, leave <-chan struct{}, use storeUse) error {
	// The plan that a changed or an empty batch replaces stays stored. A provisional one is made anew.
	if c.opaque || !c.moved() && c.Time == nil && !c.Empty || c.provisional() {
		return nil
	}
	metadata, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return l.persist(ctx, leave, use, func(ctx context.Context) error {
		return l.store.Save(ctx, OpenBatch{txid, metadata})
	})
}

func (l *lane) planned(txid int64, c *content, isNew, eof bool, err error) {
	l.planning = nil
	switch {
	case l.discard:
	case err != nil && !errors.Is(err, ErrLeft):
		l.err = cmp.Or(l.err, l.named(fmt.Errorf("txid %d: %w", txid, err)))
	case err != nil || c == nil:
		l.eof, l.opened = eof, 0
	default:
		l.eof, l.opened = eof, max(l.opened, txid)
		if n := c.records(); n > 0 {
			l.recordBytes = c.bytes() / n
		}
		if l.batches[txid] == nil {
			l.batches[txid] = new(batchHistory)
		}
		l.pipeline.Plan(&openBatch{content: c, since: time.Now()}).Unsaved = isNew && !l.coordinator.rules.Opaque && !c.contained
	}
}

// saveNext saves the oldest batch that needs it. That may have to wait for a commit, and the lane reads on meanwhile.
func (l *lane) saveNext(leave <-chan struct{}) {
	open := l.pipeline.Planned()
	at := slices.IndexFunc(open, func(b *batch.Batch[*openBatch]) bool { return b.Unsaved })
	if at < 0 || l.saving {
		return
	}
	b := open[at]
	l.saving = true
	l.background(func() func() {
		err := l.save(l.ctx, b.TxID, b.Content.content, leave, besideCommit)
		return func() {
			if l.saving, b.Unsaved = false, false; err == nil || !slices.Contains(l.pipeline.Planned(), b) {
				return
			}
			l.pipeline.Fail(b, batch.Permanent, 0) // none of them has started
			if l.stopPlanning(); !errors.Is(err, ErrLeft) {
				l.err = l.named(fmt.Errorf("txid %d: %w", b.TxID, err))
			}
		}
	})
}

// stopPlanning gives up the batch that is being read, since those before it have changed.
func (l *lane) stopPlanning() {
	if l.discard, l.eof = true, false; l.planning != nil {
		l.planning()
	}
}
