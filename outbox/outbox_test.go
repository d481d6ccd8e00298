package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

var errDown = errors.New("it is down")

func span(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func byRest(n int) string { return strconv.Itoa(n % 7) }

// list is a committer that keeps what it gets.
type list[T any] struct {
	mu  sync.Mutex
	got []T
}

func (l *list[T]) add(values ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.got = append(l.got, values...)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.got)
}

func (l *list[T]) keep(t *gale.Topology, name string, in gale.Input[T]) {
	txn.AddCommitter(t, name, in, txn.PerAttempt(func(txn.Attempt) *listing[T] { return &listing[T]{list: l} }))
}

type listing[T any] struct {
	*list[T]
	batch []T
}

func (l *listing[T]) Execute(_ context.Context, in T, _ *gale.Emitter[gale.None]) error {
	l.batch = append(l.batch, in)
	return nil
}

func (l *listing[T]) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	l.add(l.batch...)
	return nil
}

type sink = func(gale.Task) (func(txn.Attempt) txn.Committer[int, gale.None], error)

// job sends numbers to a sink, and keeps them as another result.
type job struct {
	*gale.Topology
	others  list[int]
	letters list[gale.DeadLetter]
}

func newTopology() *gale.Topology { return gale.New("t", gale.Logger(slog.New(slog.DiscardHandler))) }

func newJob(store txn.Store, n int, to sink) *job {
	j := &job{Topology: newTopology()}
	numbers := txn.AddSpout(j.Topology, "numbers", store, txn.FromSlice(span(n)), txn.BatchSize(10))
	j.others.keep(j.Topology, "others", numbers.Global())
	sent := txn.AddCommitter(j.Topology, "send", numbers.ByKey(func(n int) gale.Key { return gale.StringKey(byRest(n)) }), to, gale.Parallelism(2))
	j.letters.keep(j.Topology, "letters", txn.DeadLetters.Of(sent).Global())
	return j
}

func (j *job) stats() gale.OutboxStats { return j.Stats().Component("send").Outboxes[0] }

// start returns a function that stops the run.
func (j *job) start(t *testing.T) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- j.Run(ctx) }()
	return func() error {
		cancel()
		if err := <-done; err != context.Canceled { //nolint:errorlint // nothing else may be in it
			return err
		}
		return nil
	}
}

func must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func stored(t *testing.T, store txn.Store) (n int64) {
	outboxes, err := store.(txn.OutboxStore).Outboxes(t.Context(), "t")
	must(t, err)
	for _, o := range outboxes {
		n += o.Effects + o.Refusals
	}
	return n
}

func wantInOrder(t *testing.T, got, want []int) {
	t.Helper()
	byKey := func(a, b int) int { return a%7 - b%7 }
	slices.SortStableFunc(got, byKey)
	if slices.SortStableFunc(want, byKey); !slices.Equal(got, want) {
		t.Errorf("by key, got %v, want %v", got, want)
	}
}

func TestMemoryStore(t *testing.T) {
	galetest.TestOutboxStore(t, txn.NewMemoryStore().(txn.OutboxStore))
}

func TestCallsKeepTheirIDsAndEachKeysOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var got []int
		ids, random, running, most := map[string]int{}, rand.New(rand.NewPCG(1, 2)), 0, 0
		store := txn.NewMemoryStore()
		j := newJob(store, 300, outbox.Func(byRest, func(ctx context.Context, id string, n int) error {
			mu.Lock()
			ids[id], running, most = n, running+1, max(most, running+1)
			fate, takes := random.IntN(20), time.Duration(random.IntN(50))*time.Millisecond
			mu.Unlock()
			if time.Sleep(takes); fate == 0 {
				<-ctx.Done()
			}
			mu.Lock()
			defer mu.Unlock()
			switch running--; fate {
			case 0:
				return ctx.Err()
			case 1:
				panic("a fault")
			case 2, 3:
				return errDown
			}
			got = append(got, n)
			return nil
		}, outbox.InFlight(4)))
		must(t, j.Run(t.Context()))
		wantInOrder(t, got, span(300))
		if s := j.stats(); len(ids) != 300 || most != 4 || s.Delivered != 300 || s.Backlog != 0 || s.Failing || s.LastError == "" || stored(t, store) != 0 {
			t.Errorf("%d ids, %d calls at a time, %d stored, and the stats %+v", len(ids), most, stored(t, store), s)
		}
	})
}

func TestAFiniteRunSaysWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, down, ids, got := txn.NewMemoryStore(), true, new(list[string]), new(list[int])
		to := outbox.Func(byRest, func(_ context.Context, id string, n int) error {
			if ids.add(id); down && n%7 == 3 {
				return errDown
			}
			got.add(n)
			return nil
		})
		j, start := newJob(store, 70, to), time.Now()
		left, ok := errors.AsType[*outbox.LeftError](j.Run(t.Context()))
		if took := time.Since(start); !ok || left.Effects != 10 || !strings.Contains(left.Error(), "it is down") || took < 30*time.Second || took > 35*time.Second {
			t.Fatalf("after %v, got %v, want the 10 of one key left", took, left)
		}
		if len(j.others.all()) != 70 || len(got.all()) != 60 || stored(t, store) != 10 {
			t.Errorf("%d other results, %d delivered and %d stored", len(j.others.all()), len(got.all()), stored(t, store))
		}
		down = false
		renamed := newTopology()
		txn.AddCommitter(renamed, "post", txn.AddSpout(renamed, "numbers", store, txn.FromSlice(span(70))).Global(), to)
		if err := renamed.Run(t.Context()); err == nil || !strings.Contains(err.Error(), `the outbox of "send" has 10 effects left`) {
			t.Errorf("a renamed bolt got %v, want a refusal", err)
		}
		must(t, newJob(store, 70, to).Run(t.Context()))
		wantInOrder(t, got.all(), span(70))
		must(t, store.Reset(t.Context(), "t"))
		must(t, newJob(store, 70, to).Run(t.Context()))
		if n := len(slices.Compact(slices.Sorted(slices.Values(ids.all())))); n != 140 {
			t.Errorf("got %d ids, want one for each effect before and after the reset", n)
		}
	})
}

// slowCounts answers with counts that commits have overtaken.
type slowCounts struct{ txn.OutboxStore }

func (s slowCounts) Outboxes(ctx context.Context, topology string) ([]txn.Outbox, error) {
	defer time.Sleep(time.Second)
	return s.OutboxStore.Outboxes(ctx, topology)
}

func TestAStaleCountHidesNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(slowCounts{txn.NewMemoryStore().(txn.OutboxStore)}, 70, outbox.Func(nil, func(context.Context, string, int) error { return errDown }))
		done := make(chan error)
		go func() { done <- j.Run(t.Context()) }()
		time.Sleep(10 * time.Second)
		backlog := j.stats().Backlog
		if left, _ := errors.AsType[*outbox.LeftError](<-done); left == nil || left.Effects != 70 || backlog != 70 {
			t.Errorf("got %v, after a backlog of %d", left, backlog)
		}
	})
}

func TestTheLaneWaitsAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		var calls atomic.Int64
		store, got, start := txn.NewMemoryStore(), new(list[int]), time.Now()
		to := outbox.Func(nil, func(_ context.Context, _ string, n int) error {
			if calls.Add(1); !up.Load() {
				return errDown
			}
			got.add(n)
			return nil
		}, outbox.Limit(50))
		j := newJob(store, 500, to)
		stop := j.start(t)
		time.Sleep(time.Minute)
		s := j.stats()
		if s.Backlog < 50 || s.Backlog > 80 || s.Backlog != int64(len(j.others.all())) || s.Limit != 50 || !s.Failing || !s.Oldest.Equal(start) || calls.Load() > 60 {
			t.Errorf("after %d calls, got %+v", calls.Load(), s)
		}
		must(t, stop())
		if took := time.Since(start) - time.Minute; took > time.Second {
			t.Errorf("the stop took %v", took)
		}
		j = newJob(store, 500, to)
		stop = j.start(t)
		if time.Sleep(time.Minute); j.stats().Backlog != s.Backlog {
			t.Errorf("the next run has %+v", j.stats())
		}
		up.Store(true)
		time.Sleep(10 * time.Second)
		if must(t, stop()); !slices.Equal(slices.Sorted(slices.Values(got.all())), span(500)) {
			t.Errorf("got %v", got.all())
		}
	})
}

func TestRetryAfterHoldsBackAllCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, times := time.Now(), new(list[time.Duration])
		must(t, newJob(txn.NewMemoryStore(), 5, outbox.Func(nil, func(context.Context, string, int) error {
			if times.add(time.Since(start)); len(times.all()) == 1 {
				return outbox.RetryAfter(errDown, 7*time.Second)
			}
			return nil
		}, outbox.InFlight(1))).Run(t.Context()))
		if got := times.all(); len(got) != 6 || got[1]-got[0] != 7*time.Second {
			t.Errorf("the calls came at %v", got)
		}
	})
}

func refusing[T any](got *list[int], number func(T) int) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return outbox.Func(nil, func(_ context.Context, _ string, value T) error {
		if time.Sleep(time.Second); number(value)%10 == 9 {
			return gale.Permanent(errors.New("no nines"))
		}
		got.add(number(value))
		return nil
	})
}

func TestRefusalsAreDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, got := txn.NewMemoryStore(), new(list[int])
		j := newJob(store, 30, refusing(got, func(n int) int { return n }))
		must(t, j.Run(t.Context()))
		var letters []string
		for _, l := range j.letters.all() {
			letters = append(letters, fmt.Sprintf("%s %s %v", l.Component, l.Value, l.Cause))
		}
		if slices.Sort(letters); fmt.Sprint(letters) != "[send 19 no nines send 29 no nines send 9 no nines]" || len(got.all()) != 27 || stored(t, store) != 0 {
			t.Errorf("got the letters %q, with %d delivered and %d stored", letters, len(got.all()), stored(t, store))
		}
	})
}

func TestARefusalWaitsForASubscriberAndKeepsTheProvisionalBatchLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, got, letters := txn.NewMemoryStore(), new(list[int]), new(list[gale.DeadLetter])
		run := func(subscribe bool) error {
			top := newTopology()
			numbers := txn.AddSpout(top, "numbers", store, txn.Timed(txn.FromSlice(span(10)), func(n int) time.Time { return time.Unix(int64(n+1), 0) }, 0))
			sent := txn.AddCommitter(top, "send", numbers.Global(), refusing(got, func(e event.Of[int]) int { return e.Value }))
			if subscribe {
				letters.keep(top, "letters", txn.DeadLetters.Of(sent).Global())
			}
			return top.Run(t.Context())
		}
		if err := run(false); err == nil || !strings.Contains(err.Error(), "subscribe a committer") {
			t.Fatalf("got %v", err)
		}
		must(t, run(true))
		lanes, err := store.Lanes(t.Context(), "t")
		must(t, err)
		if at, _ := lanes[0].Time(); !at.Provisional || len(letters.all()) != 1 || len(got.all()) != 9 {
			t.Errorf("got %+v, %d letters and %v", at, len(letters.all()), got.all())
		}
	})
}

// ledger is a destination with transactions, which fail before and after they take effect.
type ledger struct {
	mu     sync.Mutex
	random *rand.Rand
	got    []int
	marks  map[string]string
}

type ledgerSession struct {
	*ledger
	outbox, mark string
}

func (l *ledger) connect(_ context.Context, id string) (outbox.Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return ledgerSession{l, id, l.marks[id]}, nil
}

func (s ledgerSession) Mark() string { return s.mark }
func (ledgerSession) Close()         {}

func (s ledgerSession) Deliver(_ context.Context, effects []outbox.Effect, mark string) (map[int]error, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fate, refused, got := s.random.IntN(4), map[int]error{}, s.got
	for i, e := range effects {
		n, _ := strconv.Atoi(string(e.Value))
		if got = append(got, n); n%100 == 99 {
			refused[i] = errors.New("refused")
		}
	}
	if len(refused) > 0 {
		return refused, nil
	}
	if fate > 0 {
		s.got, s.marks[s.outbox] = got, mark
	}
	if fate < 2 {
		return nil, gale.Outage(errDown)
	}
	return nil, nil
}

// flakyStore loses the answer to some changes, and some changes.
type flakyStore struct {
	txn.OutboxStore
	calls atomic.Int64
}

func (s *flakyStore) Settle(ctx context.Context, claim txn.Claim, id string, changes []txn.ParcelChange) error {
	n := s.calls.Add(1)
	if n%3 != 0 {
		if err := s.OutboxStore.Settle(ctx, claim, id, changes); err != nil || n%3 == 2 {
			return err
		}
	}
	return gale.Outage(errDown)
}

func TestTransactionsDeliverExactlyOnce(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			l := &ledger{random: rand.New(rand.NewPCG(seed, 0)), marks: map[string]string{}}
			store := &flakyStore{OutboxStore: txn.NewMemoryStore().(txn.OutboxStore)}
			j := newJob(store, 1000, func(task gale.Task) (func(txn.Attempt) txn.Committer[int, gale.None], error) {
				return outbox.Committer(task, txn.Result{Kind: "ledger"}, outbox.Destination{Connect: l.connect}, outbox.JSON(byRest))
			})
			must(t, j.Run(t.Context()))
			wantInOrder(t, l.got, slices.DeleteFunc(span(1000), func(n int) bool { return n%100 == 99 }))
			if len(j.letters.all()) != 10 || stored(t, store) != 0 {
				t.Errorf("seed %d: %d letters, and %d stored", seed, len(j.letters.all()), stored(t, store))
			}
		})
	}
}

// halves gives the numbers from 30 to 59 to two lanes, by key.
type halves struct{}

func (halves) Partitions(context.Context) ([]string, error) { return []string{"0", "1"}, nil }
func (halves) Released(string)                              {}

func (h halves) Read(ctx context.Context, partition string, from, _ int) (txn.Part[int, int], error) {
	if from > 0 {
		return txn.Part[int, int]{}, io.EOF
	}
	return h.Reread(ctx, partition, 0, 1)
}

func (halves) Reread(_ context.Context, partition string, _, to int) (txn.Part[int, int], error) {
	return txn.Part[int, int]{End: to, Records: slices.DeleteFunc(span(60)[30:], func(n int) bool { return strconv.Itoa(n%7%2) != partition })}, nil
}

func TestInheritedEffectsGoBeforeThoseOfAllLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, got := txn.NewMemoryStore(), new(list[int])
		err := newJob(store, 30, outbox.Func(byRest, func(context.Context, string, int) error { return errDown })).Run(t.Context())
		if _, ok := errors.AsType[*outbox.LeftError](err); !ok {
			t.Fatal(err)
		}
		top := newTopology()
		later := txn.AddSpout(top, "another", store, txn.Partitioned[int, int](func(gale.Task) (halves, error) { return halves{}, nil }))
		txn.AddCommitter(top, "send", later.Global(), outbox.Func(byRest, func(_ context.Context, _ string, n int) error {
			time.Sleep(time.Duration(60-n) * 100 * time.Millisecond)
			got.add(n)
			return nil
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		if err := top.Run(ctx); err != nil && ctx.Err() == nil {
			t.Fatal(err)
		}
		wantInOrder(t, got.all(), span(60))
	})
}

func TestMistakes(t *testing.T) {
	deliver := func(context.Context, string, int) error { return nil }
	for want, j := range map[string]*job{
		"is nil; pass one":        newJob(txn.NewMemoryStore(), 1, outbox.Func[int](nil, nil)),
		"the limit is 0":          newJob(txn.NewMemoryStore(), 1, outbox.Func(nil, deliver, outbox.Limit(0))),
		"calls in flight is 5000": newJob(txn.NewMemoryStore(), 1, outbox.Func(nil, deliver, outbox.InFlight(5000))),
		"it needs an outbox":      newJob(struct{ txn.Store }{txn.NewMemoryStore()}, 1, outbox.Func(nil, deliver)),
	} {
		if err := j.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
