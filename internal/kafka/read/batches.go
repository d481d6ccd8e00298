package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

const (
	// maxPartBytes keeps one read of large records well within a batch's size.
	maxPartBytes = 8 << 20
	// recordBytes is roughly what a decoded record takes besides its key and value.
	recordBytes = 32
)

// Batches reads a consumer's partitions for package txn, as a [txn.Rereader] and
// a [txn.CommitListener]. It is not safe for concurrent use.
type Batches[T any] struct {
	consumer *Consumer
	decode   func(*kgo.Record, *txn.Part[T, Position])

	cursors   map[conn.Partition]cursor
	committed conn.Offsets
	resumed   map[string]bool // topics with a position from an earlier run
	logStarts conn.Offsets
	stride    int // the most records to take at once
	lastPart  int // records in the last part that had any
}

// cursor is the position from which the partition's claim goes on.
type cursor struct {
	claim *Claim
	at    Position
}

// NewBatches takes over a started consumer. decode adds a record to the part's Records, its Rejected, or neither.
func NewBatches[T any](consumer *Consumer, decode func(*kgo.Record, *txn.Part[T, Position])) *Batches[T] {
	resumed := map[string]bool{}
	for partition := range consumer.inherited {
		resumed[partition.Topic] = true
	}
	return &Batches[T]{
		consumer: consumer, decode: decode, stride: 4096,
		cursors: map[conn.Partition]cursor{}, committed: conn.Offsets{}, resumed: resumed,
	}
}

// Partitions lists all partitions, whether or not there is a group.
func (b *Batches[T]) Partitions(context.Context) (names []string, _ error) {
	for _, partition := range b.consumer.Partitions() {
		names = append(names, partition.String())
	}
	return names, nil
}

// Read returns what is buffered, and does not wait for more.
func (b *Batches[T]) Read(ctx context.Context, name string, from Position, limit int) (part txn.Part[T, Position], err error) {
	partition, err := locate(name, from)
	if err != nil {
		return part, err
	}
	if part.End, err = b.resolve(ctx, partition, from); err != nil {
		return part, err
	}
	claim, began := b.claimAt(partition, part.End), part.End.Offset
	for claim != nil && err == nil && part.Bytes < maxPartBytes {
		room := limit - len(part.Records) - len(part.Rejected)
		if room <= 0 {
			break
		}
		var records []*kgo.Record
		var next int64
		if records, next, err = claim.Take(min(room, b.stride)); len(records) == 0 && next == part.End.Offset {
			break
		}
		if expected := min(b.lastPart, limit); part.Records == nil && len(records) > 0 {
			part.Records = make([]T, 0, expected+expected/4) // in a backlog, one part is like the last
		}
		b.add(&part, records)
		part.End.Offset = next
	}
	if part.End.Offset != began {
		b.consumer.mu.Lock()
		part.End.Version, part.End.Epoch = positionVersion, claim.place(part.End.Offset).Epoch
		b.consumer.mu.Unlock()
	}
	b.lastPart = cmp.Or(len(part.Records), b.lastPart)
	if len(part.Records) < cap(part.Records)/4 {
		part.Records = slices.Clone(part.Records) // a batch's size counts only the records
	}
	part.End.Records += int64(len(part.Records) + len(part.Rejected))
	b.cursors[partition] = cursor{claim, part.End}
	part.Busy = txn.ReadingOf(ctx).Timed && (claim == nil || claim.Busy())
	switch {
	case err == io.EOF: //nolint:errorlint // Take returns it bare
		return part, err
	case part.End != from:
		return part, nil // an error comes again
	case err != nil:
		return part, err
	}
	return part, b.consumer.Err()
}

func (b *Batches[T]) add(part *txn.Part[T, Position], records []*kgo.Record) {
	b.consumer.decoding.Store(time.Now().UnixNano())
	defer b.consumer.decoding.Store(0)
	for _, r := range records {
		if n := len(part.Records); cap(part.Records)-n < n/8 {
			// Left to append, a large part grows by quarters and is copied five times over.
			part.Records = slices.Grow(part.Records, n)
		}
		if !r.Attrs.IsControl() {
			b.decode(r, part)
			part.Bytes += len(r.Key) + len(r.Value) + recordBytes
		}
	}
}

func (b *Batches[T]) claimAt(partition conn.Partition, at Position) *Claim {
	current, known := b.consumer.Claim(partition), b.cursors[partition]
	if current != nil && known.claim != nil && known.at == at && current.origin == known.claim.origin {
		return current
	}
	finished, ok := b.committed[partition]
	if !ok {
		finished = at.First
	}
	return b.consumer.seek(partition, at.place(), finished)
}

// resolve turns the beginning into an offset, and makes sure that any other position is one in this topic.
func (b *Batches[T]) resolve(ctx context.Context, partition conn.Partition, from Position) (Position, error) {
	c := b.consumer
	var start int64
	if from != (Position{}) {
		err := b.checkTopic(partition, from)
		switch {
		case err == nil:
			return from, nil
		case !c.config.AllowLoss:
			return from, fmt.Errorf("kafka: %v: %w; %s", partition, err, c.remedy("to read the new one from its start"))
		}
		c.config.Report(fmt.Errorf("kafka: %v: %w; reading the new one from its start", partition, err))
		b.resumed[partition.Topic] = true
	} else if at, ok := c.inherited[partition]; ok {
		return b.beginning(partition, at), nil
	} else if c.config.StartAtEnd {
		start = b.leftOut(partition)
	}
	oldest, err := b.logStart(ctx, partition)
	if err != nil {
		return from, err
	}
	return b.beginning(partition, unchecked(max(start, oldest))), nil
}

func (b *Batches[T]) beginning(partition conn.Partition, at kgo.EpochOffset) Position {
	return Position{Version: positionVersion, Offset: at.Offset, Epoch: at.Epoch, First: at.Offset, TopicID: b.consumer.opened.IDs[partition.Topic]}
}

// leftOut is the offset up to which StartAtEnd skips a partition that has no position.
// A member is told only of its own lanes' positions, so the group knows better
// whether the partition is new to a topic that is being read.
func (b *Batches[T]) leftOut(partition conn.Partition) int64 {
	c := b.consumer
	claim := c.Claim(partition)
	switch {
	case claim != nil && claim.assignment.committed >= 0:
		return claim.assignment.committed
	case b.resumed[partition.Topic]:
		return 0
	case c.config.Group != "":
		return c.starts[partition]
	}
	return c.opened.Ends[partition]
}

func (b *Batches[T]) logStart(ctx context.Context, partition conn.Partition) (start int64, err error) {
	start, ok := b.logStarts[partition]
	if !ok {
		b.logStarts, err = b.consumer.logStarts(ctx)
		if start, ok = b.logStarts[partition]; !ok {
			return 0, cmp.Or(err, gale.Outage(fmt.Errorf("kafka: %v has no leader yet", partition)))
		}
	}
	delete(b.logStarts, partition) // it is good for now only
	if b.consumer.config.Group != "" {
		b.logStarts = nil // and the other partitions may come much later
	}
	return start, nil
}

func (b *Batches[T]) checkTopic(partition conn.Partition, position Position) error {
	if id := b.consumer.opened.IDs[partition.Topic]; id != "" && position.TopicID != "" && id != position.TopicID {
		return fmt.Errorf("%w: the stored offset is in another topic of that name, since deleted or in another cluster", conn.ErrLost)
	}
	return nil
}

// Reread fetches a stored batch again, and fails unless it is whole.
func (b *Batches[T]) Reread(ctx context.Context, name string, from, to Position) (part txn.Part[T, Position], err error) {
	partition, err := locate(name, from)
	if err == nil {
		_, err = locate(name, to)
	}
	if err != nil {
		return part, err
	}
	if from == (Position{}) {
		from.Offset = to.First
	}
	b.resumed[partition.Topic] = true
	var records []*kgo.Record
	if err = b.checkTopic(partition, to); err == nil {
		records, err = b.consumer.readRange(ctx, partition, from.Offset, to.place())
	}
	b.add(&part, records)
	if had, has := to.Records-from.Records, int64(len(part.Records)+len(part.Rejected)); err == nil && had != has {
		err = fmt.Errorf("%w: offsets %d to %d gave %d records and now give %d, because of compaction or a changed decoder", conn.ErrLost, from.Offset, to.Offset-1, had, has)
	}
	if errors.Is(err, conn.ErrLost) {
		err = fmt.Errorf("kafka: %v: an unfinished batch cannot be replayed: %w; %s", partition, err, b.consumer.remedy("to go on with what is there"))
	}
	part.End = to
	return part, err
}

// Committed counts a position as finished, for the lag and for the group's offsets.
func (b *Batches[T]) Committed(_ context.Context, name string, position Position) error {
	partition, err := locate(name, position)
	if err != nil {
		return err
	}
	b.committed[partition] = position.Offset
	b.consumer.noteStored(partition, position.Offset)
	if known, ok := b.cursors[partition]; !ok {
		b.resumed[partition.Topic] = true
	} else if known.claim != nil {
		known.claim.Finish(position.Offset)
	}
	return nil
}

// Close closes the consumer.
func (b *Batches[T]) Close() error { return b.consumer.Close() }
