package read

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// readRange returns what a partition has now from one offset up to another,
// markers included. It needs no claim and disturbs none. The error matches
// [conn.ErrLost] if the log no longer covers the range.
func (c *Consumer) readRange(ctx context.Context, partition conn.Partition, from int64, end kgo.EpochOffset) (all []*kgo.Record, err error) {
	to := end.Offset
	if kept, err := c.keptUpTo(ctx, partition, end); err != nil {
		return nil, c.classify(err)
	} else if kept < to {
		return nil, fmt.Errorf("%w: the log was truncated to offset %d, below the batch's end at %d", conn.ErrLost, kept, to)
	}
	for at := from; at < to; {
		records, next, err := c.fetch(ctx, partition, at)
		if err == nil && next <= at {
			err = c.explainShortLog(ctx, partition, to)
		}
		if errors.Is(err, kerr.OffsetOutOfRange) {
			return nil, fmt.Errorf("%w: the log no longer has offsets %d to %d, because of retention or truncation", conn.ErrLost, from, to-1)
		} else if err != nil {
			return nil, c.classify(fmt.Errorf("fetching %v: %w", partition, err))
		}
		txn.Extend(ctx)
		all, at = append(all, between(records, at, to)...), next
	}
	return all, nil
}

// explainShortLog tells a log that was cut from a new leader that is catching up.
func (c *Consumer) explainShortLog(ctx context.Context, partition conn.Partition, want int64) error {
	ends, err := conn.ListOffsets(ctx, c.admin, conn.End, partition.Topic)
	switch {
	case err != nil:
		return err
	case ends[partition] < want:
		return kerr.OffsetOutOfRange
	}
	return kerr.OffsetNotAvailable
}

// fetch makes one request to the partition's leader. Unlike a poll, it tells how far it got.
func (c *Consumer) fetch(ctx context.Context, partition conn.Partition, offset int64) (records []*kgo.Record, next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	return conn.Fetch(ctx, c.admin, partition, offset, !c.config.Uncommitted)
}
