package state

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

const (
	pageKeys  = 2048    // are loaded, run and written together
	maxOutput = 1 << 16 // events are put in order together
)

// outside is what an owner needs of the batch that it is finishing.
type outside[Out any] struct {
	ctx    context.Context
	borrow func(func(txn.KeyedTx) error) error
	emit   func(event.Of[Out])
	reject func(gale.DeadLetter) error
	alive  func() // says that the batch is not stuck
}

// owner has one task's keys in one lane. It works only in the commit phase, so it
// sees batches in order, and it writes through: the store always has what the cache has.
//
// It is never told how a commit ended. But a batch cannot commit without it, so
// if the next one that it sees follows the last, under the same claim, then the last
// is the attempt that committed. Otherwise it drops the cache.
type owner[In, S, Out any] struct {
	machine[In, S, Out]
	outside[Out]
	codec       codec[S]
	space       txn.Space
	hashes      txn.Hashes
	description []byte // to store, or nil once that has committed
	rewrite     bool   // all rows, along with that

	cache     cache
	last      turn
	due, wake event.Time // no key has an earlier one

	events  []event.Of[In] // of the key in hand
	changes txn.KeyChanges
}

// turn names a batch under one claim of its lane.
type turn struct {
	lineage     string
	epoch, txid int64
}

func hashOf(key string) uint64 { return gale.StringKey(key).Hash() }

func (o *owner[In, S, Out]) finish(now turn, time event.Batch, input *inbox[In], out outside[Out]) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case damagedItem:
			err = gale.Permanent(fmt.Errorf("key %.60q: %w", o.key.Name, p.error))
		default:
			panic(p)
		}
	}()
	o.outside, o.key.ctx = out, out.ctx
	o.key.output, o.letters, o.changes = o.key.output[:0], nil, txn.KeyChanges{}
	o.start(time)
	warm := o.last == turn{now.lineage, now.epoch, now.txid - 1}
	o.last = turn{}
	if err := o.open(warm); err != nil {
		return err
	}
	if len(input.keys) > pageKeys {
		input.sort()
	}
	for first := 0; first < len(input.keys); first += pageKeys {
		if err := o.runEvents(input, first, min(first+pageKeys, len(input.keys))); err != nil {
			return err
		}
	}
	if err := o.runDue(input); err != nil {
		return err
	}
	if o.flush(); !time.Provisional {
		o.last = now
	}
	return nil
}

func (o *owner[In, S, Out]) open(warm bool) error {
	if warm {
		o.description, o.rewrite = nil, false
		return nil
	}
	o.due, o.wake = event.BeginningOfTime, event.BeginningOfTime
	return o.borrow(func(tx txn.KeyedTx) error {
		rows, err := tx.Scan(o.ctx, o.space, txn.KeyScan{Hashes: o.hashes, Limit: 1})
		o.cache = newCache(o.cache.limit, len(rows) == 0)
		if err != nil || o.description == nil || o.time.Provisional {
			return err
		}
		return tx.Describe(o.ctx, o.space, o.description)
	})
}

// runEvents runs some of the keys that have events.
func (o *owner[In, S, Out]) runEvents(input *inbox[In], from, to int) error {
	keys := input.keys[from:to]
	states := make([]stored, len(keys))
	var missing []string
	places := map[string]int{}
	for i, chain := range keys {
		key := chain.key
		var known bool
		if states[i], known = o.cache.take(key); !known {
			missing, places[key] = append(missing, key), i
		}
	}
	if len(missing) > 0 {
		err := o.borrow(func(tx txn.KeyedTx) error {
			rows, err := tx.Rows(o.ctx, o.space, missing)
			if err != nil {
				return err
			}
			return o.load(tx, rows, func(key string) *stored { return &states[places[key]] })
		})
		if err != nil {
			return err
		}
	}
	for i, chain := range keys {
		o.events = input.appendEvents(o.events[:0], chain)
		if err := o.runKey(chain.key, states[i], o.events, false); err != nil {
			return err
		}
	}
	clear(o.events[:cap(o.events)])
	return o.write()
}

// load puts rows, and the items that they have apart, where place says.
func (o *owner[In, S, Out]) load(tx txn.KeyedTx, rows []txn.KeyRow, place func(key string) *stored) error {
	var large []string
	for _, row := range rows {
		if place(row.Key).row = row.Value; hasItemsApart(row.Value) {
			large = append(large, row.Key)
		}
	}
	if len(large) == 0 {
		return nil
	}
	items, err := tx.Items(o.ctx, o.space, large)
	for _, item := range items {
		if err := place(item.Key).addItem(item); err != nil {
			return gale.Permanent(fmt.Errorf("key %.60q: %w", item.Key, err))
		}
	}
	return err
}

// runDue runs the keys that have no event but something due.
func (o *owner[In, S, Out]) runDue(input *inbox[In]) (err error) {
	if o.time.Provisional && o.f.OnTimer == nil && o.f.Order != InTimeOrder {
		return nil // only expiry can be due, and that emits nothing
	}
	// A provisional batch writes nothing, so the store still shows the keys that it has run.
	fresh := func(row txn.KeyRow) bool { return !o.time.Provisional || !input.has(row.Key) }
	if o.rewrite && !o.time.Provisional {
		if _, err = o.scan(txn.ByKey, event.Never, fresh); err != nil {
			return err
		}
	}
	watermark, clock := o.time.Watermark, o.time.Clock
	if !o.f.ByClock && o.due <= watermark {
		if o.due, err = o.scan(txn.ByDue, watermark, fresh); err != nil {
			return err
		}
	}
	if o.wake <= clock {
		o.wake, err = o.scan(txn.ByWake, clock, func(row txn.KeyRow) bool { return fresh(row) && row.Due > watermark })
	}
	return err
}

// scan runs the wanted keys up to an instant, and returns one that no key comes before afterwards.
func (o *owner[In, S, Out]) scan(order txn.KeyOrder, until event.Time, wanted func(txn.KeyRow) bool) (event.Time, error) {
	scan := txn.KeyScan{Hashes: o.hashes, Order: order, Until: until, Limit: pageKeys}
	for more := true; more; {
		var rows []txn.KeyRow
		states := map[string]*stored{}
		err := o.borrow(func(tx txn.KeyedTx) (err error) {
			if rows, err = tx.Scan(o.ctx, o.space, scan); err != nil {
				return err
			}
			if more = len(rows) == pageKeys; more {
				scan.After = new(rows[pageKeys-1])
			}
			rows = slices.DeleteFunc(rows, func(row txn.KeyRow) bool { return !wanted(row) })
			var missing []txn.KeyRow
			for _, row := range rows {
				s, _ := o.cache.take(row.Key)
				if states[row.Key] = &s; s.row == nil {
					missing = append(missing, row)
				}
			}
			return o.load(tx, missing, func(key string) *stored { return states[key] })
		})
		for i := 0; i < len(rows) && err == nil; i++ {
			err = o.runKey(rows[i].Key, *states[rows[i].Key], nil, true)
		}
		if err == nil {
			err = o.write()
		}
		if err != nil {
			return 0, err
		}
	}
	return min(until, event.EndOfTime) + 1, nil
}

// runKey takes one key through the batch. With always, its row is written even if only its Due has changed.
func (o *owner[In, S, Out]) runKey(key string, before stored, events []event.Of[In], always bool) (err error) {
	k, hash := &o.key, uint32(hashOf(key)>>32)
	if !o.hashes.Has(hash) {
		return gale.Permanent(fmt.Errorf("the key %.60q came to a task that does not own it; group the input with state.ByKey", key))
	}
	k.Name = key
	if o.waiting.t, err = o.codec.decode(before, &k.Value, &k.header); err != nil {
		return gale.Permanent(fmt.Errorf("key %.60q: %w", key, err))
	}
	if err := o.run(events); err != nil {
		return fmt.Errorf("key %.60q: %w", key, err)
	}
	if o.time.Provisional {
		return nil
	}
	after, err := o.codec.encode(key, before, &k.Value, &k.header, o.waiting.t, &o.changes)
	if err != nil {
		return gale.Permanent(fmt.Errorf("key %.60q: its value cannot be stored: %w", key, err))
	}
	if after.row != nil {
		key = strings.Clone(key) // a record's text may keep a whole block of its file alive
	}
	if always || !bytes.Equal(after.row, before.row) {
		due, wake := o.next()
		o.due, o.wake = min(o.due, due), min(o.wake, wake)
		o.changes.Rows = append(o.changes.Rows, txn.KeyRow{Key: key, Hash: hash, Value: after.row, Due: due, Wake: wake})
	}
	o.cache.put(key, after)
	return nil
}

// write ends a page of keys.
func (o *owner[In, S, Out]) write() error {
	o.alive()
	if c := &o.changes; len(c.Rows)+len(c.Items)+len(c.Deleted) > 0 {
		if err := o.borrow(func(tx txn.KeyedTx) error { return tx.Write(o.ctx, o.space, *c) }); err != nil {
			return err
		}
		*c = txn.KeyChanges{}
	}
	for _, letter := range o.letters {
		if err := o.reject(letter); err != nil {
			return err
		}
	}
	if o.letters = nil; len(o.key.output) >= maxOutput {
		o.flush()
	}
	return o.ctx.Err()
}

// flush emits in the order of time and place.
func (o *owner[In, S, Out]) flush() {
	output := o.key.output
	slices.SortStableFunc(output, func(a, b event.Of[Out]) int { return a.Compare(b.Stamp) })
	for _, e := range output {
		o.emit(e)
	}
	clear(output)
	o.key.output = output[:0]
}
