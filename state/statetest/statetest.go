// Package statetest drives a [state.Func], such as a window, with records and a
// fake clock. Each step is a run of the real engine on one store, so the state
// is stored and read again between steps.
package statetest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

// Start is what the fake clock shows at first. Records more than five minutes ahead of the clock are dead letters.
var Start = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

// Setup is what to test.
type Setup[In, S, Out any] struct {
	Func state.Func[In, S, Out]
	// Key gives a record's key. If it is nil, all have the key "".
	Key func(In) string
	// Time gives a record's time. If it is nil, that is the fake clock's.
	Time     func(In) time.Time
	Lateness time.Duration
	// FailOnce has each batch fail once, after the Func has run on it.
	FailOnce bool
}

// Driver feeds a Func. Its steps return what the Func has emitted and committed meanwhile.
type Driver[In, S, Out any] struct {
	// Letters are the dead letters so far.
	Letters []gale.DeadLetter

	t      *testing.T
	setup  Setup[In, S, Out]
	store  txn.Store
	source source[In]
	failed int64 // the last txid that was made to fail
}

// Run calls test with a driver, in a bubble of [synctest.Test], whose clock is the fake one.
func Run[In, S, Out any](t *testing.T, setup Setup[In, S, Out], test func(*Driver[In, S, Out])) {
	t.Helper()
	if setup.Key == nil {
		setup.Key = func(In) string { return "" }
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(Start))
		test(&Driver[In, S, Out]{t: t, setup: setup, store: txn.NewMemoryStore()})
	})
}

// Send gives the Func records, in one batch.
func (d *Driver[In, S, Out]) Send(records ...In) []Out {
	d.t.Helper()
	d.source.records = append(d.source.records, records...)
	return d.step()
}

// Wait moves the clock on, and fires the timers by the clock that are then due.
func (d *Driver[In, S, Out]) Wait(duration time.Duration) []Out {
	d.t.Helper()
	time.Sleep(duration)
	return d.step()
}

// End ends the input for good, which closes all windows and fires all timers.
func (d *Driver[In, S, Out]) End() []Out {
	d.t.Helper()
	d.source.ended = true
	return d.step()
}

// Value returns a key's committed value.
func (d *Driver[In, S, Out]) Value(key string) S {
	d.t.Helper()
	name := d.setup.Func.Name
	if name == "" {
		name = "func"
	}
	value, _, err := state.Read[S](d.t.Context(), d.store, "test", name, key)
	if err != nil {
		d.t.Fatal(err)
	}
	return value
}

// stepTime is how long a step takes on the fake clock.
const stepTime = 10 * time.Millisecond

func (d *Driver[In, S, Out]) step() (emitted []Out) {
	d.t.Helper()
	t := gale.New("test", gale.Logger(slog.New(slog.DiscardHandler)))
	records := txn.Partitioned[In, int](func(gale.Task) (*source[In], error) { return &d.source, nil })
	events := txn.Clocked(records)
	if d.setup.Time != nil {
		events = txn.Timed(records, d.setup.Time, d.setup.Lateness)
	}
	in := txn.AddSpout(t, "records", d.store, events, txn.BatchSize(1<<20), txn.BatchInterval(0), txn.Final())
	out := state.Add(t, "func", state.ByKey(in, d.setup.Key), d.setup.Func)
	all := gale.Merge(
		gale.Convert(out.Global(), func(e event.Of[Out]) any { return &e.Value }),
		gale.Convert(txn.DeadLetters.Of(in).Global(), func(l gale.DeadLetter) any { return l }),
		gale.Convert(txn.DeadLetters.Of(out).Global(), func(l gale.DeadLetter) any { return l }))
	txn.AddCommitter(t, "collect", all, txn.PerAttempt(func(a txn.Attempt) *collector {
		return &collector{finish: func(tuples []any) error {
			if d.setup.FailOnce && d.failed != a.TxID {
				d.failed = a.TxID
				return errors.New("failing once, as the test asks")
			}
			for _, tuple := range tuples {
				if letter, ok := tuple.(gale.DeadLetter); ok {
					d.Letters = append(d.Letters, letter)
				} else {
					emitted = append(emitted, *tuple.(*Out))
				}
			}
			return nil
		}}
	}))
	ctx, stop := context.WithCancel(d.t.Context())
	defer stop()
	if !d.source.ended {
		time.AfterFunc(stepTime, stop)
	}
	if err := t.Run(ctx); err != ctx.Err() { //nolint:errorlint // a clean stop is exactly that
		d.t.Fatal(err)
	}
	return emitted
}

type source[T any] struct {
	records []T
	ended   bool
}

func (*source[T]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (s *source[T]) Read(ctx context.Context, _ string, from, limit int) (txn.Part[T, int], error) {
	part, _ := s.Reread(ctx, "", from, min(from+limit, len(s.records)))
	if s.ended && part.End == len(s.records) {
		return part, io.EOF
	}
	return part, nil
}

func (s *source[T]) Reread(_ context.Context, _ string, from, to int) (txn.Part[T, int], error) {
	return txn.Part[T, int]{Records: s.records[from:to], End: to}, nil
}

type collector struct {
	tuples []any
	finish func([]any) error
}

func (c *collector) Execute(_ context.Context, in any, _ *gale.Emitter[gale.None]) error {
	c.tuples = append(c.tuples, in)
	return nil
}

func (c *collector) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	return c.finish(c.tuples)
}
