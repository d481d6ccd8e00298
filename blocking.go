package gale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/flow"
)

// BlockingSpout is a source whose reads block, such as a socket or a queue's client.
//
// Read runs on a goroutine of its own. Ack, Fail and Close, if there is one,
// run on the task's, and so may overlap a Read. Close should make a blocked Read return.
type BlockingSpout[T, ID any] interface {
	// Read waits for the next message. Errors mean what they do for [Spout]'s Next.
	//
	// Its context ends when the run is stopping, and when it has waited for the
	// [MessageTimeout]; then Read is called again. Tie what must outlast a call,
	// such as a connection, to [Task.Context].
	Read(ctx context.Context) (T, ID, error)
	Ack(id ID)
	Fail(id ID, cause error)
}

// Blocking makes a [BlockingSpout] a [Spout], with [Retry] switched on. It reads
// ahead no further than the pending limit.
func Blocking[T, ID any, S BlockingSpout[T, ID]](prepare func(Task) (S, error)) func(Task) (Spout[T, ID], error) {
	if prepare == nil {
		return nil
	}
	return func(task Task) (Spout[T, ID], error) {
		source, err := prepare(task)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(methodMistakes(reflect.TypeOf(source), sourceMethods[ID]())...); err != nil {
			return nil, err
		}
		task.SetDefault(Retry(RetryPolicy{}))
		s := &blockingSpout[T, ID]{BlockingSpout: source, task: task, arrived: flow.NewBell(), taken: flow.NewBell()}
		s.ctx, s.cancel = context.WithCancel(task.Context())
		return s, nil
	}
}

// FromChan returns a spout that emits what it receives, with [Retry] switched
// on, until the channel is closed. Its tasks share the channel. Ids count each
// task's messages from 1.
//
// A channel cannot replay, so messages still open at the drain deadline go to the
// [DeadLetters] handler, if there is one.
func FromChan[T any](values <-chan T) func(Task) (Spout[T, int64], error) {
	return Blocking(func(Task) (*memorySource[T], error) {
		if values == nil {
			return nil, errors.New("the channel is nil; make it first")
		}
		return &memorySource[T]{next: func(ctx context.Context) (v T, err error) {
			select {
			case v, ok := <-values:
				if !ok {
					return v, io.EOF
				}
				return v, nil
			case <-ctx.Done():
				return v, ctx.Err()
			}
		}}, nil
	})
}

// FromSeq is like [FromChan] for an iterator, which may block. For a slice, pass
// [slices.Values]. The spout must have one task.
func FromSeq[T any](values iter.Seq[T]) func(Task) (Spout[T, int64], error) {
	return Blocking(func(task Task) (*memorySource[T], error) {
		if task.Count > 1 {
			return nil, errors.New("each task would emit the whole sequence; give this spout gale.Parallelism(1)")
		}
		if values == nil {
			return nil, errors.New("the sequence is nil; pass one")
		}
		return &memorySource[T]{all: values}, nil
	})
}

// memorySource reads through next, or through all if that is set.
type memorySource[T any] struct {
	next  func(context.Context) (T, error)
	all   iter.Seq[T]
	count int64
}

func (s *memorySource[T]) Read(ctx context.Context) (T, int64, error) {
	v, err := s.next(ctx)
	s.count++
	return v, s.count, err
}

// each lets an iterator run on the reading goroutine as it is, with no coroutine.
//
//nolint:unused // called through the generic interface iterable
func (s *memorySource[T]) each() iter.Seq2[T, int64] {
	if s.all == nil {
		return nil
	}
	return func(yield func(T, int64) bool) {
		for v := range s.all {
			if s.count++; !yield(v, s.count) {
				return
			}
		}
	}
}

func (*memorySource[T]) Ack(int64)          {}
func (*memorySource[T]) Fail(int64, error)  {}
func (*memorySource[T]) cannotReplay() bool { return true }

// iterable is a source that pushes its messages, unless each returns nil.
type iterable[T, ID any] interface{ each() iter.Seq2[T, ID] }

var (
	_ iterable[int, int64] = (*memorySource[int])(nil)
	_ stopper[int, int]    = (*blockingSpout[int, int])(nil)
)

type readMessage[T, ID any] struct {
	value T
	id    ID
}

type blockingSpout[T, ID any] struct {
	BlockingSpout[T, ID]
	task    Task
	ctx     context.Context
	cancel  context.CancelFunc
	arrived flow.Bell
	taken   flow.Bell
	exited  chan struct{} // nil until the reader starts
	spare   []readMessage[T, ID]

	mu    sync.Mutex
	read  []readMessage[T, ID]
	ahead int // how many the reader may have in read
	err   error
}

func (s *blockingSpout[T, ID]) Next(_ context.Context, out *SpoutOutput[T, ID]) error {
	if s.exited == nil {
		s.exited = make(chan struct{})
		s.ahead = out.Room()
		go s.readAll()
	}
	out.WakeOn(s.arrived)
	return s.emitRead(out, out.Room())
}

// emitRead emits up to room messages. It returns the reader's error once there is nothing before it.
func (s *blockingSpout[T, ID]) emitRead(out *SpoutOutput[T, ID], room int) error {
	s.mu.Lock()
	read, err := s.read, s.err
	n := min(len(read), room)
	s.read, s.ahead = append(s.spare, read[n:]...), room
	s.mu.Unlock()
	s.spare = nil
	s.taken.Ring()
	if n < len(read) {
		err = nil
		out.WakeAfter(0)
	}
	for _, m := range read[:n] {
		out.Emit(m.value, m.id)
	}
	clear(read)
	s.spare = read[:0]
	return err
}

func (s *blockingSpout[T, ID]) readAll() {
	err := errors.New("the source called runtime.Goexit; return an error instead")
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{value, debug.Stack()}
		}
		s.mu.Lock()
		s.err = err
		s.mu.Unlock()
		s.arrived.Ring()
		close(s.exited)
	}()
	err = s.readUntilError()
}

func (s *blockingSpout[T, ID]) readUntilError() error {
	if source, ok := s.BlockingSpout.(iterable[T, ID]); ok && source.each() != nil {
		source.each()(s.put)
		return io.EOF
	}
	read := s.Read
	if !s.cannotReplay() { // to wait on a channel again would gain nothing
		watch := new(callWatch)
		watch.init(s.task.task, s.ctx, func() (uint64, *string) { return 0, inRead })
		s.task.task.reading.Store(watch)
		defer watch.stop()
		read = func(context.Context) (T, ID, error) { return s.readWatched(watch) }
	}
	for outages := 0; ; {
		v, id, err := read(s.ctx)
		if errors.Is(err, ErrOutage) {
			outages++
			s.task.SetOutage(err)
			if backoff.Sleep(s.ctx, backoff.Outage(outages)) == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		if outages > 0 {
			outages = 0
			s.task.SetOutage(nil)
		}
		if !s.put(v, id) {
			return io.EOF
		}
	}
}

// readWatched calls Read until a call ends by itself. A quiet source looks like a hung one, so that is no error.
func (s *blockingSpout[T, ID]) readWatched(watch *callWatch) (v T, id ID, err error) {
	for {
		watch.enter()
		v, id, err = s.Read(watch.ctx)
		if watch.leave(); err == nil || !watch.cancelled.Load() || s.ctx.Err() != nil || errors.Is(err, ErrOutage) {
			return v, id, err
		}
	}
}

// put hands over a message and waits until there is room for another. It reports whether to go on.
func (s *blockingSpout[T, ID]) put(v T, id ID) bool {
	s.mu.Lock()
	if s.read = append(s.read, readMessage[T, ID]{v, id}); len(s.read) == 1 {
		s.arrived.Ring()
	}
	for len(s.read) >= max(s.ahead, 1) && s.ctx.Err() == nil {
		s.mu.Unlock()
		select {
		case <-s.taken:
		case <-s.ctx.Done():
		}
		s.mu.Lock()
	}
	s.mu.Unlock()
	return s.ctx.Err() == nil
}

//nolint:unused // called through the generic interface stopper
func (s *blockingSpout[T, ID]) stop(out *SpoutOutput[T, ID]) {
	s.cancel()
	if s.exited == nil {
		return
	}
	const timeToNotice = 100 * time.Millisecond // for a Read, that its context has ended
	grace := time.NewTimer(timeToNotice)
	defer grace.Stop()
	select {
	case <-s.exited:
	case <-grace.C:
	}
	_ = s.emitRead(out, math.MaxInt) // the reader's error is only its answer to the stop
}

// finish waits for a read that only its own return can end, so that its message is not dropped.
//
//nolint:unused // called through the generic interface stopper
func (s *blockingSpout[T, ID]) finish(out *SpoutOutput[T, ID]) {
	if _, closes := s.BlockingSpout.(io.Closer); s.exited != nil && !closes {
		s.cancel()
		select {
		case <-s.exited:
		case <-s.task.Context().Done():
		}
	}
	_ = s.emitRead(out, math.MaxInt)
}

func (s *blockingSpout[T, ID]) Wrapped() any { return s.BlockingSpout }

func (s *blockingSpout[T, ID]) cannotReplay() bool {
	source, ok := s.BlockingSpout.(forgetful)
	return ok && source.cannotReplay()
}

func (s *blockingSpout[T, ID]) Close() (err error) {
	s.cancel()
	s.mu.Lock()
	unsent := s.read
	s.read = nil
	s.mu.Unlock()
	for _, m := range unsent {
		s.Fail(m.id, ErrStopped)
	}
	if closer, ok := s.BlockingSpout.(io.Closer); ok {
		err = closer.Close()
	}
	if s.exited != nil {
		s.task.task.blockedIn(inRead)
		<-s.exited
	}
	if n := len(unsent) + len(s.read); n > 0 {
		err = errors.Join(err, fmt.Errorf("%w with %d messages read and not emitted", ErrStopped, n))
	}
	return err
}
