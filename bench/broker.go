package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/test/testservice"
)

// broker is a suite's Kafka, whose topics all have the same number of partitions.
type broker struct {
	connection kafka.Connection
	client     *kgo.Client
	partitions int
	names      int
}

func (env *environment) startBroker(partitions int) (*broker, error) {
	server, err := testservice.StartKafka(testservice.Config{Benchmark: !env.runners.quick})
	if err != nil {
		return nil, err
	}
	env.onClose(server.Close)
	b := &broker{connection: kafka.Connection{Brokers: []string{server.Addr}}, partitions: partitions}
	if b.client, err = conn.Settings(b.connection).Client(kgo.RecordPartitioner(kgo.ManualPartitioner())); err != nil {
		return nil, err
	}
	env.onClose(func() error { b.client.Close(); return nil })
	return b, nil
}

// newName returns an unused name for a topic, a group or an application.
func (b *broker) newName() string {
	b.names++
	return fmt.Sprint("run", b.names)
}

// createTopic makes one that keeps its records, although Kafka Streams stamps them with their event time.
func (b *broker) createTopic(ctx context.Context, topic string) error {
	return conn.Topic{Name: topic, Partitions: b.partitions, Liked: map[string]string{"retention.ms": "-1"}}.Ensure(ctx, b.client)
}

// produce deals values out over a topic's partitions.
func (b *broker) produce(ctx context.Context, topic string, values []string) error {
	outcome := kgo.AbortingFirstErrPromise(b.client)
	for i, value := range values {
		b.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(i % b.partitions), Value: []byte(value)}, outcome.Promise())
	}
	return outcome.Err()
}
