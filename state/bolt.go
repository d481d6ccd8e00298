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
	"runtime"
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/txn"
)

// maxKeyBytes keeps a mistake, such as a whole record for a key, from filling the store.
const maxKeyBytes = 2000

// Add adds a stateful bolt, and returns its stream. Its state is kept in the store
// of the batch spout upstream, which must be a [txn.KeyedStore]. It runs in the
// commit phase, and so do the bolts below it. Its dead letters are on [txn.DeadLetters].
func Add[In, S, Out any](t *gale.Topology, name string, in Input[In], f Func[In, S, Out], options ...gale.BoltOption) gale.Stream[event.Of[Out]] {
	if f.AllCores {
		options = append([]gale.BoltOption{gale.Parallelism(min(runtime.GOMAXPROCS(0), shard.Count))}, options...)
	}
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
		shared := &taskState[In, S, Out]{task: task, f: &f, space: space}
		err = shared.follow(spaces[space.Name])
		if err == nil {
			err = checkRenamed(task.Plan(), space, spaces)
		}
		if errors.As(err, new(changeError)) {
			return nil, txn.StateChanged(task, err)
		}
		return shared.newBolt, err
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

// follow checks the Func against the description that is stored, if there is one.
func (s *taskState[In, S, Out]) follow(stored []byte) error {
	f := s.f
	if err := f.check(); err != nil {
		return err
	}
	now, err := layoutOf(reflect.TypeFor[S]())
	var old *layout
	if err == nil && f.Migration.from != nil {
		old, err = layoutOf(f.Migration.from)
	}
	var before description
	if err == nil && stored != nil {
		before, err = readDescription(stored)
	}
	if err != nil {
		return err
	}
	// What has expired depends on the order, so it must be one that batches do not change.
	if f.Order == AnyOrder && (f.TTL > 0 || before.Waiting != nil) {
		if f = new(*f); f.ByClock {
			f.Order = InSourceOrder
		} else {
			f.Order = InTimeOrder
		}
	}
	d := description{Version: descriptionVersion, Meaning: f.Meaning, Kinds: now.kinds, ByClock: f.ByClock}
	if f.Order == InTimeOrder {
		events, err := layoutOf(reflect.TypeFor[[]In]())
		if err != nil {
			return fmt.Errorf("InTimeOrder, or AnyOrder with a TTL, stores events, and %w", err)
		}
		d.Waiting = events.kinds
	}
	if stored != nil {
		if d, err = d.following(before, old); err != nil {
			return err
		}
	}
	if s.description, err = json.Marshal(d); bytes.Equal(s.description, stored) {
		s.description = nil
	}
	s.f, s.generation = f, d.Generation
	return err
}

// taskState outlasts a task's attempts.
type taskState[In, S, Out any] struct {
	task        gale.Task
	f           *Func[In, S, Out]
	space       txn.Space
	generation  int64
	description []byte // nil if it is stored

	owners sync.Map // of *owner, by txn.Lane
	spare  []*inbox[In]
}

func (s *taskState[In, S, Out]) newBolt(a txn.Attempt) *bolt[In, S, Out] {
	b := &bolt[In, S, Out]{taskState: s, attempt: a}
	if last := len(s.spare) - 1; last >= 0 {
		b.inbox, s.spare = s.spare[last], s.spare[:last]
	} else {
		b.inbox = new(inbox[In])
	}
	return b
}

// forget returns what frees the cache of a lane that has moved to another worker.
func (s *taskState[In, S, Out]) forget(lane txn.Lane) func() {
	return func() {
		s.owners.Delete(lane)
		s.task.Report(lane.String(), nil)
	}
}

// newOwner gives it the share of the cache that it has of the keys.
func (s *taskState[In, S, Out]) newOwner(hashes txn.Hashes) (o *owner[In, S, Out], err error) {
	share := (float64(hashes.To-hashes.From) + 1) / (1 << 32)
	o = &owner[In, S, Out]{space: s.space, hashes: hashes, description: s.description, limit: int(share * float64(cmp.Or(s.f.CacheBytes, defaultCacheBytes)))}
	var waiting reflect.Type
	if s.f.Order == InTimeOrder {
		waiting = reflect.TypeFor[In]()
	}
	o.codec, err = newCodec(s.f.Migration, waiting)
	o.f, o.codec.generation = s.f, s.generation
	return o, err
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
	if len(in.key.text) > maxKeyBytes {
		return txn.Reject(ctx, out, letterOf(in.event.Value, fmt.Errorf("its key has %d bytes, and the limit is %d; use a shorter key, or a hash", len(in.key.text), maxKeyBytes)))
	}
	b.inbox.add(&in)
	return nil
}

func (b *bolt[In, S, Out]) FinishBatch(ctx context.Context, out *gale.Emitter[event.Of[Out]]) (err error) {
	defer func() {
		b.inbox.reset()
		b.spare = append(b.spare, b.inbox)
	}()
	a := b.attempt
	found, _ := b.owners.Load(a.Lane)
	o, _ := found.(*owner[In, S, Out])
	if o == nil {
		hashes, some := txn.OwnedIn(b.task, a.Lane)
		if !some && len(b.inbox.keys) == 0 {
			return nil
		}
		if o, err = b.newOwner(hashes); err != nil {
			return err
		}
		if b.owners.Store(a.Lane, o); a.Lane.Partition != "" {
			txn.OnLaneEnd(ctx, b.forget(a.Lane))
		}
	}
	if err := o.finish(ctx, turn{a.Lineage, a.ID / 1_000_000, a.TxID}, a.Time, b.inbox, out); err != nil {
		return err
	}
	o.usage.add(&b.inbox.keyIndex, a.Time.Clock)
	if b.task.Report(a.Lane.String(), o.usage.stats(o.set)); a.Time.Provisional {
		return nil
	}
	return txn.BeforeCommit(ctx, o.set.Flush)
}
