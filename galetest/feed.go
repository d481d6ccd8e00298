package galetest

import (
	"context"
	"io"
	"sync"
	"testing"

	"github.com/gale/gale"
)

// Feed is a source of tracked messages that records each Ack and Fail. It emits
// a value once; give its spout [gale.Retry] for replays. Its methods are safe
// for concurrent use.
type Feed[T any] struct {
	mu       sync.Mutex
	messages []fedMessage[T]
	emitted  int
	closed   bool
	tasks    []chan struct{} // wakes each
}

type fedMessage[T any] struct {
	value T
	acked bool
	cause error
}

// Failure is a value whose message failed.
type Failure[T any] struct {
	Value T
	Cause error
}

// NewFeed returns a feed that emits the values and ends.
func NewFeed[T any](values ...T) *Feed[T] {
	f := NewOpenFeed[T]()
	f.Send(values...)
	f.Close()
	return f
}

// NewOpenFeed returns a feed that emits what [Feed.Send] gives it, until it is closed.
func NewOpenFeed[T any]() *Feed[T] { return &Feed[T]{} }

// Send adds values to an open feed, and does not wait for them.
func (f *Feed[T]) Send(values ...T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		panic("galetest: Send on a feed that has ended; make it with NewOpenFeed, and Close it last")
	}
	for _, v := range values {
		f.messages = append(f.messages, fedMessage[T]{value: v})
	}
	f.wake()
}

// Close ends the feed after the values sent so far.
func (f *Feed[T]) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.wake()
}

func (f *Feed[T]) wake() {
	for _, task := range f.tasks {
		select {
		case task <- struct{}{}:
		default:
		}
	}
}

// Spout is the prepare function to give [gale.AddSpout]. The spout's tasks share
// the values, and a message's id is its position in the feed, from 0.
func (f *Feed[T]) Spout(gale.Task) (gale.Spout[T, int], error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &feedSpout[T]{f, make(chan struct{}, 1)}
	f.tasks = append(f.tasks, s.more)
	return s, nil
}

// Acked returns the values acked so far, in the order they were fed.
func (f *Feed[T]) Acked() (values []T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.messages {
		if m.acked {
			values = append(values, m.value)
		}
	}
	return values
}

// Failed returns the values failed so far, in the order they were fed.
func (f *Feed[T]) Failed() (failures []Failure[T]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.messages {
		if m.cause != nil {
			failures = append(failures, Failure[T]{m.value, m.cause})
		}
	}
	return failures
}

// WantAcked fails the test unless exactly these values have been acked, in any order.
func (f *Feed[T]) WantAcked(t testing.TB, values ...T) {
	t.Helper()
	if diff := difference(f.Acked(), values); diff != "" {
		t.Errorf("galetest: acked values:%s%s", diff, f.firstFailure())
	}
}

// WantFailed fails the test unless exactly these values have failed, in any order.
func (f *Feed[T]) WantFailed(t testing.TB, values ...T) {
	t.Helper()
	var failed []T
	for _, failure := range f.Failed() {
		failed = append(failed, failure.Value)
	}
	if diff := difference(failed, values); diff != "" {
		t.Errorf("galetest: failed values:%s%s", diff, f.firstFailure())
	}
}

func (f *Feed[T]) firstFailure() string {
	failures := f.Failed()
	if len(failures) == 0 {
		return ""
	}
	return "\nfirst failure: " + show([]T{failures[0].Value}) + ": " + failures[0].Cause.Error()
}

type feedSpout[T any] struct {
	feed *Feed[T]
	more chan struct{}
}

func (s *feedSpout[T]) Next(_ context.Context, out *gale.SpoutOutput[T, int]) error {
	f := s.feed
	f.mu.Lock()
	id, closed := f.emitted, f.closed
	if id == len(f.messages) {
		f.mu.Unlock()
		if closed {
			return io.EOF
		}
		out.WakeOn(s.more)
		return nil
	}
	f.emitted++
	value := f.messages[id].value
	f.mu.Unlock()
	out.Emit(value, id)
	return nil
}

func (s *feedSpout[T]) Ack(id int) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.messages[id].acked = true
}

func (s *feedSpout[T]) Fail(id int, cause error) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.messages[id].cause = cause
}
