package redis

import (
	"context"
	"errors"
	"net/url"
	"sync"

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
func Committer[T any](url string, update func(T, *Changes) error, options ...Option) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	s := newSettings(options)
	shared := &batches{open: map[batchKey]*batch{}, written: map[laneKey]txn.Attempt{}}
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		if update == nil {
			return nil, errNoUpdate
		}
		client, err := connect(task, url, s) // closed when the task's context ends
		if err != nil {
			return nil, err
		}
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			return &committer[T]{task: task, client: client, batches: shared, update: update, attempt: a, tally: tally{}}
		}, nil
	}
}

var errNoUpdate = errors.New("redis: no update function; pass one that turns a tuple into changes")

const markerPrefix = "gale:commit:"

// marker is what apply.lua checks and records. The zero marker is none.
type marker struct {
	key, partition, lineage        string
	txID, attempt, previousAttempt int64
}

func markerKey(lane txn.Lane, component string) string {
	return markerPrefix + url.QueryEscape(lane.Topology) + ":" + url.QueryEscape(lane.Spout) + ":" + url.QueryEscape(component)
}

type committer[T any] struct {
	task    gale.Task
	client  *client
	batches *batches
	update  func(T, *Changes) error
	attempt txn.Attempt
	changes Changes
	tally   tally
}

func (*committer[T]) CommitPhase() {}

func (c *committer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	c.changes.list = c.changes.list[:0]
	switch err := c.update(in, &c.changes); {
	case err == nil:
		return c.tally.add(c.changes.list...)
	case errors.Is(err, gale.ErrPermanent):
		return txn.Reject(ctx, out, gale.DeadLetter{Value: in, Cause: err})
	default:
		return err
	}
}

// FinishBatch writes for all tasks, on the last one to get here. The batch cannot commit before that one returns.
func (c *committer[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	a := c.attempt
	lane := laneKey{c.task.Component, a.Lane}
	shares := c.batches.gather(ctx, batchKey{lane, a.Lineage, a.TxID, a.ID}, c.tally, c.task.Count)
	if shares == nil {
		return nil
	}
	total := shares[0]
	for _, share := range shares[1:] {
		for cell, effect := range share {
			if err := total.add(change{cell, *effect}); err != nil {
				return err
			}
		}
	}
	// A server that does not answer must not cost the batch an attempt by timing out.
	answered := warnIfSlow(c.task, c.client)
	err := c.client.apply(ctx, total, marker{
		key: markerKey(a.Lane, c.task.Component), partition: a.Lane.Partition, lineage: a.Lineage,
		txID: a.TxID, attempt: a.ID, previousAttempt: c.batches.attemptBefore(lane, a),
	})
	answered()
	c.task.SetOutage(nil) // an error carries its own mark, and the next write may be another task's
	if err == nil {
		c.batches.wrote(lane, a)
	}
	return err
}

// batches is where a committer's tasks meet. They are all in one process.
type batches struct {
	mu      sync.Mutex
	open    map[batchKey]*batch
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

type batch struct {
	shares []tally
	keep   func() bool // stops the batch being dropped when its attempt is given up
}

// gather returns all the shares to the task that brings the last, and nil to the others.
func (b *batches) gather(ctx context.Context, key batchKey, share tally, tasks int) []tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open[key]
	if open == nil {
		open = &batch{keep: context.AfterFunc(ctx, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.open, key)
		})}
		b.open[key] = open
	}
	if open.shares = append(open.shares, share); len(open.shares) < tasks {
		return nil
	}
	open.keep()
	delete(b.open, key)
	return open.shares
}

func (b *batches) wrote(lane laneKey, a txn.Attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written[lane] = a
}

// attemptBefore returns the last attempt at the previous txid that this process
// wrote, or 0. It shows a Redis that lost a replay and kept the attempt before it.
func (b *batches) attemptBefore(lane laneKey, a txn.Attempt) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := b.written[lane]; last.Lineage == a.Lineage && last.TxID == a.TxID-1 {
		return last.ID
	}
	return 0
}
