package txn

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/txnrun"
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
	results := resultsOf(t)
	host := hostOf(t, name, store, options)
	results.AddInputs(host, source.inputs)
	options = slices.DeleteFunc(slices.Clone(options), func(o gale.SpoutOption) bool { _, ok := o.(inLaneOf); return ok })
	stream := txnrun.AddSpout(t, txnrun.Spout{
		Name: name, Host: host, Inputs: source.inputs, Results: results,
		Store: func(lane txnrun.Lane) txnrun.LaneStore {
			return &laneStore{storeOf(t, name), Claim{Lane: Lane(lane)}}
		},
		Backlogs: func(ctx context.Context, topology string) (map[string]int64, error) {
			return backlogs(ctx, storeOf(t, name), topology, name)
		},
		Failure: func(info txnrun.Info, err error) error { return &BatchError{newAttempt(info, txnrun.Role{}), err} },
	}, source.run, options)
	engine.Slot[Store](name).Set((*engine.Topology)(t), store)
	if store == nil {
		txnrun.Complain(t, fmt.Errorf("gale: spout %q: the store is nil; open one, or pass txn.NewMemoryStore()", name))
	}
	if source.run.Mistake != nil {
		txnrun.Complain(t, fmt.Errorf("gale: spout %q: %w", name, source.run.Mistake))
	} else if source.run.NewReader == nil {
		txnrun.Complain(t, fmt.Errorf("gale: spout %q: the source is empty; make it with txn.Exact, txn.Partitioned or txn.Opaque, from functions that are not nil", name))
	}
	return stream
}

// BatchSize fixes the most records in a batch. With 0, the default, batches
// start at 64 records and grow while they take under a second to process, up to
// 1,048,576, or 32,768 in a lane with keyed state.
func BatchSize(records int) gale.SpoutOption {
	return txnrun.NewOption(func(s *txnrun.Settings) { s.BatchSize = records }, records >= 0,
		fmt.Sprintf("batch size is %d, want 1 or more, or 0 to let gale choose", records))
}

// BatchInterval sets how long a batch that is not full waits for more records
// after its first. The default is 200 ms.
func BatchInterval(d time.Duration) gale.SpoutOption {
	return txnrun.NewOption(func(s *txnrun.Settings) { s.Interval = d }, d >= 0, fmt.Sprintf("batch interval is %v, want 0 or more", d))
}

// MaxOpen sets how many batches of a lane may be uncommitted at once. The default is 3.
func MaxOpen(batches int) gale.SpoutOption {
	return txnrun.NewOption(func(s *txnrun.Settings) { s.MaxOpen = batches }, batches >= 1,
		fmt.Sprintf("max open batches is %d, want 1 or more", batches))
}

// Final makes the end of the spout's input the end of time, for good: all windows close,
// every committer gets their results, and input that a later run finds is dead letters.
// Without it, finite input ends with a provisional batch, which only [Undoable] committers see.
func Final() gale.SpoutOption {
	return txnrun.NewOption(func(s *txnrun.Settings) { s.Final = true }, true, "")
}

// InLaneOf makes the spout commit in the lane of one that was added before it, with the
// same store, so that a bolt can take the tuples of both. The lane has that spout's name,
// settings and stats, and the least of its sources' watermarks.
func InLaneOf(spout string) gale.SpoutOption {
	return inLaneOf{txnrun.NewOption(func(*txnrun.Settings) {}, false, "txn.InLaneOf applies only to one batch spout; give it to txn.AddSpout"), spout}
}

// inLaneOf is a mistake wherever AddSpout does not take it out.
type inLaneOf struct {
	gale.SpoutOption
	spout string
}

// hostOf returns the spout in whose lane a new one commits.
func hostOf(t *gale.Topology, name string, store Store, options []gale.SpoutOption) string {
	host := name
	for _, option := range options {
		o, ok := option.(inLaneOf)
		if !ok {
			continue
		}
		if host = txnrun.HostOf(t, o.spout); host == "" {
			txnrun.Complain(t, fmt.Errorf("gale: spout %q: txn.InLaneOf names %q, which is no batch spout so far; add that one first", name, o.spout))
			return name
		}
		if other := storeOf(t, host); store != nil && reflect.ValueOf(store).Comparable() && other != store {
			txnrun.Complain(t, fmt.Errorf("gale: spout %q: it commits in the lane of %q, which has another store; give both the same", name, host))
		}
	}
	return host
}
