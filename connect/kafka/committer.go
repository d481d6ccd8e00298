package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/txn"
)

// Committer returns a committer, for [txn.AddCommitter], that writes a batch's values
// to a topic exactly once, for readers of committed records. The batch spout's
// store must be store, and the topic must be in the same cluster. Keys are spread
// over partitions as the Java client does it.
//
// A value that encode or the broker refuses goes to [txn.DeadLetters]. A record's
// bytes must not change after encode returns.
func Committer[T any](store *Store, topic string, encode func(T) (Record, error)) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		err := errors.Join(need(store != nil, "no store; make one with NewStore"), need(topic != "", "no topic; name the one to write to"),
			need(encode != nil, noEncoder))
		if err == nil {
			_, err = store.inner().Open(task, topic)
		}
		if err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		if !isLetter[T]() {
			if _, err := txn.Declare(task, txn.Result{Kind: "topic", Name: topic}); err != nil {
				return nil, err
			}
		}
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			return &committer[T]{store: store.inner(), topic: topic, attempt: a, encode: encode}
		}, nil
	}
}

type committer[T any] struct {
	store   *kafkatxn.Store
	topic   string
	attempt txn.Attempt
	encode  func(T) (Record, error)
	records []*kgo.Record
	values  []T          // of the records, in an attempt that is Singly
	spare   []kgo.Record // allocated in bulk
}

func (*committer[T]) CommitPhase() {}

func (c *committer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	r, err := c.encode(in)
	if errors.Is(err, ErrSkip) {
		return nil
	} else if err != nil {
		return txn.Reject(ctx, out, gale.DeadLetter{Value: in, Cause: unencodable(err), Attempts: 1})
	}
	if len(c.spare) == 0 {
		c.spare = make([]kgo.Record, min(len(c.records)+8, 512))
	}
	record := &c.spare[0]
	r.fill(record)
	record.Topic, c.spare, c.records = c.topic, c.spare[1:], append(c.records, record)
	if c.attempt.Singly {
		c.values = append(c.values, in)
	}
	return nil
}

func (c *committer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if c.attempt.Singly {
		refusals, err := c.store.Refusals(ctx, c.attempt.Lane, c.records, isLetter[T](), out.Extend)
		if err != nil {
			return err
		}
		for _, i := range slices.Sorted(maps.Keys(refusals)) {
			if err := txn.Reject(ctx, out, gale.DeadLetter{Value: c.values[i], Cause: gale.Permanent(refusals[i]), Attempts: 1}); err != nil {
				return err
			}
			c.records[i] = nil
		}
		c.records = slices.DeleteFunc(c.records, func(r *kgo.Record) bool { return r == nil })
	}
	return c.store.Produce(ctx, c.records, out.Extend)
}
