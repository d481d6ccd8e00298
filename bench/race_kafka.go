package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/bench/internal/race"
)

func init() {
	register(suite{
		name:    "race-kafka",
		about:   fmt.Sprintf("exactly-once word count from Kafka to Kafka, with every word crossing a topic of %d partitions; the broker and the reader share the cores", race.Partitions),
		prepare: prepareRaceKafka,
		targets: []target{{metric: wordRate, of: "gale", to: "Kafka Streams", atLeast: 3}},
		panels:  []panel{{4, "Exactly once, from Kafka to Kafka", wordRate}},
	})
}

func prepareRaceKafka(ctx context.Context, env *environment) ([]contender, error) {
	b, err := env.startBroker(race.Partitions)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.createTopic(ctx, "text"), b.produce(ctx, "text", env.text.lines)); err != nil {
		return nil, err
	}
	ours, err := field(ctx, env.warm, b.countThrough(env.text, false), galeExact)
	if err != nil {
		return nil, err
	}
	theirs, err := field(ctx, env.warm, b.countThrough(env.text, true), env.tuned(kafkaStreams())...)
	return append(ours, theirs...), err
}

// countThrough times a job from its first line until its last result can be read as committed.
// Its results are running totals, or else counts that add up to them.
func (b *broker) countThrough(input *text, totals bool) turn {
	return func(ctx context.Context, process session, s *sample) error {
		request := race.Request{Work: race.StartKafka, Broker: b.connection.Brokers[0], Input: "text", App: b.newName()}
		if err := b.createTopic(ctx, request.App); err != nil {
			return err
		}
		started, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		counts, err := b.readCounts(ctx, request.App, input.words, totals)
		elapsed := time.Since(time.UnixMicro(started.Began))
		reply, stopErr := process.call(ctx, race.Request{Work: race.Stop})
		if err := errors.Join(err, stopErr); err != nil {
			return err
		}
		if err := input.verify(counts); err != nil {
			return fmt.Errorf("wrong result: %w", err)
		}
		reply.Seconds = elapsed.Seconds()
		s.recordRun(wordRate, input.words, reply)
		return nil
	}
}

func (b *broker) readCounts(ctx context.Context, topic string, words int64, totals bool) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, runnerPatience)
	defer cancel()
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.connection.Brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	counts := map[string]int64{}
	for words > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("%d words are not counted: %w", words, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			n := int64(binary.BigEndian.Uint64(r.Value))
			if totals {
				n -= counts[string(r.Key)]
			}
			counts[string(r.Key)] += n
			words -= n
		})
	}
	return counts, nil
}
