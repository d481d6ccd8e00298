package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// Committer keeps counters and hashes in a transactional topology, exactly once.
// Add it with [txn.AddCommitter]. All its tasks call update, concurrently; a
// [gale.Permanent] error from it sends the tuple to [txn.DeadLetters], and any
// other replays the batch.
//
// The changes of all tasks are written in one atomic step, with a marker that has
// the txid and the means to undo it. A replay takes the place of the attempt before
// it, so the source may be opaque, and grouping and parallelism are free. If the
// marker shows that Redis or the [txn.Store] has lost something, the run ends with the reason.
//
// A tuple whose change Redis cannot make, such as a sum that overflows, goes to [txn.DeadLetters] too.
func Committer[T any](url string, update func(T, *Changes) error, options ...Option) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	s := newSettings(options)
	shared := &batches[T]{open: map[batchKey]*batch[T]{}, written: map[laneKey]txn.Attempt{}}
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		if update == nil {
			return nil, errNoUpdate
		}
		client, err := connect(task, url, s) // closed when the task's context ends
		if err != nil {
			return nil, err
		}
		standing, err := client.declare(task)
		if err != nil {
			return nil, err
		}
		combined := takesCombined(task.Plan(), task.Component)
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			return &committer[T]{task: task, client: client, standing: standing, combined: combined, batches: shared, update: update, attempt: a, share: share[T]{tally: newTally()}}
		}, nil
	}
}

var errNoUpdate = errors.New("redis: no update function; pass one that turns a tuple into changes")

// takesCombined reports whether a bolt is below a batch bolt, so that one of its tuples may stand for many records.
func takesCombined(plan gale.Plan, bolt string) bool {
	below := map[string]bool{}
	for _, c := range plan.Components {
		for _, e := range plan.Edges {
			if e.From == c.Name && (below[c.Name] || c.Kind == gale.KindBatchBolt) {
				below[e.To] = true
			}
		}
	}
	return below[bolt]
}

type committer[T any] struct {
	task     gale.Task
	client   *client
	standing txn.Standing
	combined bool
	batches  *batches[T]
	update   func(T, *Changes) error
	attempt  txn.Attempt
	changes  Changes
	share    share[T]
}

// share is one task's part of a batch: a tally, or in a Singly attempt the tuples.
type share[T any] struct {
	tally  *tally
	tuples []single[T]
	volume uint64 // the sum of the amounts, whatever their signs
}

// maxVolume is how far a batch may move sums that apply.lua's wary mode lets through, without
// any of them overflowing on the way. Otherwise it would depend on the batches which tuples do.
const maxVolume = 1 << 62

var errVolume = errors.New("redis: the amounts of one batch come near the limit of 64 bits")

func (s *share[T]) grow(volume uint64) error {
	if s.volume += min(volume, maxVolume+1); s.volume > maxVolume {
		return txn.Isolate(errVolume)
	}
	return nil
}

func (*committer[T]) CommitPhase() {}

func (c *committer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	c.changes.list = c.changes.list[:0]
	switch err := collect(&c.changes, c.update, in); {
	case errors.Is(err, gale.ErrPermanent) && c.combined && !c.attempt.Singly:
		return txn.Isolate(err)
	case errors.Is(err, gale.ErrPermanent):
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: out.Source().Stream, Value: in, Cause: err})
	case err != nil:
		return err
	case c.attempt.Singly:
		c.share.tuples = append(c.share.tuples, single[T]{in, out.Source().Stream, c.changes.place, slices.Clone(c.changes.list)})
		return nil
	}
	for _, change := range c.changes.list {
		if err := c.share.grow(min(uint64(change.n), -uint64(change.n))); err != nil {
			return err
		}
	}
	return txn.Isolate(c.share.tally.add(c.changes.list...))
}

// FinishBatch writes for all tasks, on the last one to get here. The batch cannot commit before that one returns.
func (c *committer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	a := c.attempt
	lane := laneKey{c.task.Component, a.Lane}
	shares := c.batches.gather(ctx, batchKey{lane, a.Lineage, a.TxID, a.ID}, c.share, c.task.Count)
	if shares == nil {
		return nil
	}
	total := shares[0]
	for _, share := range shares[1:] {
		total.tuples = append(total.tuples, share.tuples...)
		if err := total.grow(share.volume); err != nil {
			return err
		}
		if err := total.tally.add(share.tally.changes()...); err != nil {
			return txn.Isolate(err)
		}
	}
	// A server that does not answer must not cost the batch an attempt by timing out.
	answered := warnIfSlow(c.task, c.client)
	err := c.write(ctx, total, out, marker{
		key: c.standing.Marker, partition: a.Lane.Partition, lineage: a.Lineage,
		txID: a.TxID, attempt: a.ID, previousAttempt: c.batches.attemptBefore(lane, a), doubt: c.standing.Doubt != nil && a.TxID == 1,
		afterProvisional: a.AfterProvisional,
	})
	answered()
	c.task.SetOutage(nil) // an error carries its own mark, and the next write may be another task's
	if err == nil {
		c.batches.wrote(lane, a)
	}
	return err
}

func (c *committer[T]) write(ctx context.Context, total share[T], out *gale.Emitter[gale.None], m marker) (err error) {
	mode, changes := modeWary, total.tally.changes()
	if c.attempt.Singly {
		mode = modeWrite
		changes, err = sift(ctx, c.client, m, total.tuples, func(s single[T], cause error) error {
			return txn.Reject(ctx, out, gale.DeadLetter{Stream: s.stream, Value: s.tuple, Cause: cause})
		})
	}
	// With no key to go by, a suspected rename cannot be ruled out.
	if change, ok := errors.AsType[*txn.ChangeError](c.standing.Doubt); ok && m.doubt && err == nil && len(changes) == 0 && change.RenamedFrom != "" {
		err = errDoubt
	}
	if err == nil {
		_, err = c.client.apply(ctx, changes, m, mode)
	}
	refusal, aboutValue := errors.AsType[valueError](err)
	switch {
	case errors.Is(err, errDoubt):
		return gale.Permanent(c.standing.Doubt)
	case aboutValue && c.attempt.Singly: // someone has changed the value since sift saw it
		return refusal
	case aboutValue:
		return txn.Isolate(refusal)
	}
	return err
}

// warnIfSlow declares an outage if the server has not answered well before the batch times out.
func warnIfSlow(task gale.Task, c *client) (answered func()) {
	patience := cmp.Or(task.MessageTimeout/2, replyTimeout)
	warned := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		defer close(warned)
		task.SetOutage(fmt.Errorf("redis: %s: no answer for %v", c.addr, patience))
	})
	return func() {
		if !timer.Stop() {
			<-warned
		}
	}
}

// batches is where a committer's tasks meet. They are all in one process.
type batches[T any] struct {
	mu      sync.Mutex
	open    map[batchKey]*batch[T]
	written map[laneKey]txn.Attempt // the last that Redis confirmed
}

type laneKey struct {
	component string
	lane      txn.Lane
}

type batchKey struct {
	laneKey
	lineage       string
	txID, attempt int64
}

type batch[T any] struct {
	shares []share[T]
	keep   func() bool // stops the batch being dropped when its attempt is given up
}

// gather returns all the shares to the task that brings the last, and nil to the others.
func (b *batches[T]) gather(ctx context.Context, key batchKey, own share[T], tasks int) []share[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open[key]
	if open == nil {
		open = &batch[T]{keep: context.AfterFunc(ctx, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.open, key)
		})}
		b.open[key] = open
	}
	if open.shares = append(open.shares, own); len(open.shares) < tasks {
		return nil
	}
	open.keep()
	delete(b.open, key)
	return open.shares
}

func (b *batches[T]) wrote(lane laneKey, a txn.Attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written[lane] = a
}

// attemptBefore returns the last attempt at the previous txid that this process
// wrote, or 0. It shows a Redis that lost a replay and kept the attempt before it.
func (b *batches[T]) attemptBefore(lane laneKey, a txn.Attempt) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := b.written[lane]; last.Lineage == a.Lineage && last.TxID == a.TxID-1 {
		return last.ID
	}
	return 0
}
