package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/exactjson"
	"github.com/gale/gale/txn"
)

// Func returns a committer, for [txn.AddCommitter], that calls deliver with each value after
// its batch has committed, at least once. The id is the same on every try and differs
// between values, so a receiver that remembers it acts exactly once. An error marked with
// [gale.Permanent] makes a dead letter. Any other is tried again: see [RetryAfter].
//
// Values with equal keys are delivered in the order in which they came, and others side by
// side. A nil key orders nothing. Values are stored with encoding/json meanwhile.
func Func[T any](key func(T) string, deliver func(ctx context.Context, id string, value T) error, options ...Option) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	to := Destination{
		Call: func(ctx context.Context, d Delivery) error {
			value, err := exactjson.Decode[T](string(d.Value))
			if err != nil {
				return gale.Permanent(fmt.Errorf("outbox: the stored value cannot be read as a %T: %w", value, err))
			}
			return deliver(ctx, d.ID, value)
		},
	}
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		if deliver == nil {
			return nil, errors.New("outbox: the function that delivers is nil; pass one")
		}
		return Committer(task, txn.Result{Kind: "outbox", Name: task.Component}, to, JSON(key), options...)
	}
}

// JSON returns an encoder that stores values with encoding/json, under the keys that key gives, if it is not nil.
func JSON[T any](key func(T) string) func(T) (Effect, error) {
	return func(value T) (e Effect, err error) {
		if key != nil {
			e.Key = []byte(key(value))
		}
		e.Value, err = json.Marshal(value)
		return e, err
	}
}

// ErrSkip is returned by an encoder for a value that has no effect.
var ErrSkip = errors.New("outbox: skip this value")

// Committer is the body of the prepare function of a committer that makes an effect of each
// value. It declares the result with [txn.Declare]. A value that encode refuses goes to [txn.Reject].
func Committer[T any](task gale.Task, result txn.Result, to Destination, encode func(T) (Effect, error), options ...Option) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	if _, err := txn.Declare(task, result); err != nil {
		return nil, err
	}
	box, err := Open(task, to, options...)
	if err != nil {
		return nil, err
	}
	return func(txn.Attempt) txn.Committer[T, gale.None] { return &committer[T]{Batch{box: box}, encode} }, nil
}

type committer[T any] struct {
	batch  Batch
	encode func(T) (Effect, error)
}

func (*committer[T]) CommitPhase()    {}
func (*committer[T]) Contained() bool { return true }

func (c *committer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	e, err := c.encode(in)
	if size := e.size(); err == nil && size > bulkParcelBytes {
		if r, ok := txn.RelayOf(ctx, c.batch.box.task.Component).(*relay); ok && size > r.store.MaxEffectBytes() {
			err = fmt.Errorf("it has %d bytes, and this store's outbox takes up to %d; send less, or keep the state in a database", size, r.store.MaxEffectBytes())
		}
	}
	switch {
	case err == nil:
		c.batch.Add(e)
	case !errors.Is(err, ErrSkip):
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: out.Source().Stream, Value: in, Cause: gale.Permanent(fmt.Errorf("cannot encode the value: %w", err)), Attempts: 1})
	}
	return nil
}

func (c *committer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	return c.batch.Post(ctx, out)
}
