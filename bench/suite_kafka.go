package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/kafka"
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
	*broker
	name string
	want kafkaTally
}

func (k *kafkaTopic) verify(got *kafkaTally) error {
	if *got != k.want {
		return fmt.Errorf("got %d records of %d bytes, want %d of %d", got.records, got.bytes, k.want.records, k.want.bytes)
	}
	return nil
}

func prepareKafka(ctx context.Context, env *environment) ([]contender, error) {
	broker, err := env.startBroker(kafkaPartitions)
	if err != nil {
		return nil, err
	}
	once, tenfold := &kafkaTopic{name: "once", broker: broker}, &kafkaTopic{name: "tenfold", broker: broker}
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
	lines = slices.Repeat(lines, copies)
	for _, line := range lines {
		k.want.add([]byte(line))
	}
	return errors.Join(k.createTopic(ctx, k.name), k.produce(ctx, k.name, lines))
}

// readInLoop is a group consumer as franz-go's users write it. It tracks nothing.
func (k *kafkaTopic) readInLoop(ctx context.Context, got *kafkaTally) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.connection.Brokers...), kgo.ConsumerGroup(k.newName()), kgo.ConsumeTopics(k.name),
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

func (k *kafkaTopic) readWithSpout(ctx context.Context, got *kafkaTally) error {
	t := gale.New("kafka", gale.Logger(slog.New(slog.DiscardHandler)))
	addKafkaTally(t, gale.AddSpout(t, "records", kafka.Spout(k.connection, k.newName(), []string{k.name}, kafkaValue, kafka.ReadToEnd())), got)
	return work.RunWatched(ctx, t)
}

func (k *kafkaTopic) readInBatches(ctx context.Context, got *kafkaTally) error {
	t := gale.New("kafka")
	addKafkaTally(t, txn.AddSpout(t, "records", txn.NewMemoryStore(), kafka.Source(k.connection, []string{k.name}, kafkaValue, kafka.ReadToEnd())), got)
	return work.RunWatched(ctx, t)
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
