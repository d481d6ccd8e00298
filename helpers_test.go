package gale_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gale/gale"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

const (
	ms      = time.Millisecond
	endless = -1
)

var errBoom = errors.New("boom")

type (
	emitter  = gale.Emitter[int]
	output   = gale.Output[int]
	tuple    = gale.Tuple[int]
	spoutOut = gale.SpoutOutput[int, int]
)

// bubble runs a subtest under fake time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// list is a slice that tasks append to concurrently.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(v T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, v)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list[T]) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.items)
}

// outcome is an Ack, or with a cause a Fail.
type outcome struct {
	id    int
	cause error
	after time.Duration // since the emit
}

// feed is a spout for one task. It emits 0 to n-1, each as its own id, unless next is set.
type feed struct {
	n      int
	replay bool
	next   func(*spoutOut) error

	sent       int
	again      []int
	emitted    map[int]time.Time
	open, peak int
	acks       list[outcome]
	fails      list[outcome]
}

func (f *feed) addTo(top *gale.Topology, name string, options ...gale.SpoutOption) gale.Stream[int] {
	return gale.AddSpout(top, name, just(f), options...)
}

func (f *feed) Next(_ context.Context, out *spoutOut) error {
	switch {
	case f.next != nil:
		return f.next(out)
	case len(f.again) > 0:
		f.emit(out, f.again[0])
		f.again = f.again[1:]
	case f.sent == f.n:
		return io.EOF
	default:
		f.emit(out, f.sent)
		f.sent++
	}
	return nil
}

func (f *feed) emit(out *spoutOut, id int) {
	if f.emitted == nil {
		f.emitted = map[int]time.Time{}
	}
	f.emitted[id] = time.Now()
	f.open++
	f.peak = max(f.peak, f.open)
	out.Emit(id, id)
}

func (f *feed) Ack(id int) {
	f.open--
	f.acks.add(outcome{id, nil, time.Since(f.emitted[id])})
}

func (f *feed) Fail(id int, cause error) {
	f.open--
	f.fails.add(outcome{id, cause, time.Since(f.emitted[id])})
	if f.replay {
		f.again = append(f.again, id)
	}
}

// want checks that exactly these ids were acked and failed, once each.
func (f *feed) want(t *testing.T, acked, failed []int) {
	t.Helper()
	wantSlice(t, "acked", ids(f.acks.all()), acked)
	wantSlice(t, "failed", ids(f.fails.all()), failed)
}

func (f *feed) onlyFailure(t *testing.T) outcome {
	t.Helper()
	fails := f.fails.all()
	if len(fails) != 1 {
		t.Fatalf("failures: %v, want one", fails)
	}
	return fails[0]
}

// once returns a spout that calls emit in its first Next and has no more input.
func once(emit func(*spoutOut)) *feed {
	done := false
	return &feed{next: func(out *spoutOut) error {
		if !done {
			done = true
			emit(out)
		}
		return io.EOF
	}}
}

// fromValues returns a spout that emits what it finds in a buffered channel, and never ends.
func fromValues(values chan int) *feed {
	f := &feed{}
	f.next = func(out *spoutOut) error {
		for len(values) > 0 {
			f.emit(out, <-values)
		}
		return nil
	}
	return f
}

func ids(outcomes []outcome) (sorted []int) {
	for _, o := range outcomes {
		sorted = append(sorted, o.id)
	}
	slices.Sort(sorted)
	return sorted
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func sorted(numbers []int) []int { return slices.Sorted(slices.Values(numbers)) }

func just[T any](instance T) func(gale.Task) (T, error) {
	return func(gale.Task) (T, error) { return instance, nil }
}

func basic(f func(v int, out *emitter) error) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return gale.Func(func(_ context.Context, v int, out *emitter) error { return f(v, out) })
}

var (
	relay   = basic(func(v int, out *emitter) error { out.Emit(v); return nil })
	discard = basic(func(int, *emitter) error { return nil })
	refuse  = basic(func(int, *emitter) error { return errBoom })
	forget  = manual(func(tuple, *output) error { return nil })
)

func collect(into *list[int]) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return basic(func(v int, _ *emitter) error { into.add(v); return nil })
}

func sleeper(d time.Duration) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return basic(func(int, *emitter) error { time.Sleep(d); return nil })
}

// perTask makes a BasicBolt of a function that knows its task.
func perTask(f func(task gale.Task, v int, out *emitter) error) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return func(task gale.Task) (gale.BasicBolt[int, int], error) {
		return basic(func(v int, out *emitter) error { return f(task, v, out) })(task)
	}
}

type manualFunc func(in tuple, out *output) error

func (f manualFunc) Execute(_ context.Context, in tuple, out *output) error { return f(in, out) }

func manual(f manualFunc) func(gale.Task) (manualFunc, error) { return just(f) }

// fullBolt is a Bolt with every optional method. Those left nil do nothing.
type fullBolt struct {
	manualFunc
	tick, drain func(*output) error
	close       func() error
}

func (b *fullBolt) Tick(_ context.Context, out *output) error  { return callIfSet(b.tick, out) }
func (b *fullBolt) Drain(_ context.Context, out *output) error { return callIfSet(b.drain, out) }

func (b *fullBolt) Close() error {
	if b.close == nil {
		return nil
	}
	return b.close()
}

func callIfSet(f func(*output) error, out *output) error {
	if f == nil {
		return nil
	}
	return f(out)
}

// hoarder holds every tuple until Drain, and then passes it on.
func hoarder(gale.Task) (*fullBolt, error) {
	var held []tuple
	return &fullBolt{
		manualFunc: func(in tuple, _ *output) error { held = append(held, in); return nil },
		drain: func(out *output) error {
			for _, in := range held {
				_ = out.Emit(in.Value, in.Anchor)
				out.Ack(in.Anchor)
			}
			held = nil
			return nil
		},
	}, nil
}

// async works on each tuple on a goroutine of its own.
func async(limit int, work manualFunc) func(gale.Task) (*fullBolt, error) {
	return func(gale.Task) (*fullBolt, error) {
		var workers sync.WaitGroup
		return &fullBolt{
			manualFunc: func(in tuple, out *output) error {
				out = out.Async(limit)
				workers.Go(func() { _ = work(in, out) })
				return nil
			},
			close: func() error { workers.Wait(); return nil },
		}, nil
	}
}

// delayed is work for async that passes a tuple on after d.
func delayed(d time.Duration) manualFunc {
	return func(in tuple, out *output) error {
		time.Sleep(d)
		_ = out.Emit(in.Value, in.Anchor)
		out.Ack(in.Anchor)
		return nil
	}
}

func deadLetters(into *list[gale.DeadLetter]) gale.SpoutOption {
	return gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error { into.add(letter); return nil })
}

// tryRun runs a finite topology. The deadline only turns a hang into a failure.
func tryRun(t *testing.T, top *gale.Topology) error {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
	defer cancel()
	return top.Run(ctx)
}

// run runs a finite topology that must succeed, and returns how long it took.
func run(t *testing.T, top *gale.Topology) time.Duration {
	t.Helper()
	began := time.Now()
	if err := tryRun(t, top); err != nil {
		t.Fatalf("Run: %v", err)
	}
	return time.Since(began)
}

// start runs a topology in the background. Calling stop cancels it and returns Run's error.
func start(t *testing.T, top *gale.Topology) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- top.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-result })
	t.Cleanup(func() { _ = stop() })
	return stop
}

// pass lets fake time go by, and everything that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func wantSlice[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: %d items %v, want %d items %v", what, len(got), got[:min(len(got), 30)], len(want), want[:min(len(want), 30)])
	}
}

func wantBetween[T ~int | ~int64 | ~float64](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: %v, want %v to %v", what, got, low, high)
	}
}

func wantIs(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("error %q does not match %q", err, target)
		}
	}
}

func wantAs[E error](t *testing.T, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("error %q holds no %T", err, found)
	}
	return found
}

func wantMention(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not mention %q", err, part)
		}
	}
}

func reported(top *gale.Topology, component string) (messages []string) {
	for _, e := range top.Stats().Component(component).Errors {
		messages = append(messages, e.Message)
	}
	return messages
}
