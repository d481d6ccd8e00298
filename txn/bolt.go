package txn

import (
	"context"
	"errors"
	"reflect"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/txnrun"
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
	var prepareTask func(gale.Task) (txnrun.Prepared[In, Out], error)
	if results := resultsOf(t); prepare != nil {
		prepareTask = func(task gale.Task) (txnrun.Prepared[In, Out], error) {
			p := &preparation{topology: t, results: results}
			newBolt, err := prepareBolt[In, Out](p, task, prepare)
			if err != nil {
				err = errors.Join(err, p.close())
			}
			return txnrun.Prepared[In, Out]{
				NewBolt: newBolt, OneLane: p.oneLane.Load(), Close: p.close,
			}, err
		}
	}
	return txnrun.AddBolt(t, name, kind, reflect.TypeFor[B](), in, prepareTask, options)
}
