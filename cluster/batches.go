package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/internal/kafka/read"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/txn"
)

// batchSender is the committer that writes a batch's crossing tuples in its Kafka transaction.
type batchSender struct {
	store  *kafkatxn.Store
	packer *packer
}

func (w *worker) newBatchSenders(task gale.Task, c *crossing, store *kafkatxn.Store) (func(txn.Attempt) batchSender, error) {
	if err := w.awaitSetUp(task); err != nil {
		return nil, err
	}
	limit, err := store.Open(task, c.topic)
	if err != nil {
		return nil, fmt.Errorf("cluster: the stage's store, which must be in the same Kafka cluster: %w", err)
	}
	return func(a txn.Attempt) batchSender { return batchSender{store, newPacker(c, limit, int(a.TxID))} }, nil
}

func (s batchSender) Execute(_ context.Context, in departure, _ *gale.Emitter[gale.None]) error {
	partition, frame, err := s.packer.encode(in)
	if err != nil {
		return err
	}
	if len(frame.Value) > s.packer.maxBytes {
		return gale.Permanent(fmt.Errorf("cluster: a value for %q has %d bytes, and at most %d can cross; reject such records upstream, or raise max.message.bytes of topic %q",
			s.packer.bolt, len(frame.Value), s.packer.maxBytes, s.packer.topic))
	}
	s.packer.add(partition, frame)
	return nil
}

func (s batchSender) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	var records []*kgo.Record
	for _, k := range s.packer.take() {
		r := s.packer.record(k)
		r.Context, records = kafkatxn.Placed, append(records, r)
	}
	return s.store.Produce(ctx, records, out.Extend)
}

type arrivedPart = txn.Part[arrival, read.Position]

// batchReceiver is the source of the stage after a crossing.
type batchReceiver struct {
	*read.Lanes[arrival]
	unreadable error // it ends the run, so that nothing is committed past the record
}

func (w *worker) newBatchReceiver(task gale.Task, c *crossing) (*batchReceiver, error) {
	consumer, err := w.openConsumer(task, c, func() {})
	if err != nil {
		return nil, err
	}
	r, decode := new(batchReceiver), c.newDecoder()
	var frames []wire.Frame
	r.Lanes = read.NewLanes(consumer, func(record *kgo.Record, part *arrivedPart) {
		var err error
		if frames, err = c.unpack(frames[:0], record); err != nil {
			r.unreadable = err
		}
		check := c.keyCheck(record, consumer)
		for _, f := range frames {
			value, err := decode(f)
			if err != nil {
				r.unreadable = fmt.Errorf("%w, in the record %s/%d@%d (%.100q); fix the codec", err, record.Topic, record.Partition, record.Offset, f.Value)
			} else if check != nil {
				r.unreadable = cmp.Or(r.unreadable, check(f.Edge, value))
			}
			part.Records = append(part.Records, arrival{edge: int32(f.Edge), task: record.Partition % int32(c.tasks), value: value})
		}
		const arrivalBytes = 48
		part.Bytes += len(frames) * arrivalBytes
	}).Packed()
	return r, nil
}

func (r *batchReceiver) checked(part arrivedPart, err error) (arrivedPart, error) {
	if r.unreadable != nil {
		return arrivedPart{}, r.unreadable
	}
	return part, err
}

func (r *batchReceiver) Read(ctx context.Context, partition string, from read.Position, limit int) (arrivedPart, error) {
	return r.checked(r.Lanes.Read(ctx, partition, from, limit))
}

func (r *batchReceiver) Reread(ctx context.Context, partition string, from, to read.Position) (arrivedPart, error) {
	return r.checked(r.Lanes.Reread(ctx, partition, from, to))
}
