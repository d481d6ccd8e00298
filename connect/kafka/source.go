package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/read"
	"github.com/gale/gale/txn"
)

// Source returns the source of a transactional topology that reads every
// partition of some topics, those added later included. Offsets are kept in the
// topology's [txn.Store] and there is no consumer group, so results written in the
// store's transaction take effect exactly once. Under cluster.Run a group shares
// the partitions out, as a lane each; the offsets stay where they are.
//
// A replay is identical, so decode must give the same result each time. If
// retention or compaction has changed a batch that must be replayed after a
// restart, the run ends with [ErrLost]. A record for which decode returns an error
// other than [ErrSkip] goes to [txn.DeadLetters] as a [Record].
func Source[T any](connection Connection, topics []string, decode func(Record) (T, error), options ...Option) txn.Source[T] {
	settings := newSettings(connection, topics, options)
	add := func(r *kgo.Record, part *txn.Part[T, read.Position]) {
		switch value, err := decode(fromClient(r)); {
		case err == nil:
			part.Records = append(part.Records, value)
		case !errors.Is(err, ErrSkip):
			part.Rejected = append(part.Rejected, gale.DeadLetter{
				Origin: origin(r.Topic, r.Partition, r.Offset), Value: fromClient(r), Cause: undecodable(r, err),
			})
		}
	}
	prepare := func(task gale.Task) (txn.Rereader[T, read.Position], error) {
		settings, worker := settings, read.WorkerOf(task.Context())
		reading := txn.ReadingOf(task.Context())
		if settings.ToEnd = settings.ToEnd || reading.ToEnd; reading.FromStart {
			settings.StartGroup, settings.StartAtEnd = "", false
		}
		if worker != nil {
			settings.Group = worker.Group(task.Component)
		}
		consumer, err := settings.open(task, func() {}, need(decode != nil, noDecoder))
		if err != nil {
			return nil, err
		}
		if worker != nil {
			return read.NewLanes(consumer, add), nil
		}
		if err := consumer.Start(); err != nil {
			return nil, errors.Join(fmt.Errorf("kafka: %w", err), consumer.Close())
		}
		return read.NewBatches(consumer, add), nil
	}
	var names []string
	for _, topic := range settings.Topics {
		names = append(names, "kafka topic "+topic)
	}
	if settings.AllowLoss {
		return txn.Opaque(prepare).Named(names...)
	}
	return txn.Partitioned(prepare).Named(names...)
}
