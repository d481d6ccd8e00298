package txnrun

import (
	"context"
	"io"

	"github.com/gale/gale"
)

// Spout is a batch spout, less its source.
type Spout struct {
	Name string
	// Start runs before the lanes, and returns the topology's name in them, or "" if none is to run.
	Start func(ctx context.Context, task gale.Task, stopping <-chan struct{}) (topology string, err error)
	Store func(Lane) LaneStore
	// Failure makes the error of a failed attempt.
	Failure func(Info, error) error
}

// Source is txn.Source. Its functions are nil if one of the user's is.
type Source[T any] struct {
	Opaque     bool
	NewReader  func(gale.Task) (Reader, error)
	NewEmitter func(gale.Task) (Emitter[T], error)
}

// AddSpout adds a batch spout's two components: the coordinator, and the bolt that emits.
func AddSpout[T any](t *gale.Topology, spout Spout, source Source[T], options []gale.SpoutOption) gale.Stream[T] {
	name := spout.Name
	register(t, coordinatorOf(name), gale.KindCoordinator)
	register(t, name, gale.KindBatchSpout)
	var emitting []gale.BoltOption
	for _, o := range options {
		// The emitting bolt reports the mistakes in them, a nil one among them.
		if forBolt, ok := o.(gale.BoltOption); ok || o == nil {
			emitting = append(emitting, forBolt)
		}
	}
	gale.AddSpout(t, coordinatorOf(name), func(task gale.Task) (*coordinator, error) {
		return newCoordinator(task, spout, source.Opaque, source.NewReader)
	}, append(options[:len(options):len(options)], gale.Parallelism(1))...)
	return gale.AddBasicBolt(t, name, gale.Input[gale.None]{}, func(task gale.Task) (emittingBolt[T], error) {
		e, err := source.NewEmitter(task)
		return emittingBolt[T]{e}, err
	}, emitting...)
}

func coordinatorOf(spout string) string { return spout + "/coordinator" }

// emittingBolt is a task of a batch spout. Its only input is the coordinator's signal.
type emittingBolt[T any] struct{ emitter Emitter[T] }

func (b emittingBolt[T]) Execute(ctx context.Context, _ gale.None, out *gale.Emitter[T]) error {
	return b.emitter.emit(ctx, signalOf(ctx).attempt.content, out)
}

func (b emittingBolt[T]) Close() error { return closeInstance(b.emitter.instance()) }

func closeInstance(instance any) error {
	if closer, ok := instance.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
