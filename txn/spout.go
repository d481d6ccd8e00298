package txn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
)

// AddSpout adds a batch spout and returns its stream. It keeps its progress in
// store, under the names of the topology and the spout, and a later run
// continues from there. A second run at the same time fences the first, which
// ends with [ErrFenced].
//
// [gale.Parallelism] sets the tasks that emit, and [gale.MessageTimeout] how long
// a batch may go without progress. [gale.Retry] sets the backoff between replays,
// the first of which comes at once, and how many failures of one batch end the
// run. [gale.MaxPending] and [gale.DeadLetters] are wiring mistakes here: see [MaxOpen]
// and [DeadLetters]. The plan and the stats show a second component, name+"/coordinator".
func AddSpout[T any](t *gale.Topology, name string, store Store, source Source[T], options ...gale.SpoutOption) gale.Stream[T] {
	register(t, coordinatorOf(name), gale.KindCoordinator)
	register(t, name, gale.KindBatchSpout)
	if store == nil {
		complain(t, fmt.Errorf("gale: spout %q: the store is nil; open one, or pass txn.NewMemoryStore()", name))
	}
	if source.newReader == nil {
		complain(t, fmt.Errorf("gale: spout %q: the source is empty; make it with txn.Exact, txn.Partitioned or txn.Opaque, from functions that are not nil", name))
	}

	hook.Edit(t, func(h *hook.Topology) { h.Stores[name] = store })
	results := resultsOf(t)
	results.inputs[name] = source.inputs

	var emitting []gale.BoltOption
	for _, o := range options {
		// The emitting bolt reports the mistakes in them, a nil one among them.
		if forBolt, ok := o.(gale.BoltOption); ok || o == nil {
			emitting = append(emitting, forBolt)
		}
	}
	gale.AddSpout(t, coordinatorOf(name), func(task gale.Task) (*coordinator, error) {
		c, err := newCoordinator(task, name, hook.Of(t).Stores[name].(Store), source.opaque, source.newReader)
		if err == nil {
			c.results = results
		}
		return c, err
	}, append(options[:len(options):len(options)], gale.Parallelism(1))...)
	return gale.AddBasicBolt(t, name, gale.Input[gale.None]{}, func(task gale.Task) (emittingBolt[T], error) {
		e, err := source.newEmitter(task)
		return emittingBolt[T]{e}, err
	}, emitting...)
}

func coordinatorOf(spout string) string { return spout + "/coordinator" }

// emittingBolt is a task of a batch spout. Its only input is the coordinator's signal.
type emittingBolt[T any] struct{ emitter emitter[T] }

func (b emittingBolt[T]) Execute(ctx context.Context, _ gale.None, out *gale.Emitter[T]) error {
	return b.emitter.emit(ctx, waveOf(ctx).attempt.content, out)
}

func (b emittingBolt[T]) Close() error { return closeInstance(b.emitter.instance()) }

func closeInstance(instance any) error {
	if closer, ok := instance.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// config is a batch spout's own settings.
type config struct {
	batchSize int
	interval  time.Duration
	maxOpen   int
}

func defaultConfig() config { return config{interval: 200 * time.Millisecond, maxOpen: 3} }

func newOption(set func(*config), valid bool, mistake string) gale.SpoutOption {
	if valid {
		return hook.NewOption(set, nil).(gale.SpoutOption)
	}
	return hook.NewOption(set, errors.New(mistake)).(gale.SpoutOption)
}

// BatchSize fixes the most records in a batch. With 0, the default, batches
// start at 64 records and grow while they take under a second to process, up to
// 1,048,576.
func BatchSize(records int) gale.SpoutOption {
	return newOption(func(c *config) { c.batchSize = records }, records >= 0,
		fmt.Sprintf("batch size is %d, want 1 or more, or 0 to let gale choose", records))
}

// BatchInterval sets how long a batch that is not full waits for more records
// after its first. The default is 200 ms.
func BatchInterval(d time.Duration) gale.SpoutOption {
	return newOption(func(c *config) { c.interval = d }, d >= 0, fmt.Sprintf("batch interval is %v, want 0 or more", d))
}

// MaxOpen sets how many batches of a lane may be uncommitted at once. The default is 3.
func MaxOpen(batches int) gale.SpoutOption {
	return newOption(func(c *config) { c.maxOpen = batches }, batches >= 1,
		fmt.Sprintf("max open batches is %d, want 1 or more", batches))
}
