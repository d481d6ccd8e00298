package gale

import (
	"context"
	"errors"
	"iter"
	"reflect"

	"github.com/gale/gale/internal/engine"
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
		if err := errors.Join(sourceMethods[ID]().mistakes(reflect.TypeOf(source))...); err != nil {
			return nil, err
		}
		task.SetDefault(Retry(RetryPolicy{}))
		return blockingSpout[T, ID]{engine.NewReader[T, ID](engine.TaskOf(task), source)}, nil
	}
}

type blockingSpout[T, ID any] struct{ *engine.Reader[T, ID] }

func (s blockingSpout[T, ID]) Next(_ context.Context, out *SpoutOutput[T, ID]) error {
	return s.Reader.Next(out.engine())
}

// FromChan returns a spout that emits what it receives, with [Retry] switched
// on, until the channel is closed. Its tasks share the channel. Ids count each
// task's messages from 1.
//
// A channel cannot replay, so messages still open at the drain deadline go to the
// [DeadLetters] handler, if there is one.
func FromChan[T any](values <-chan T) func(Task) (Spout[T, int64], error) {
	return Blocking(func(Task) (BlockingSpout[T, int64], error) {
		if values == nil {
			return nil, errors.New("the channel is nil; make it first")
		}
		return engine.ChanSource(values), nil
	})
}

// FromSeq is like [FromChan] for an iterator, which may block. For a slice, pass
// [slices.Values]. The spout must have one task.
func FromSeq[T any](values iter.Seq[T]) func(Task) (Spout[T, int64], error) {
	return Blocking(func(task Task) (BlockingSpout[T, int64], error) {
		if task.Count > 1 {
			return nil, errors.New("each task would emit the whole sequence; give this spout gale.Parallelism(1)")
		}
		if values == nil {
			return nil, errors.New("the sequence is nil; pass one")
		}
		return engine.SeqSource(values), nil
	})
}
