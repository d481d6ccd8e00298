package txn

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/gale/gale"
)

// BatchBolt processes one attempt on one task; each attempt gets a new
// instance. The context of its calls ends when the attempt is given up. An error
// or a panic fails the attempt.
type BatchBolt[In, Out any] interface {
	Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error
	// FinishBatch is called once, when the task has all its tuples, even if there were none.
	FinishBatch(ctx context.Context, out *gale.Emitter[Out]) error
}

// Committer is a [BatchBolt] whose FinishBatch runs only in the commit phase:
// after every earlier batch of the lane has committed, and never beside another
// batch's. The batch bolts downstream of it finish in the same commit.
//
// Having the method has the same effect as being added with [AddCommitter].
type Committer[In, Out any] interface {
	BatchBolt[In, Out]
	// CommitPhase marks the type, and is never called.
	CommitPhase()
}

// Abandoner is a [BatchBolt] that is told when its attempt is given up before
// its FinishBatch has succeeded. No call follows.
type Abandoner interface {
	Abandon(cause error)
}

// AddBatchBolt adds a [BatchBolt] and returns its default stream. Each task
// calls prepare once, and then the function returned once for each attempt.
func AddBatchBolt[In, Out any, B BatchBolt[In, Out]](t *gale.Topology, name string, in gale.Input[In], prepare func(gale.Task) (func(Attempt) B, error), options ...gale.BoltOption) gale.Stream[Out] {
	kind := gale.KindBatchBolt
	if reflect.TypeFor[B]().Implements(reflect.TypeFor[Committer[In, Out]]()) {
		kind = gale.KindCommitter
	}
	return addBolt(t, name, kind, in, prepare, options)
}

// AddCommitter is [AddBatchBolt] for a bolt that is to be a [Committer].
func AddCommitter[In, Out any, B BatchBolt[In, Out]](t *gale.Topology, name string, in gale.Input[In], prepare func(gale.Task) (func(Attempt) B, error), options ...gale.BoltOption) gale.Stream[Out] {
	return addBolt(t, name, gale.KindCommitter, in, prepare, options)
}

// PerAttempt is the prepare function of a batch bolt that needs nothing per task.
func PerAttempt[B any](newBolt func(Attempt) B) func(gale.Task) (func(Attempt) B, error) {
	if newBolt == nil {
		return nil
	}
	return func(gale.Task) (func(Attempt) B, error) { return newBolt, nil }
}

func addBolt[In, Out any, B BatchBolt[In, Out]](t *gale.Topology, name string, kind gale.Kind, in gale.Input[In], prepare func(gale.Task) (func(Attempt) B, error), options []gale.BoltOption) gale.Stream[Out] {
	register(t, name, kind)
	if err := idleMethod(reflect.TypeFor[B]()); err != nil {
		complain(t, fmt.Errorf("gale: bolt %q: %w", name, err))
	}
	var prepareHost func(gale.Task) (*host[In, Out], error)
	if results := resultsOf(t); prepare != nil {
		prepareHost = func(task gale.Task) (*host[In, Out], error) {
			p := &preparation{results: results}
			newBolt, err := prepareBolt[In, Out](p, task, prepare)
			if err != nil {
				return nil, errors.Join(err, p.close())
			}
			h := newHost(task, kind, newBolt)
			h.oneLane, h.close = p.oneLane.Load(), p.close
			return h, nil
		}
	}
	return gale.AddBasicBolt(t, name, in, prepareHost, options...)
}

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
	// The tuples of one wave come in long runs, so the last lookup is kept.
	ctx     context.Context
	current BatchBolt[In, Out]

	task    gale.Task
	kind    gale.Kind
	role    role
	oneLane bool // it cannot take the lanes of an Assigned source
	close   func() error
	newBolt func(Attempt) BatchBolt[In, Out]
	bolts   map[*attempt]BatchBolt[In, Out]
}

func newHost[In, Out any](task gale.Task, kind gale.Kind, newBolt func(Attempt) BatchBolt[In, Out]) *host[In, Out] {
	places, _ := placeAll(task.Plan())
	return &host[In, Out]{
		task: task, kind: kind, newBolt: newBolt, bolts: map[*attempt]BatchBolt[In, Out]{},
		role: role{early: !places[task.Component].commit, tasks: task.Count, sharedKeys: sharesKeys(task)},
	}
}

// Execute recovers panics itself. Left to the engine, one attempt's panic would
// cost the task its instances of all the others.
func (h *host[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = &gale.PanicError{Value: recover(), Stack: debug.Stack()}
		}
	}()
	if ctx == h.ctx {
		err = h.current.Execute(ctx, in, out)
	} else {
		err = h.enter(ctx, in, out)
	}
	returned = true
	return err
}

// enter handles a signal, or the first of a run of tuples. A bolt is signalled
// only when all that feed it are done, so a wave never brings it both.
func (h *host[In, Out]) enter(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	h.ctx, h.current = nil, nil
	w := waveOf(ctx)
	if w == nil {
		err := fmt.Errorf("a tuple from %q belongs to no batch; a bolt in a transactional topology must not emit from Tick or Drain", out.Source().Component)
		abort(h.task, err)
		return err
	}
	h.sweep(nil)
	if w.attempt == nil {
		return nil
	}
	// The attempt may have been given up since the engine looked. A fresh instance
	// in place of the one swept would finish the batch without its tuples.
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	bolt, err := h.boltFor(w.attempt)
	if err != nil {
		return err
	}
	if !w.to[h.task.Component] {
		h.ctx, h.current = ctx, bolt
		return bolt.Execute(ctx, in, out)
	}
	if w.commit {
		ctx = context.WithValue(ctx, leaseKey{}, lease{w.attempt, h.role, out})
	}
	if err := bolt.FinishBatch(ctx, out); err != nil {
		return err
	}
	delete(h.bolts, w.attempt)
	return nil
}

func (h *host[In, Out]) boltFor(a *attempt) (BatchBolt[In, Out], error) {
	if bolt, ok := h.bolts[a]; ok {
		return bolt, nil
	}
	if h.oneLane && a.Lane.Partition != "" {
		return nil, errManyLanes
	}
	info := a.Attempt
	info.role = h.role
	bolt := h.newBolt(info)
	if _, marked := bolt.(Committer[In, Out]); marked && h.kind != gale.KindCommitter {
		return nil, gale.Permanent(fmt.Errorf("a %T is a Committer, which the type that prepare declares hides; add it with txn.AddCommitter", bolt))
	}
	if err := idleMethod(reflect.TypeOf(bolt)); err != nil {
		return nil, gale.Permanent(err)
	}
	h.bolts[a] = bolt
	return bolt, nil
}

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
		if abandoner, ok := bolt.(Abandoner); ok {
			h.abandon(abandoner, cause)
		}
	}
}

func (h *host[In, Out]) abandon(bolt Abandoner, cause error) {
	defer func() {
		if value := recover(); value != nil {
			h.task.ReportError(&gale.PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	bolt.Abandon(cause)
}

func (h *host[In, Out]) Close() error {
	h.sweep(gale.ErrStopped)
	return h.close()
}
