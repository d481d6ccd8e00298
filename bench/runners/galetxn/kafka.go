package main

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/txn"
)

// kafkaWorker counts words from one topic to another. Every word crosses.
type kafkaWorker struct {
	meter  race.Meter
	cancel context.CancelFunc
	ended  chan error
}

func (w *kafkaWorker) start(r race.Request) (race.Reply, error) {
	began := make(chan struct{})
	begin := sync.OnceFunc(func() { w.meter = race.StartMeter(); close(began) })
	connection := kafka.Connection{Brokers: []string{r.Broker}}
	store := kafka.NewStore(connection, r.App+"-state")

	t := gale.New("wordcount")
	lines := txn.AddSpout(t, "lines", store, kafka.Source(connection, []string{r.Input}, func(record kafka.Record) (string, error) {
		begin()
		return kafka.Text(record)
	}))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(work.SplitLine))
	counts := txn.AddBatchBolt(t, "count", words.ByKey(gale.StringKey), txn.PerAttempt(func(txn.Attempt) batchCount { return batchCount{} }))
	txn.AddCommitter(t, "write", counts.Shuffle(), kafka.Committer(store, r.App, kafka.Raw))

	ctx, cancel := context.WithCancel(context.Background())
	w.cancel, w.ended = cancel, make(chan error, 1)
	go func() {
		defer store.Close()
		w.ended <- cluster.Run(ctx, t, connection, r.App, cluster.Cross("count"), cluster.Partitions(race.Partitions))
	}()
	select {
	case <-began:
		return w.meter.Reading(), nil
	case err := <-w.ended:
		return race.Reply{}, errors.Join(errors.New("the run ended before its first line"), err)
	}
}

func (w *kafkaWorker) stop(race.Request) (race.Reply, error) {
	reply := w.meter.Reading()
	w.cancel()
	if err := <-w.ended; !errors.Is(err, context.Canceled) {
		return reply, err
	}
	return reply, nil
}

// batchCount emits each word's count in one batch, as Java's LongSerializer writes it.
type batchCount work.Counter

func (c batchCount) Execute(_ context.Context, word string, _ *gale.Emitter[kafka.Record]) error {
	work.Counter(c).Add(word)
	return nil
}

func (c batchCount) FinishBatch(_ context.Context, out *gale.Emitter[kafka.Record]) error {
	for word, n := range c {
		out.Emit(kafka.Record{Key: []byte(word), Value: binary.BigEndian.AppendUint64(nil, uint64(*n))})
	}
	return nil
}
