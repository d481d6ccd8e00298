package txnrun

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

// Bolt is txn.BatchBolt.
type Bolt[In, Out any] interface {
	Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error
	FinishBatch(ctx context.Context, out *gale.Emitter[Out]) error
}

// abandoner is txn.Abandoner.
type abandoner interface{ Abandon(cause error) }

// Prepared is one task of a batch bolt, as its prepare has left it.
type Prepared[In, Out any] struct {
	NewBolt func(Info, Role) Bolt[In, Out]
	OneLane bool // it cannot take the lanes of an assigned source
	Close   func() error
}

// AddBolt adds a batch bolt or a committer whose instances have the given type.
func AddBolt[In, Out any](t *gale.Topology, name string, kind gale.Kind, instance reflect.Type, in gale.Input[In], prepare func(gale.Task) (Prepared[In, Out], error), options []gale.BoltOption) gale.Stream[Out] {
	register(t, name, kind)
	if err := idleMethod(instance); err != nil {
		Complain(t, fmt.Errorf("gale: bolt %q: %w", name, err))
	}
	var prepareHost func(gale.Task) (*host[In, Out], error)
	if prepare != nil {
		prepareHost = func(task gale.Task) (*host[In, Out], error) {
			prepared, err := prepare(task)
			levels, _ := Levels(task.Plan())
			return &host[In, Out]{
				task: task, kind: kind, prepared: prepared, bolts: map[*attempt]Bolt[In, Out]{},
				role: Role{Early: !levels[task.Component].Commit, Tasks: task.Count, SharedKeys: SharesKeys(task)},
			}, err
		}
	}
	return gale.AddBasicBolt(t, name, in, prepareHost, options...)
}

var errManyLanes = gale.Permanent(errors.New("txn: it needs one owner per key, and each partition is a lane of its own that commits apart from the others; read the source as one lane, or run the topology on a cluster with this bolt's input grouped by key"))

// idleMethod finds a method that gale calls on other bolts, and would never call on this one.
func idleMethod(bolt reflect.Type) error {
	if bolt == nil {
		return nil
	}
	name := "Tick"
	_, found := bolt.MethodByName("Tick") // constant names let the linker drop other methods
	if !found {
		name = "Drain"
		_, found = bolt.MethodByName("Drain")
	}
	if found {
		return fmt.Errorf("%v has a method %s, which is never called on a batch bolt or a committer; do that work in FinishBatch", bolt, name)
	}
	return nil
}

// host is the BasicBolt that keeps one task's BatchBolt instances.
type host[In, Out any] struct {
	// The tuples of one signal come in long runs, so the last lookup is kept.
	ctx     context.Context
	current Bolt[In, Out]

	task     gale.Task
	kind     gale.Kind
	role     Role
	prepared Prepared[In, Out]
	bolts    map[*attempt]Bolt[In, Out]
}

var _ engine.Host[int, *gale.Emitter[int]] = (*host[int, int])(nil)

func (h *host[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	if ctx == h.ctx {
		return h.current.Execute(ctx, in, out)
	}
	return h.enter(ctx, in, out)
}

// Guest lets the engine call a batch's instance itself, once the batch has been entered.
func (h *host[In, Out]) Guest(ctx context.Context) engine.Executor[In, *gale.Emitter[Out]] {
	if ctx != h.ctx {
		return nil
	}
	return h.current
}

func (h *host[In, Out]) Failed(ctx context.Context, err error) {
	if errors.Is(err, ErrIsolate) {
		// It is no failure, and the engine logs no error of an attempt that is given up.
		signalOf(ctx).attempt.cancel(&gale.BoltError{Bolt: h.task.Component, Task: h.task.Index, Err: err})
	}
}

// enter handles a signal, or the first of a run of tuples. A bolt is signalled
// only when all that feed it are done, so a signal never brings it both.
func (h *host[In, Out]) enter(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	h.ctx, h.current = nil, nil
	s := signalOf(ctx)
	if s == nil {
		err := fmt.Errorf("a tuple from %q belongs to no batch; a bolt in a transactional topology must not emit from Tick or Drain", out.Source().Component)
		abort(h.task, err)
		return err
	}
	h.sweep(nil)
	if s.attempt == nil {
		return nil
	}
	// The attempt may have been given up since the engine looked. A fresh instance
	// in place of the one swept would finish the batch without its tuples.
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	bolt, err := h.boltFor(s.attempt)
	if err != nil {
		return err
	}
	if !s.to[h.task.Component] {
		h.ctx, h.current = ctx, bolt
		return bolt.Execute(ctx, in, out)
	}
	if s.commit {
		ctx = context.WithValue(ctx, leaseKey{}, lease{s.attempt, h.role, out})
	}
	if err := bolt.FinishBatch(ctx, out); err != nil {
		return err
	}
	delete(h.bolts, s.attempt)
	return nil
}

func (h *host[In, Out]) boltFor(a *attempt) (Bolt[In, Out], error) {
	if bolt, ok := h.bolts[a]; ok {
		return bolt, nil
	}
	if h.prepared.OneLane && a.Lane.Partition != "" {
		return nil, errManyLanes
	}
	bolt := h.prepared.NewBolt(a.Info, h.role)
	if _, marked := bolt.(interface{ CommitPhase() }); marked && h.kind != gale.KindCommitter {
		return nil, gale.Permanent(fmt.Errorf("a %T is a Committer, which the type that prepare declares hides; add it with txn.AddCommitter", bolt))
	}
	if err := idleMethod(reflect.TypeOf(bolt)); err != nil {
		return nil, gale.Permanent(err)
	}
	if err := a.admit(bolt); err != nil {
		return nil, err
	}
	if _, can := bolt.(interface{ CanUndo() }); !can && a.Time.Provisional && h.kind == gale.KindCommitter {
		if listener, ok := bolt.(abandoner); ok {
			h.abandon(listener, errProvisional)
		}
		bolt = absent[In, Out]{}
	}
	h.bolts[a] = bolt
	return bolt, nil
}

var errProvisional = errors.New("txn: the batch is provisional, and the committer cannot undo")

// absent stands in for a committer that has no part in a provisional batch.
type absent[In, Out any] struct{}

func (absent[In, Out]) Execute(context.Context, In, *gale.Emitter[Out]) error { return nil }
func (absent[In, Out]) FinishBatch(context.Context, *gale.Emitter[Out]) error { return nil }

// sweep drops the instances of attempts that were given up, or all if a cause is given.
func (h *host[In, Out]) sweep(closing error) {
	for a, bolt := range h.bolts {
		cause := context.Cause(a.ctx)
		if cause == nil && closing == nil {
			continue
		}
		if cause == nil {
			cause = closing
			a.cancel(closing) // without this instance, the attempt must not commit
		}
		delete(h.bolts, a)
		if listener, ok := bolt.(abandoner); ok {
			h.abandon(listener, cause)
		}
	}
}

func (h *host[In, Out]) abandon(bolt abandoner, cause error) {
	defer func() {
		if value := recover(); value != nil {
			h.task.ReportError(&gale.PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	bolt.Abandon(cause)
}

func (h *host[In, Out]) Close() error {
	h.sweep(gale.ErrStopped)
	return h.prepared.Close()
}
