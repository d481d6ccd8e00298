package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/gale/gale/internal/flow"
	outage "github.com/gale/gale/internal/retry"
)

// BlockingSource is a source whose reads block.
type BlockingSource[T, ID any] interface {
	Read(context.Context) (T, ID, error)
	Listener[ID]
}

// NewReader returns the spout that reads from source, on a goroutine of its own.
func NewReader[T, ID any](task *Task, source BlockingSource[T, ID]) *Reader[T, ID] {
	s := &Reader[T, ID]{BlockingSource: source, task: task, arrived: flow.NewBell(), taken: flow.NewBell()}
	ctx := context.Background()
	if task != nil {
		ctx = task.ctx
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// ChanSource reads a channel until it is closed.
func ChanSource[T any](values <-chan T) BlockingSource[T, int64] {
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
	}}
}

// SeqSource reads an iterator.
func SeqSource[T any](values iter.Seq[T]) BlockingSource[T, int64] {
	return &memorySource[T]{all: values}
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
	_ stopper[int, int]    = (*Reader[int, int])(nil)
)

type readMessage[T, ID any] struct {
	value T
	id    ID
}

// Reader turns a BlockingSource into a spout. It reads ahead no further than the pending limit.
type Reader[T, ID any] struct {
	BlockingSource[T, ID]
	task    *Task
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

// Next emits what has been read.
func (s *Reader[T, ID]) Next(out *SpoutOutput[T, ID]) error {
	if s.exited == nil {
		s.exited = make(chan struct{})
		s.ahead = out.Room()
		go s.readAll()
	}
	out.WakeOn(s.arrived)
	return s.emitRead(out, out.Room())
}

// emitRead emits up to room messages. It returns the reader's error once there is nothing before it.
func (s *Reader[T, ID]) emitRead(out *SpoutOutput[T, ID], room int) error {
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

func (s *Reader[T, ID]) readAll() {
	err := errors.New("the source called runtime.Goexit; return an error instead")
	defer func() {
		if value := recover(); value != nil {
			err = s.task.recovered(value)
		}
		s.mu.Lock()
		s.err = err
		s.mu.Unlock()
		s.arrived.Ring()
		close(s.exited)
	}()
	err = s.readUntilError()
}

func (s *Reader[T, ID]) readUntilError() error {
	if source, ok := s.BlockingSource.(iterable[T, ID]); ok && source.each() != nil {
		source.each()(s.put)
		return io.EOF
	}
	read := s.Read
	if !s.cannotReplay() { // to wait on a channel again would gain nothing
		watch := new(callWatch)
		watch.init(s.task, s.ctx, func() (uint64, *string) { return 0, inRead })
		s.task.reading.Store(watch)
		defer watch.stop()
		read = func(context.Context) (T, ID, error) { return s.readWatched(watch) }
	}
	for {
		var v T
		var id ID
		if err := outage.Outages(s.ctx, s.task.SetOutage, func() (err error) { v, id, err = read(s.ctx); return err }); err != nil {
			return err
		}
		if !s.put(v, id) {
			return io.EOF
		}
	}
}

// readWatched calls Read until a call ends by itself. A quiet source looks like a hung one, so that is no error.
func (s *Reader[T, ID]) readWatched(watch *callWatch) (v T, id ID, err error) {
	for {
		watch.enter()
		v, id, err = s.Read(watch.ctx)
		if watch.leave(); err == nil || !watch.cancelled.Load() || s.ctx.Err() != nil || errors.Is(err, ErrOutage) {
			return v, id, err
		}
	}
}

// put hands over a message and waits until there is room for another. It reports whether to go on.
func (s *Reader[T, ID]) put(v T, id ID) bool {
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
func (s *Reader[T, ID]) stop(out *SpoutOutput[T, ID]) {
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
func (s *Reader[T, ID]) finish(out *SpoutOutput[T, ID]) {
	if _, closes := s.BlockingSource.(io.Closer); s.exited != nil && !closes {
		s.cancel()
		select {
		case <-s.exited:
		case <-s.task.Context().Done():
		}
	}
	_ = s.emitRead(out, math.MaxInt)
}

// Wrapped returns the source.
func (s *Reader[T, ID]) Wrapped() any { return s.BlockingSource }

func (s *Reader[T, ID]) cannotReplay() bool {
	source, ok := s.BlockingSource.(forgetful)
	return ok && source.cannotReplay()
}

// Close closes the source, and waits for the last Read.
func (s *Reader[T, ID]) Close() (err error) {
	s.cancel()
	s.mu.Lock()
	unsent := s.read
	s.read = nil
	s.mu.Unlock()
	for _, m := range unsent {
		s.Fail(m.id, ErrStopped)
	}
	if closer, ok := s.BlockingSource.(io.Closer); ok {
		err = closer.Close()
	}
	if s.exited != nil {
		s.task.calling.Store(inRead)
		<-s.exited
	}
	if n := len(unsent) + len(s.read); n > 0 {
		err = errors.Join(err, fmt.Errorf("%w with %d messages read and not emitted", ErrStopped, n))
	}
	return err
}
