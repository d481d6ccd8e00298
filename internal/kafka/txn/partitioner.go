package txn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

type placedKey struct{}

// Placed, as a record's Context, sends it to the partition that it names, whatever its key.
var Placed = context.WithValue(context.Background(), placedKey{}, true)

// partitioner leaves the records that are not [Placed] to another.
type partitioner struct{ others kgo.Partitioner }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{p.others.ForTopic(topic).(kgo.TopicBackupPartitioner)}
}

type topicPartitioner struct{ kgo.TopicBackupPartitioner }

func (p topicPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Context == Placed || p.TopicBackupPartitioner.RequiresConsistency(r)
}

func (p topicPartitioner) PartitionByBackup(r *kgo.Record, n int, backups kgo.TopicBackupIter) int {
	if r.Context == Placed {
		return int(r.Partition)
	}
	return p.TopicBackupPartitioner.PartitionByBackup(r, n, backups)
}
