package cluster_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// site is one application's place on the shared broker. Its input is numbers.
type site struct {
	*testing.T
	*kafkatest.Cluster
	connection kafka.Connection
	app, input string
	fed        int
}

const inputPartitions = 4

func newSite(t *testing.T) *site {
	t.Parallel()
	return newSiteOn(t, kafkatest.Real(t))
}

func newSiteOn(t *testing.T, c *kafkatest.Cluster) *site {
	return &site{T: t, Cluster: c, connection: kafka.Connection{Brokers: c.Brokers}, app: kafkatest.Name("app"), input: c.Topic(inputPartitions)}
}

func (s *site) feed(n int) {
	s.Produce(kafkatest.Numbers(s.input, inputPartitions, s.fed, s.fed+n)...)
	s.fed += n
}

// feedMeanwhile keeps the input coming until stop is called.
func (s *site) feedMeanwhile() (stop func()) {
	var stopped atomic.Bool
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for ; !stopped.Load(); time.Sleep(50 * time.Millisecond) {
			s.feed(100)
		}
	})
	stop = func() { stopped.Store(true); feeding.Wait() }
	s.Cleanup(stop)
	return stop
}

func number(r kafka.Record) (int64, error) { return strconv.ParseInt(string(r.Value), 10, 64) }

func newTopology() *gale.Topology {
	return gale.New("test", gale.Logger(slog.New(slog.DiscardHandler)), gale.DrainTimeout(kafkatest.Patience))
}

func (s *site) numbers(t *gale.Topology, options ...gale.SpoutOption) gale.Stream[int64] {
	return gale.AddSpout(t, "numbers", kafka.Spout(s.connection, s.app, []string{s.input}, number), options...)
}

func (s *site) store() *kafka.Store {
	store := kafka.NewStore(s.connection, s.app+"-state")
	s.Cleanup(func() { _ = store.Close() })
	return store
}

// running is a worker inside the test's process.
type running struct {
	*gale.Topology
	tb     testing.TB
	cancel func()
	done   chan struct{}
	err    error
}

func (s *site) start(t *gale.Topology, options ...cluster.Option) *running {
	ctx, cancel := context.WithCancel(s.Context())
	r := &running{Topology: t, tb: s.T, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = cluster.Run(ctx, t, s.connection, s.app, append([]cluster.Option{cluster.Partitions(4)}, options...)...)
	}()
	s.Cleanup(func() { cancel(); <-r.done })
	return r
}

// until waits for a condition, and fails if the worker ends first.
func (r *running) until(what string, condition func() bool) {
	r.tb.Helper()
	kafkatest.Until(r.tb, what, func() bool {
		select {
		case <-r.done:
			r.tb.Fatalf("the worker ended before %s: %v", what, r.err)
		default:
		}
		return condition()
	})
}

func (r *running) wait() error {
	r.tb.Helper()
	select {
	case <-r.done:
	case <-time.After(kafkatest.Patience):
		r.tb.Fatal("the worker does not end")
	}
	return r.err
}

func (r *running) stop() {
	r.tb.Helper()
	if r.cancel(); r.wait() != context.Canceled { //nolint:errorlint // a clean stop returns it bare
		r.tb.Fatalf("the worker did not stop cleanly: %v", r.err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

// tally counts how often each thing has happened.
type tally[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

func (t *tally[K]) add(k K) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[K]int{}
	}
	t.counts[k]++
	return t.counts[k]
}

func (t *tally[K]) of(k K) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[k]
}

func (t *tally[K]) distinct() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts)
}

func (t *tally[K]) wantOnce(tb testing.TB, n int) {
	tb.Helper()
	if t.distinct() != n {
		tb.Errorf("%d things happened, want %d", t.distinct(), n)
	}
	for k, times := range t.counts {
		if times != 1 {
			tb.Fatalf("%v happened %d times", k, times)
		}
	}
}

func each[T any](f func(T) error) func(gale.Task) (gale.BasicBolt[T, gale.None], error) {
	return gale.Func(func(_ context.Context, v T, _ *gale.Emitter[gale.None]) error { return f(v) })
}

func ignore[T any](T) error { return nil }

func pass[T any](_ context.Context, v T, out *gale.Emitter[T]) error {
	out.Emit(v)
	return nil
}
