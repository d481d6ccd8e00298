package kafka

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/write"
	"github.com/gale/gale/txn"
)

const stampVersion = "1"

// AtLeastOnceCommitter returns a committer, for [txn.AddCommitter], that writes a
// batch's values to a topic at least once. Unlike [Committer] it works with any store.
//
// It writes in the commit phase, so batches go out in order and an attempt that
// fails before then writes nothing. But no transaction spans Kafka and the
// [txn.Store]: after a failure or a crash during a commit, that batch is written
// again. Each record has the headers gale-lane, gale-txid and gale-attempt, by
// which a reader can keep only the last attempt at each txid. The header
// gale-batch is the version of that format, 1.
//
// A value that encode or Kafka refuses goes to [txn.DeadLetters].
func AtLeastOnceCommitter[T any](connection Connection, topic string, encode func(T) (Record, error)) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		producer, err := openProducer(task, connection, topic, encode)
		if err != nil {
			return nil, err
		}
		txn.OnClose(task, func() error { producer.Close(); return nil })
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			return &atLeastOnce[T]{producer: producer, encode: encode, stamp: []Header{
				{"gale-batch", []byte(stampVersion)},
				{"gale-lane", []byte(a.Lane.String())},
				{"gale-txid", strconv.AppendInt(nil, a.TxID, 10)},
				{"gale-attempt", strconv.AppendInt(nil, a.ID, 10)},
			}}
		}, nil
	}
}

type atLeastOnce[T any] struct {
	producer *write.Producer
	encode   func(T) (Record, error)
	stamp    []Header
	records  []Record
}

func (*atLeastOnce[T]) CommitPhase() {}

func (s *atLeastOnce[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	record, err := s.encode(in)
	switch {
	case err == nil:
		s.records = append(s.records, record)
	case !errors.Is(err, ErrSkip):
		return txn.Reject(ctx, out, gale.DeadLetter{Value: in, Cause: unencodable(err), Attempts: 1})
	}
	return nil
}

func (s *atLeastOnce[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	// The first outage gives up the rest, since the whole batch will come again.
	sending, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var open sync.WaitGroup
	refusals := make([]error, len(s.records))
	for i, record := range s.records {
		if sending.Err() != nil {
			break
		}
		if i%4096 == 0 {
			out.Extend()
		}
		open.Add(1)
		s.producer.Send(sending, s.stamped(record), func(err error) {
			defer open.Done()
			if errors.Is(err, gale.ErrPermanent) {
				refusals[i] = err
			} else if err != nil {
				giveUp(err)
			}
		})
	}
	if open.Wait(); sending.Err() != nil {
		return context.Cause(sending)
	}
	for i, cause := range refusals {
		if cause != nil {
			if err := txn.Reject(ctx, out, gale.DeadLetter{Value: s.records[i], Cause: cause, Attempts: 1}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *atLeastOnce[T]) stamped(r Record) *kgo.Record {
	r.Headers = replaceHeaders(r.Headers, s.stamp)
	return r.toClient()
}
