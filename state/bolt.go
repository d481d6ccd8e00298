package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// maxKeyBytes is what PostgreSQL can index, with room for an item's name.
const maxKeyBytes = 2000

// Add adds a stateful bolt, and returns its stream. Its state is kept in the store
// of the batch spout upstream, which must be a [txn.KeyedStore]. It runs in the
// commit phase, and so do the bolts below it. Its dead letters are on [txn.DeadLetters].
func Add[In, S, Out any](t *gale.Topology, name string, in Input[In], f Func[In, S, Out], options ...gale.BoltOption) gale.Stream[event.Of[Out]] {
	return txn.AddStatefulBolt(t, name, in.input, func(task gale.Task) (func(txn.Attempt) *bolt[In, S, Out], error) {
		space := txn.SpaceOf(task, cmp.Or(f.Name, name))
		store, err := txn.UseState(task, space)
		if err != nil {
			return nil, err
		}
		spaces, err := store.Spaces(task.Context(), space.Topology)
		if err != nil {
			return nil, err
		}
		model, err := newOwner(&f, space, spaces[space.Name], task.Index, task.Count)
		if err == nil {
			err = checkRenamed(task.Plan(), space, spaces)
		}
		if errors.As(err, new(changeError)) {
			return nil, txn.StateChanged(task, err)
		}
		shared := &taskState[In, S, Out]{task: task, model: model, owners: map[txn.Lane]*owner[In, S, Out]{}}
		return func(a txn.Attempt) *bolt[In, S, Out] { return &bolt[In, S, Out]{shared, a, shared.takeInbox()} }, err
	}, options...)
}

// checkRenamed refuses to start a bolt with no state, where one that has state is gone.
func checkRenamed(plan gale.Plan, space txn.Space, spaces map[string][]byte) error {
	if spaces[space.Name] != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(spaces)) {
		if _, present := plan.Component(name); !present {
			return changed("it has no state, and the store has that of a bolt %q, which is gone; if that is this bolt, set Name to %[1]q in its Func", name)
		}
	}
	return nil
}

// newOwner checks a Func against the description that is stored, if there is one.
func newOwner[In, S, Out any](f *Func[In, S, Out], space txn.Space, stored []byte, index, tasks int) (o owner[In, S, Out], err error) {
	if err = f.check(); err == nil {
		o.codec, err = newCodec(f.Migration)
	}
	if err != nil {
		return o, err
	}
	d := description{Version: descriptionVersion, Meaning: f.Meaning, Kinds: o.codec.layout.kinds, TTL: f.TTL, ByClock: f.ByClock}
	var before description
	if stored != nil {
		if before, err = readDescription(stored); err != nil {
			return o, err
		}
	}
	// What has expired depends on the order, so it must be one that batches do not change.
	if f.Order == AnyOrder && (f.TTL > 0 || before.Waiting != nil) {
		if f = new(*f); f.ByClock {
			f.Order = InSourceOrder
		} else {
			f.Order = InTimeOrder
		}
	}
	if f.Order == InTimeOrder {
		events, err := layoutOf(reflect.TypeFor[[]In]())
		if err != nil {
			return o, fmt.Errorf("InTimeOrder, or AnyOrder with a TTL, stores events, and %w", err)
		}
		d.Waiting = events.kinds
	}
	if stored != nil {
		if d, o.rewrite, err = d.following(before, o.codec.old); err != nil {
			return o, err
		}
	}
	if o.description, err = json.Marshal(d); bytes.Equal(o.description, stored) {
		o.description = nil
	}
	o.f, o.space, o.hashes, o.codec.generation = f, space, txn.OwnedBy(index, tasks), d.Generation
	o.layout = o.codec.layout
	o.cache.limit = cmp.Or(f.CacheBytes, defaultCacheBytes) / tasks
	return o, err
}

// taskState outlasts a task's attempts.
type taskState[In, S, Out any] struct {
	task   gale.Task
	model  owner[In, S, Out]
	owners map[txn.Lane]*owner[In, S, Out]
	spare  *inbox[In]
}

func (s *taskState[In, S, Out]) takeInbox() (b *inbox[In]) {
	b, s.spare = s.spare, nil
	return cmp.Or(b, new(inbox[In]))
}

// bolt is one attempt on one task.
type bolt[In, S, Out any] struct {
	*taskState[In, S, Out]
	attempt txn.Attempt
	inbox   *inbox[In]
}

// CanUndo lets a provisional batch through, which changes no state.
func (*bolt[In, S, Out]) CanUndo() {}

// Contained lets batches share a transaction.
func (*bolt[In, S, Out]) Contained() bool { return true }

func (b *bolt[In, S, Out]) Execute(ctx context.Context, in keyed[In], out *gale.Emitter[event.Of[Out]]) error {
	if len(in.key) > maxKeyBytes {
		return txn.Reject(ctx, out, letterOf(in.event.Value, fmt.Errorf("its key has %d bytes, and the limit is %d; use a shorter key, or a hash", len(in.key), maxKeyBytes)))
	}
	b.inbox.add(in.key, in.event)
	return nil
}

func (b *bolt[In, S, Out]) FinishBatch(ctx context.Context, out *gale.Emitter[event.Of[Out]]) error {
	a := b.attempt
	o := b.owners[a.Lane]
	if o == nil {
		hashes, some := txn.OwnedIn(b.task, a.Lane)
		if !some && len(b.inbox.keys) == 0 {
			b.spare = b.inbox
			return nil
		}
		o = new(b.model)
		// The lanes of a cluster share the task's cache as they do its keys.
		o.cache.limit = int(float64(o.cache.limit) * (float64(hashes.To-hashes.From) + 1) / (float64(o.hashes.To-o.hashes.From) + 1))
		o.hashes = hashes
		b.owners[a.Lane] = o
	}
	err := o.finish(turn{a.Lineage, a.ID / 1_000_000, a.TxID}, a.Time, b.inbox, outside[Out]{
		ctx: ctx, emit: out.Emit, alive: out.Extend,
		reject: func(letter gale.DeadLetter) error { return txn.Reject(ctx, out, letter) },
		borrow: func(use func(txn.KeyedTx) error) error {
			return txn.InTransaction(ctx, func(tx txn.Tx) error { return use(tx.(txn.KeyedTx)) })
		},
	})
	b.inbox.reset()
	b.spare = b.inbox
	return err
}
