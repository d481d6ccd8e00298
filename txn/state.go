package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
)

// Undoable is a committer that takes part in a provisional batch: it writes nothing
// then, or only what the store can undo. Any other committer gets no tuple and no
// FinishBatch in such a batch, and an [Abandoner] is told so.
type Undoable interface {
	// CanUndo marks the type, and is never called.
	CanUndo()
}

// AddStatefulBolt is [AddCommitter] for a bolt that calls [UseState]. Its input is grouped by
// the keys of its state. On a cluster that input crosses, so that one lane owns a key.
func AddStatefulBolt[In, Out any, B BatchBolt[In, Out]](t *gale.Topology, name string, in gale.Input[In], prepare func(gale.Task) (func(Attempt) B, error), options ...gale.BoltOption) gale.Stream[Out] {
	txnrun.SetStateful(t, name)
	return AddCommitter(t, name, in, prepare, options...)
}

// OwnedIn returns the hashes of the keys that a task of a stateful bolt owns in a lane, and false if it owns none.
func OwnedIn(task gale.Task, lane Lane) (Hashes, bool) {
	own, all := OwnedBy(task.Index, task.Count), keysOf(task, lane)
	own = Hashes{max(own.From, all.From), min(own.To, all.To)}
	return own, own.From <= own.To
}

// OnLaneEnd, given the context of a call within a batch, has f called on a goroutine of its own
// when this process gives the batch's lane up, or loses its claim.
func OnLaneEnd(ctx context.Context, f func()) { context.AfterFunc(txnrun.LaneContext(ctx), f) }

func keysOf(task gale.Task, lane Lane) Hashes {
	if place := txnrun.StageOf(task.Context(), lane.Spout).Place; place != nil {
		return OwnedBy(place(lane.Partition))
	}
	return OwnedBy(0, 1)
}

// UseState, called in a stateful bolt's prepare, returns the store of the bolt's lane.
// The lane then makes a batch, with or without input, whenever a key of the space has work due.
// Return its error: it says why the topology cannot keep keyed state, and what to change.
func UseState(task gale.Task, space Space) (KeyedStore, error) {
	p := preparationOf(task)
	if p == nil {
		return nil, errors.New("txn: UseState works only in the prepare function of a batch bolt or a committer")
	}
	if _, marked := txnrun.Traits(p.topology, task.Component); !marked && txnrun.Clustered(task) {
		return nil, errors.New("txn: it keeps keyed state, and cluster.Run must know that to give each key one owner; add it with txn.AddStatefulBolt")
	}
	spout := txnrun.SpoutAbove(task).Spout
	store, ok := storeOf(p.topology, spout).(KeyedStore)
	if !ok {
		return nil, fmt.Errorf("txn: it keeps keyed state, and the store of the spout %q, a %T, cannot hold that; give the spout a SQLite or PostgreSQL store, or txn.NewMemoryStore()", spout, storeOf(p.topology, spout))
	}
	p.results.NoteState(task.Component, spout, false)
	txnrun.AddSpace(p.topology, task, spout, func(ctx context.Context, partition string) (due, wake event.Time, err error) {
		return store.Earliest(ctx, space, keysOf(task, Lane{Spout: spout, Partition: partition}))
	})
	return store, nil
}

// SpaceOf returns the space that a stateful bolt's name stands for in this run. A [Rebuild] fills one of its own.
func SpaceOf(task gale.Task, name string) Space {
	return Space{txnrun.PassOf(task.Context()).Topology(task.Topology), name}
}

// StateChanged, called in a stateful bolt's prepare after [UseState], says that the bolt
// cannot go on from the state that is stored. Return its error, whose way forward is [Rebuild].
func StateChanged(task gale.Task, problem error) error {
	if p := preparationOf(task); p != nil {
		if err := p.results.StateChanged(task, problem); err != nil {
			return p.note(err)
		}
	}
	return &ChangeError{Problem: fmt.Sprintf("bolt %q: %v", task.Component, problem), CanRebuild: true, OnlyRebuild: true}
}
