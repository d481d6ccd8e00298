package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/test/testservice"
)

const (
	kafkaClicks = 400_000
	// kafkaPartitions is one for each core of a small machine.
	kafkaPartitions = 2
	clickTopic      = "clicks"
)

//go:embed sessions.yaml
var kafkaJob string

var kafkaSuite = suite{
	name:    "kafka",
	about:   "sessions from Kafka to Kafka, exactly once; gale as a cluster's worker on PostgreSQL, and as one process on SQLite; the servers share the cores",
	prepare: prepareKafka,
	chart:   "Kafka to Kafka",
	targets: []target{
		{label: "Kafka sessions, `cluster`", metric: recordRate, of: "gale", to: "Kafka Streams", atLeast: 3},
		{label: "Kafka sessions, SQLite", metric: recordRate, of: "one process", to: "Kafka Streams", atLeast: 3},
	},
}

// kafkaRace is a topic of clicks, keyed by visitor, and the sessions in it.
type kafkaRace struct {
	*broker
	clicks int64
	last   int64 // the time of the clicks that close all sessions
	want   work.Digest
}

func prepareKafka(ctx context.Context, env *environment) ([]contender, error) {
	b, err := env.startBroker(kafkaPartitions)
	if err != nil {
		return nil, err
	}
	postgres, err := testservice.StartPostgres(testservice.Config{Benchmark: true})
	if err != nil {
		return nil, err
	}
	env.onClose(postgres.Close)
	clicks := makeClicks(env.size(kafkaClicks))
	k := &kafkaRace{b, int64(len(clicks)), clicks[len(clicks)-1].time + sessionGap + 5*minute, sessionsOf(clicks)}
	single, clustered := filepath.Join(env.dir, "single.yaml"), filepath.Join(env.dir, "clustered.yaml")
	if err := errors.Join(b.createTopic(ctx, clickTopic), k.send(ctx, clicks), os.WriteFile(single, []byte(kafkaJob), 0o666),
		os.WriteFile(clustered, []byte(kafkaJob+"cluster: {partitions: "+strconv.Itoa(kafkaPartitions)+"}\n"), 0o666)); err != nil {
		return nil, err
	}
	newFile := func() (string, error) { return filepath.Join(env.dir, b.newName()+".db"), nil }
	worker, workerErr := env.field(ctx, k.turn(clustered, postgres.NewDatabase), galeFull, nil)
	others, err := env.field(ctx, k.turn(single, newFile), galeFull.named("one process"), env.tuned(kafkaStreams()))
	return slices.Concat(worker, others), errors.Join(workerErr, err)
}

func (k *kafkaRace) send(ctx context.Context, clicks []click) error {
	outcome := kgo.AbortingFirstErrPromise(k.client)
	for _, c := range clicks {
		k.client.Produce(ctx, &kgo.Record{
			Topic: clickTopic, Partition: int32(c.visitor % kafkaPartitions), Key: fmt.Append(nil, "v", c.visitor), Value: []byte(c.String()),
		}, outcome.Promise())
	}
	return outcome.Err()
}

// turn times a job from its first click until its last session can be read as committed.
func (k *kafkaRace) turn(job string, newDatabase func() (string, error)) turn {
	return func(ctx context.Context, process session, s sample) error {
		output := k.newName()
		db, err := newDatabase()
		if err = errors.Join(err, k.createTopic(ctx, output)); err != nil {
			return err
		}
		started, err := process.call(ctx, race.Request{Work: race.Start, Job: job,
			Variables: map[string]string{"brokers": k.connection.Brokers[0], "input": clickTopic, "output": output, "db": db}})
		if err != nil {
			return err
		}
		got, err := k.awaitSessions(ctx, output, process.patience)
		elapsed := time.Since(time.UnixMicro(started.Began))
		reply, stopErr := process.call(ctx, race.Request{Work: race.Stop})
		if err := errors.Join(err, stopErr); err != nil {
			return err
		}
		reply.Seconds = elapsed.Seconds()
		s.record(recordRate, k.clicks, reply)
		return same(got, k.want)
	}
}

// closeSessions sends much later clicks to each partition until ctx ends, since Kafka Streams emits only when a record comes.
func (k *kafkaRace) closeSessions(ctx context.Context) {
	for backoff.Sleep(ctx, 100*time.Millisecond) == nil {
		k.last++
		var clicks []click
		for partition := range int64(kafkaPartitions) {
			clicks = append(clicks, click{time: k.last, visitor: 1<<40 + partition})
		}
		_ = k.send(context.WithoutCancel(ctx), clicks) // the next ones do as well
	}
}

func (k *kafkaRace) awaitSessions(ctx context.Context, topic string, patience time.Duration) (got work.Digest, _ error) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(k.connection.Brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return got, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	closed := make(chan struct{})
	go func() { k.closeSessions(ctx); close(closed) }()
	defer func() { cancel(); <-closed }()

	for got.Rows < k.want.Rows {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return got, fmt.Errorf("%d of %d sessions have come: %w", got.Rows, k.want.Rows, err)
		}
		for record := range fetches.RecordsAll() {
			var session struct {
				Visitor     string
				First, Last time.Time
				Clicks      int64
			}
			var visitor int64
			err := json.Unmarshal(record.Value, &session)
			if _, scanErr := fmt.Sscanf(session.Visitor, "v%d", &visitor); err != nil || scanErr != nil {
				return got, wrong(fmt.Errorf("%q is no session", record.Value))
			}
			got.Add(visitor, session.First.UnixMilli(), session.Last.UnixMilli(), session.Clicks)
		}
	}
	return got, nil
}
