package read

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// Lanes is [Batches] over a consumer group, as a [txn.Assigned]. The group only
// shares out the partitions: its offsets follow the store's, and show the lag.
type Lanes[T any] struct {
	*Batches[T]
	assignments map[conn.Partition]*assignment // of the partitions that have a lane
}

// NewLanes takes over a consumer that has a group and has not been started.
func NewLanes[T any](consumer *Consumer, decode func(*kgo.Record, *txn.Part[T, Position])) *Lanes[T] {
	consumer.storeHasPositions = true
	return &Lanes[T]{NewBatches(consumer, decode), map[conn.Partition]*assignment{}}
}

// Packed is for records that each decode into many, so that a batch overshoots its limit by one record's worth at most.
func (l *Lanes[T]) Packed() *Lanes[T] {
	l.stride = 1
	return l
}

// Partitions lists this member's. One that was lost and has come back is left out
// until its lane has ended, since others may have moved its position meanwhile.
func (l *Lanes[T]) Partitions(context.Context) (names []string, _ error) {
	// The group is joined only now, when the rest of the topology is known to work.
	if err := l.consumer.Start(); err != nil {
		return nil, err
	}
	for _, claim := range l.consumer.Claims() {
		if leaving, _, _ := claim.Status(); leaving {
			continue
		}
		if l.assignments[claim.Partition] == nil {
			l.assignments[claim.Partition] = claim.assignment
		}
		if l.assignments[claim.Partition] == claim.assignment {
			names = append(names, claim.String())
		}
	}
	// An outage is left to Read: here it would keep lanes from ending.
	if err := l.consumer.Err(); err != nil && (len(l.assignments) == 0 || !errors.Is(err, gale.ErrOutage)) {
		return nil, err
	}
	if len(l.assignments) == 0 && l.consumer.AtEnd() {
		return nil, io.EOF
	}
	return names, nil
}

// AllPartitions lists those of every member. It is safe for concurrent use.
func (l *Lanes[T]) AllPartitions() []string {
	names, _ := l.Batches.Partitions(context.Background()) // it asks no broker
	return names
}

// Unread asks the brokers which partitions go on after their stored positions. It is safe for concurrent use.
func (l *Lanes[T]) Unread(ctx context.Context, positions map[string][]byte) (names []string, _ error) {
	c := l.consumer
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ends, err := conn.ListOffsets(ctx, c.admin, c.endEdge(), c.config.Topics...)
	for name, stored := range positions {
		var at Position
		partition, _ := conn.ParsePartition(name)
		if end, known := ends[partition]; !known || json.Unmarshal(stored, &at) != nil || at.Offset < end {
			names = append(names, name)
		}
	}
	return names, err
}

// Released implements [txn.Assigned].
func (l *Lanes[T]) Released(name string) {
	partition, _ := conn.ParsePartition(name)
	delete(l.assignments, partition)
	delete(l.cursors, partition)
	delete(l.committed, partition)
}
