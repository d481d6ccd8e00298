// Package bulk is what sinks have in common: they hold tuples, write many at
// once, and ack after the write.
//
// One rule says who is to blame. Only an error about a value fails a tuple, and
// that tuple alone. Every other error is an outage, in which the sink keeps its
// tuples and tries again.
package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/retry"
)

// Writer is the part of a sink that knows the destination. If it is an
// [io.Closer], it is closed with the bolt. Its methods are never called at the same time.
type Writer[T any] interface {
	// Add keeps a value as the next item, counted from 0, and reports whether it is
	// time to write. With an error it keeps nothing, and the tuple fails with that error.
	Add(value T) (full bool, err error)
	// Write stores some of the items, whose numbers ascend. It returns a
	// [gale.Permanent] error only if one of their values is refused, and has then stored none.
	Write(ctx context.Context, items []int) error
	// Clear forgets all items.
	Clear()
}

// NewSink returns the bolt for a task's Writer. It writes when that is full, when
// input runs dry, and at each tick, whose default it sets.
func NewSink[T any](task gale.Task, w Writer[T], tick time.Duration) gale.Bolt[T, gale.None] {
	task.SetDefault(gale.TickEvery(tick))
	// A destination that does not answer must count as down before the messages time out.
	return &sink[T]{task: task, writer: w, patience: retry.Allowance{Least: task.MessageTimeout / 2}}
}

type sink[T any] struct {
	task     gale.Task
	writer   Writer[T]
	held     []gale.Anchor // by item
	settled  int           // the items before it are acked or failed
	live     []int
	patience retry.Allowance
}

func (s *sink[T]) Execute(ctx context.Context, in gale.Tuple[T], out *gale.Output[gale.None]) error {
	full, err := s.writer.Add(in.Value)
	if err != nil {
		return err
	}
	if s.held = append(s.held, in.Anchor); full {
		s.flush(ctx, out)
	}
	return nil
}

func (s *sink[T]) Tick(ctx context.Context, out *gale.Output[gale.None]) error {
	s.flush(ctx, out)
	return nil
}

func (s *sink[T]) Drain(ctx context.Context, out *gale.Output[gale.None]) error {
	return s.Tick(ctx, out)
}

func (s *sink[T]) Close() error {
	if closer, ok := s.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// flush acks or fails all that is held. It leaves an outage only when ctx ends.
func (s *sink[T]) flush(ctx context.Context, out *gale.Output[gale.None]) {
	if len(s.held) == 0 {
		return
	}
	settle := func(to int, err error) {
		for _, tuple := range s.held[s.settled:to] {
			if err == nil {
				out.Ack(tuple)
			} else {
				out.Fail(tuple, err)
			}
		}
		s.settled = to
	}
	err := Sift(len(s.held), func(from, to int) error {
		err := s.persist(ctx, from, to, out)
		if err == nil {
			settle(to, nil)
		}
		return err
	}, func(item int, cause error) error {
		settle(item+1, cause)
		return nil
	})
	settle(len(s.held), err)
	s.writer.Clear()
	clear(s.held)
	s.held, s.settled = s.held[:0], 0
}

// persist writes a range of items, through outages. Meanwhile it keeps their messages from timing out.
func (s *sink[T]) persist(ctx context.Context, from, to int, out *gale.Output[gale.None]) error {
	// The replay of an expired tuple brings its value again.
	s.live = s.live[:0]
	for item := from; item < to; item++ {
		if !out.Expired(s.held[item]) {
			s.live = append(s.live, item)
		}
	}
	if len(s.live) == 0 {
		return nil
	}
	var extend <-chan time.Time
	if s.patience.Least > 0 {
		ticker := time.NewTicker(max(s.patience.Least/2, 1))
		defer ticker.Stop()
		extend = ticker.C
	}
	done := make(chan error, 1)
	go func() { done <- retry.Outages(ctx, s.task.SetOutage, func() error { return s.write(ctx) }) }()
	for {
		select {
		case err := <-done:
			s.task.SetOutage(outageOf(err))
			return err
		case <-extend:
			for _, tuple := range s.held[s.settled:] {
				out.Extend(tuple)
			}
		}
	}
}

func outageOf(err error) error {
	if errors.Is(err, gale.ErrOutage) {
		return err
	}
	return nil
}

// write makes one try. One that is cut off gets twice the time in the next.
func (s *sink[T]) write(ctx context.Context) error {
	limited, limit := ctx, s.patience.Limit()
	if limit > 0 {
		var cancel func()
		limited, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
		// The tuples queued behind a slow write are not to blame if they time out.
		defer after(s.patience.Least, func() { s.task.SetOutage(silence(s.patience.Least)) })()
	}
	start := time.Now()
	err := s.writer.Write(limited, s.live)
	switch {
	case err == nil:
		s.patience.Observe(time.Since(start))
		return nil
	case errors.Is(err, gale.ErrPermanent):
		return err
	case limited.Err() != nil && ctx.Err() == nil:
		s.patience.Observe(limit)
		return gale.Outage(fmt.Errorf("%w: %w", silence(limit), err))
	}
	return gale.Outage(err)
}

func silence(d time.Duration) error {
	return fmt.Errorf("no answer within %v", d.Round(time.Millisecond))
}

// after calls f after d, unless stop comes first. Once stop has returned, f is not running.
func after(d time.Duration, f func()) (stop func()) {
	called := make(chan struct{})
	timer := time.AfterFunc(d, func() { f(); close(called) })
	return func() {
		if !timer.Stop() {
			<-called
		}
	}
}
