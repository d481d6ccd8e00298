package state

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/stamps"
	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/txn"
)

const (
	keysAtOnce = 1024    // are looked up and run together
	keysAhead  = 32      // have their events fetched together
	maxOutput  = 1 << 16 // events are put in order together
)

// owner has one task's keys in one lane. It works only in the commit phase, so it sees
// batches in order, and each transaction gets all its changes before it commits.
//
// It is never told how a commit ended. But a batch cannot commit without it, so
// if the next one that it sees follows the last, under the same claim, then the last
// is the attempt that counts. Otherwise it reads its shards again.
type owner[In, S, Out any] struct {
	machine[In, S, Out]
	space       txn.Space
	hashes      txn.Hashes
	limit       int    // of the memory of its shards
	description []byte // nil if it is stored

	set   *shard.Set
	last  turn
	usage usage

	// These are of the batch in hand.
	input   *inbox[In]
	out     *gale.Emitter[event.Of[Out]]
	lookups []shard.Lookup
	events  []*event.Of[In]
	sorter  stamps.Sorter
}

// turn names a batch under one claim of its lane.
type turn struct {
	lineage     string
	epoch, txid int64
}

func (o *owner[In, S, Out]) finish(ctx context.Context, now turn, time event.Batch, input *inbox[In], out *gale.Emitter[event.Of[Out]]) error {
	k := &o.key
	o.input, o.out, k.ctx, o.codec.ctx = input, out, ctx, ctx
	k.output, k.stamps, o.letters = k.output[:0], k.stamps[:0], nil
	o.start(time)
	warm := o.last == turn{now.lineage, now.epoch, now.txid - 1}
	if o.last = (turn{}); !warm {
		if err := o.open(ctx); err != nil {
			return err
		}
	}
	due := &shard.Pass{Watermark: o.time.Watermark, Clock: o.time.Clock, Visit: o.runDue, ReadOnly: time.Provisional, Limit: o.limit}
	// In a provisional batch, expiry alone is no work, since it emits nothing.
	hasDue := !time.Provisional || o.f.OnTimer != nil || o.f.Order == InTimeOrder
	if err := o.runEvents(ctx); err != nil {
		return err
	}
	for s := range o.set.All {
		var err error
		if hasDue {
			err = o.set.DueInLog(ctx, s, due)
		}
		if err == nil && !time.Provisional {
			err = o.set.Revise(ctx, s, shard.Revision{Generation: o.codec.generation, TTL: int64(o.f.TTL)}, due)
		}
		if err != nil {
			return err
		}
	}
	if hasDue {
		if err := o.set.DueInRuns(ctx, due); err != nil {
			return err
		}
	}
	if o.emit(); !time.Provisional {
		o.last = now
	}
	return nil
}

func (o *owner[In, S, Out]) open(ctx context.Context) (err error) {
	if o.description != nil && !o.time.Provisional {
		err = borrow(ctx, func(tx txn.KeyedTx) error { return tx.Describe(ctx, o.space, o.description) })
	}
	if err == nil {
		o.set, err = shard.Open(ctx, borrowed{}, o.space, o.hashes)
		o.codec.set = o.set
	}
	return err
}

// runEvents runs the keys that have events. The order of their arrival keeps to little memory
// at a time, but once some are in runs it matters more to keep to few filters and pages.
func (o *owner[In, S, Out]) runEvents(ctx context.Context) error {
	for arrived := o.input.group(o.set.Spilled()); len(arrived) > 0; {
		some := arrived[:min(len(arrived), keysAtOnce)]
		arrived, o.lookups = arrived[len(some):], slices.Grow(o.lookups[:0], len(some))[:len(some)]
		for i := range some {
			k, c := &o.lookups[i], &some[i]
			if k.Key, k.Hash, k.Shard = c.key, c.hash, o.set.Shards[c.shard]; k.Shard == nil {
				return gale.Permanent(fmt.Errorf("the key %.60q came to a task that does not own it; group the input with state.ByKey", c.key[1:]))
			}
		}
		err := o.set.Find(ctx, o.lookups)
		if err == nil {
			err = o.runKeys(o.lookups, some)
		}
		if clear(o.lookups); err == nil && !o.time.Provisional {
			err = o.set.Trim(ctx, o.limit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *owner[In, S, Out]) runDue(keys []shard.Lookup) error {
	// A provisional batch changes nothing, so a shard still shows the keys that it has run.
	return o.runKeys(slices.DeleteFunc(keys, func(k shard.Lookup) bool {
		return k.Key[0] != keyKind || o.time.Provisional && o.input.get(k.Key, k.Hash) != nil
	}), nil)
}

// runKeys takes keys through the batch. arrived has them as the inbox does, if they have events.
func (o *owner[In, S, Out]) runKeys(keys []shard.Lookup, arrived []inboxKey) error {
	if err := o.runEach(keys, arrived); err != nil {
		return fmt.Errorf("key %.60q: %w", o.key.Name, err)
	}
	o.out.Extend()
	for _, letter := range o.letters {
		if err := txn.Reject(o.key.ctx, o.out, letter); err != nil {
			return err
		}
	}
	if o.letters = nil; len(o.key.output) >= maxOutput {
		o.emit()
	}
	return o.key.ctx.Err()
}

func (o *owner[In, S, Out]) runEach(keys []shard.Lookup, arrived []inboxKey) (err error) {
	defer recoverItems(&err)
	var ahead []*event.Of[In]
	for i := 0; i < len(keys) && err == nil; i++ {
		var events []*event.Of[In]
		if arrived != nil {
			if len(ahead) == 0 {
				o.events = o.input.appendEvents(o.events[:0], arrived[i:min(i+keysAhead, len(arrived))])
				ahead = o.events
			}
			events, ahead = ahead[:arrived[i].count], ahead[arrived[i].count:]
		}
		err = o.runKey(&keys[i], events)
	}
	return err
}

func (o *owner[In, S, Out]) runKey(before *shard.Lookup, events []*event.Of[In]) (err error) {
	k, s := &o.key, before.Shard
	k.Name, o.codec.shard = before.Key[1:], s
	if o.waiting.t, err = o.codec.decode(before.Value, &k.Value, &k.header); err != nil {
		return gale.Permanent(err)
	}
	was := k.totals(before.Value, o.codec.apartBytes())
	if err := o.run(events); err != nil || o.time.Provisional {
		return err
	}
	if o.f.Windows != nil {
		k.windows = int64(o.f.Windows(&k.Value))
	}
	row, apart, err := o.codec.encode(&k.Value, &k.header, o.waiting.t)
	if err != nil {
		return gale.Permanent(fmt.Errorf("its value cannot be stored: %w", err))
	}
	due, wake := event.Never, event.Never
	if len(row) > 0 {
		due, wake = o.next()
	} else if len(before.Value) == 0 {
		return nil
	}
	// A key that has come from a run is put even if it is the same, so that it is in memory next time.
	if !before.InLog || due != before.Due || wake != before.Wake || !bytes.Equal(row, before.Value) {
		before.Replace(row, due, wake)
	}
	is, t := k.totals(row, apart), &s.Totals
	*t = shard.Totals{Keys: t.Keys + is.Keys - was.Keys, Bytes: t.Bytes + is.Bytes - was.Bytes, Windows: t.Windows + is.Windows - was.Windows, Timers: t.Timers + is.Timers - was.Timers}
	return nil
}

// totals returns what the key counts for, with a row and some bytes apart.
func (k *Key[S, Out]) totals(row []byte, apart int) shard.Totals {
	if len(row) == 0 {
		return shard.Totals{}
	}
	return shard.Totals{Keys: 1, Bytes: int64(len(k.Name) + len(row) + apart), Windows: k.windows, Timers: int64(len(k.timers) + len(k.clockTimers))}
}

// emit sends the output so far, in the order of time and place. Only the stamps order it among other parts and tasks.
func (o *owner[In, S, Out]) emit() {
	k := &o.key
	for _, at := range o.sorter.Sort(k.stamps) {
		o.out.Emit(event.Of[Out]{Value: k.output[at], Stamp: k.stamps[at]})
	}
	clear(k.output)
	k.output, k.stamps = k.output[:0], k.stamps[:0]
}
