package txnrun

import (
	"context"
	"io"

	"github.com/gale/gale"
)

// Spout is a batch spout, less its source.
type Spout struct {
	Name    string
	Host    string // the spout in whose lane it commits, which is usually itself
	Inputs  []string
	Results *Results
	Store   func(Lane) LaneStore
	// Backlogs returns how much each bolt has left in the outboxes of the spout's lanes.
	Backlogs func(ctx context.Context, topology string) (map[string]int64, error)
	// Failure makes the error of a failed attempt.
	Failure func(Info, error) error
}

// guest is its name among its host's positions.
func (s Spout) guest() string {
	if s.Host == s.Name {
		return ""
	}
	return s.Name
}

// Source is txn.Source. Its functions are nil if one of the user's is.
type Source[T any] struct {
	Opaque     bool
	NewReader  func(gale.Task) (Reader, error)
	NewEmitter func(gale.Task) (Emitter[T], error)
	// InOrder, if set, is a NewReader whose Reader leaves the records in their batch.
	InOrder func(gale.Task) (Reader, error)
	Mistake error // why its functions are nil, if not that

	traits
}

// traits is what Timed and Detour have made of a source.
type traits struct {
	timing   *Timing
	detour   string // the partition
	detoured bool   // this run reads only that
}

// AddSpout adds a batch spout's two components: the coordinator, and the bolt that emits.
func AddSpout[T any](t *gale.Topology, spout Spout, source Source[T], options []gale.SpoutOption) gale.Stream[T] {
	name, meeting := spout.Name, meetingOf(t)
	meeting.addSpout(name, spout.Host, source.timing != nil)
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
		return newCoordinator(task, spout, meeting, source.Opaque, source.traits, source.NewReader)
	}, append(options[:len(options):len(options)], gale.Parallelism(1))...)
	return gale.AddBasicBolt(t, name, gale.Input[gale.None]{}, func(task gale.Task) (emittingBolt[T], error) {
		e, err := source.NewEmitter(task)
		return emittingBolt[T]{e, spout.guest()}, err
	}, emitting...)
}

func coordinatorOf(spout string) string { return spout + "/coordinator" }

// emittingBolt is a task of a batch spout. Its only input is the coordinator's signal.
type emittingBolt[T any] struct {
	emitter Emitter[T]
	guest   string
}

func (b emittingBolt[T]) Execute(ctx context.Context, _ gale.None, out *gale.Emitter[T]) error {
	return b.emitter.emit(ctx, signalOf(ctx).attempt.content.of(b.guest), out)
}

func (b emittingBolt[T]) Close() error { return closeInstance(b.emitter.instance()) }

func closeInstance(instance any) error {
	if closer, ok := instance.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
