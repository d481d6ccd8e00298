package kafka

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/write"
)

// Sink returns a bolt, for [gale.AddBolt], that writes each value to a topic at
// least once. It acks when all replicas in sync have the record. Keys are spread
// over partitions as the Java client does it.
//
// A value fails with a [gale.Permanent] error if encode returns one other than
// [ErrSkip], or if Kafka refuses the record. The bolt's tasks call encode
// concurrently, and the record's bytes must not change afterwards.
func Sink[T any](connection Connection, topic string, encode func(T) (Record, error)) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		producer, err := openProducer(task, connection, topic, encode)
		if err != nil {
			return nil, err
		}
		return &sink[T]{task: task, producer: producer, encode: encode}, nil
	}
}

// isLetter reports whether a writer's values are dead letters, which have nowhere else to go.
func isLetter[T any]() bool { return reflect.TypeFor[T]() == reflect.TypeFor[gale.DeadLetter]() }

func openProducer[T any](task gale.Task, connection Connection, topic string, encode func(T) (Record, error)) (*write.Producer, error) {
	if encode == nil {
		return nil, errors.New("kafka: " + noEncoder)
	}
	producer, err := write.Open(task.Context(), write.Config{
		Connection: conn.Settings(connection), Topic: topic, MessageTimeout: task.MessageTimeout, SetOutage: task.SetOutage, Letters: isLetter[T](),
	})
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return producer, nil
}

func unencodable(err error) error {
	return gale.Permanent(fmt.Errorf("kafka: cannot encode the value: %w", err))
}

type sink[T any] struct {
	task     gale.Task
	producer *write.Producer
	encode   func(T) (Record, error)
	out      *gale.Output[gale.None] // safe for the client's goroutines
}

func (s *sink[T]) Execute(ctx context.Context, in gale.Tuple[T], out *gale.Output[gale.None]) error {
	if s.out == nil {
		s.out = out.Async(write.MaxRecords)
	}
	record, err := s.encode(in.Value)
	if errors.Is(err, ErrSkip) {
		s.out.Ack(in.Anchor)
		return nil
	} else if err != nil {
		return unencodable(err)
	}
	anchor := in.Anchor
	s.producer.Send(ctx, record.toClient(), func(err error) {
		if err != nil {
			s.out.Fail(anchor, err)
		} else {
			s.out.Ack(anchor)
		}
	})
	return nil
}

// Close waits for untracked tuples, which nothing else does, until the drain deadline.
func (s *sink[T]) Close() error {
	s.producer.Flush(s.task.Context())
	s.producer.Close()
	return nil
}
