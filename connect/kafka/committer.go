package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/txn"
)

// Committer returns a committer, for [txn.AddCommitter], that writes a batch's values
// to a topic exactly once, for readers of committed records. The batch spout's
// store must be store, and the topic must be in the same cluster. Keys are spread
// over partitions as the Java client does it.
//
// A value that encode refuses, or whose record is too large for the topic, goes to
// [txn.DeadLetters]. A record that the broker refuses ends the run, and its batch
// stays uncommitted. A record's bytes must not change after encode returns.
func Committer[T any](store *Store, topic string, encode func(T) (Record, error)) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		err := errors.Join(need(store != nil, "no store; make one with NewStore"), need(topic != "", "no topic; name the one to write to"),
			need(encode != nil, noEncoder))
		var limit conn.Limit
		if err == nil {
			limit, err = store.inner.Open(task.Context(), topic)
		}
		if err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		return func(txn.Attempt) txn.Committer[T, gale.None] {
			return &committer[T]{store: store.inner, topic: topic, maxBytes: limit.RecordBytes(), encode: encode}
		}, nil
	}
}

type committer[T any] struct {
	store    *kafkatxn.Store
	topic    string
	maxBytes int
	encode   func(T) (Record, error)
	records  []*kgo.Record
	spare    []kgo.Record // allocated in bulk
}

func (*committer[T]) CommitPhase() {}

func (c *committer[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	r, err := c.encode(in)
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + 8
	}
	if err == nil && size > c.maxBytes {
		err = fmt.Errorf("its record has %d bytes, and topic %q takes %d; raise its max.message.bytes", size, c.topic, c.maxBytes)
	}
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
	return nil
}

func (c *committer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	return c.store.Produce(ctx, c.records, out.Extend)
}
