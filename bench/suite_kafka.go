package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/kafkaconn"
	"github.com/gale/gale/internal/testservice"
	"github.com/gale/gale/txn"
)

const (
	kafkaRate metric = "M records/s"
	kafkaHeap metric = "MB live heap"

	kafkaPartitions = 4
)

func init() {
	register(suite{
		name:    "kafka",
		about:   "a line a record, 4 partitions, snappy, from connecting to the last commit; the broker shares the cores",
		prepare: prepareKafka,
		targets: []target{
			{metric: kafkaRate, of: "spout", to: "franz-go loop", atLeast: 0.8},
			{metric: kafkaRate, of: "batch source", to: "franz-go loop"},
			{metric: kafkaHeap, of: "spout's memory, ten times the input", to: "spout's memory", atMost: 1.5},
		},
	})
}

// kafkaTally sums up records, so that a lost, doubled or cut one shows.
type kafkaTally struct {
	_              [128]byte
	records, bytes int64
	_              [128]byte
}

func (t *kafkaTally) add(value []byte) { t.records, t.bytes = t.records+1, t.bytes+int64(len(value)) }

// kafkaTopic is a topic and what it holds.
type kafkaTopic struct {
	name   string
	broker string
	want   kafkaTally
	groups int
}

func (k *kafkaTopic) verify(got *kafkaTally) error {
	if *got != k.want {
		return fmt.Errorf("got %d records of %d bytes, want %d of %d", got.records, got.bytes, k.want.records, k.want.bytes)
	}
	return nil
}

func (k *kafkaTopic) newGroup() string {
	k.groups++
	return fmt.Sprint(k.name, "-", k.groups)
}

func prepareKafka(ctx context.Context, env *environment) ([]contender, error) {
	broker, err := testservice.StartKafka(testservice.Config{Benchmark: true})
	if err != nil {
		return nil, err
	}
	env.onClose(broker.Close)
	once, tenfold := &kafkaTopic{name: "once", broker: broker.Addr}, &kafkaTopic{name: "tenfold", broker: broker.Addr}
	if err := errors.Join(once.fill(ctx, env.text.lines, 1), tenfold.fill(ctx, env.text.lines, 10)); err != nil {
		return nil, err
	}
	timed := func(name string, read func(context.Context, *kafkaTally) error) contender {
		return contender{name, func(ctx context.Context, s *sample) error {
			got := new(kafkaTally)
			return s.measure(kafkaRate, tenfold.want.records, func() error { return read(ctx, got) }, func() error { return tenfold.verify(got) })
		}}
	}
	return []contender{
		timed("franz-go loop", tenfold.readInLoop),
		timed("spout", tenfold.readWithSpout),
		timed("batch source", tenfold.readInBatches),
		once.memory("spout's memory"),
		tenfold.memory("spout's memory, ten times the input"),
	}, nil
}

func (k *kafkaTopic) fill(ctx context.Context, lines []string, copies int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.broker), kgo.DefaultProduceTopic(k.name), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, kafkaPartitions, 1, nil, k.name); err != nil {
		return err
	}
	if _, err := kafkaconn.CheckTopics(ctx, client, kafkaconn.End, k.name); err != nil {
		return err
	}
	outcome := kgo.AbortingFirstErrPromise(client)
	for range copies {
		for _, line := range lines {
			record := kgo.StringRecord(line)
			k.want.add(record.Value)
			client.Produce(ctx, record, outcome.Promise())
		}
	}
	return outcome.Err()
}

// readInLoop is a group consumer as franz-go's users write it. It tracks nothing.
func (k *kafkaTopic) readInLoop(ctx context.Context, got *kafkaTally) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.broker), kgo.ConsumerGroup(k.newGroup()), kgo.ConsumeTopics(k.name),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for got.records < k.want.records {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { got.add(r.Value) })
	}
	return client.CommitUncommittedOffsets(ctx)
}

func kafkaValue(r kafka.Record) ([]byte, error) { return r.Value, nil }

func addKafkaTally(t *gale.Topology, values gale.Stream[[]byte], got *kafkaTally) {
	gale.AddBasicBolt(t, "tally", values.Shuffle(), gale.Func(func(_ context.Context, value []byte, _ *gale.Emitter[gale.None]) error {
		got.add(value)
		return nil
	}))
}

func (k *kafkaTopic) connection() kafka.Connection {
	return kafka.Connection{Brokers: []string{k.broker}}
}

func (k *kafkaTopic) readWithSpout(ctx context.Context, got *kafkaTally) error {
	t := gale.New("kafka", gale.Logger(slog.New(slog.DiscardHandler)))
	addKafkaTally(t, gale.AddSpout(t, "records", kafka.Spout(k.connection(), k.newGroup(), []string{k.name}, kafkaValue, kafka.ReadToEnd())), got)
	return runWatched(ctx, t)
}

func (k *kafkaTopic) readInBatches(ctx context.Context, got *kafkaTally) error {
	t := gale.New("kafka")
	addKafkaTally(t, txn.AddSpout(t, "records", txn.NewMemoryStore(), kafka.Source(k.connection(), []string{k.name}, kafkaValue, kafka.ReadToEnd())), got)
	return runWatched(ctx, t)
}

// memory records the most that the spout adds to the live heap.
func (k *kafkaTopic) memory(name string) contender {
	liveHeap := func() float64 {
		runtime.GC()
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		return float64(live[0].Value.Uint64()) / 1e6
	}
	return contender{name, func(ctx context.Context, s *sample) error {
		watching, stop := context.WithCancel(ctx)
		before, most, got := liveHeap(), 0.0, new(kafkaTally)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for ; watching.Err() == nil; time.Sleep(time.Millisecond) {
				most = max(most, liveHeap()-before)
			}
		})
		err := k.readWithSpout(ctx, got)
		stop()
		watcher.Wait()
		s.record(kafkaHeap, most)
		return errors.Join(err, k.verify(got))
	}}
}
