package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
	"github.com/gale/gale/internal/kafka/relay"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

// batchSender is the committer that writes a batch's crossing tuples in its Kafka transaction, or to its outbox.
type batchSender struct {
	packer *packer
	sorter *sorter
	write  writer
}

func (w *worker) newBatchSenders(task gale.Task, c *crossing, stage string) (func(txn.Attempt) batchSender, error) {
	if err := w.awaitSetUp(task); err != nil {
		return nil, err
	}
	write, limit, err := w.openWriter(task, c, stage)
	return func(a txn.Attempt) batchSender {
		return batchSender{newPacker(c, limit, int(a.TxID)), new(sorter), write}
	}, err
}

type writer func(context.Context, *gale.Emitter[gale.None], []*kgo.Record) error

func (w *worker) openWriter(task gale.Task, c *crossing, stage string) (writer, conn.Limit, error) {
	if w.usesOutbox(stage) {
		box, err := relay.Open(task, relay.Config{Connection: w.connection, Topic: c.topic, StateTopic: w.app + ".outbox", Lossless: true})
		if err != nil {
			return nil, 0, fmt.Errorf("cluster: %w", err)
		}
		return func(ctx context.Context, out *gale.Emitter[gale.None], records []*kgo.Record) error {
			return box.Post(ctx, out, records)
		}, box.Limit, nil
	}
	store := inKafka(w.storeOf(stage))
	limit, err := store.Open(task, c.topic)
	if err != nil {
		return nil, 0, fmt.Errorf("cluster: the stage's store, which must be in the same Kafka cluster: %w", err)
	}
	return func(ctx context.Context, out *gale.Emitter[gale.None], records []*kgo.Record) error {
		return store.Produce(ctx, records, out.Extend)
	}, limit, nil
}

func (batchSender) Contained() bool { return true }

func (s batchSender) Execute(_ context.Context, in departure, _ *gale.Emitter[gale.None]) error {
	partition, frame, err := s.packer.encode(in)
	if err != nil {
		return err
	}
	if len(frame.Value) > s.packer.maxBytes {
		return gale.Permanent(fmt.Errorf("cluster: a value for %q has %d bytes, and at most %d can cross; reject such records upstream, or raise max.message.bytes of topic %q",
			s.packer.bolt, len(frame.Value), s.packer.maxBytes, s.packer.topic))
	}
	if stamp, stamped := event.StampOf(in.value); stamped && s.packer.stateful {
		s.sorter.add(stamp, partition, frame)
	} else {
		s.packer.add(partition, frame)
	}
	return nil
}

func (s batchSender) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	s.sorter.packInto(s.packer)
	if mark := txnrun.MarkOf(ctx); mark != nil && s.packer.timed {
		frame := wire.Frame{Edge: len(s.packer.edges), Value: mark.Encode()}
		for partition := range s.packer.partitions {
			s.packer.add(partition, frame)
		}
	}
	var records []*kgo.Record
	for _, k := range s.packer.take() {
		r := s.packer.record(k)
		r.Context, records = kafkatxn.Placed, append(records, r)
	}
	return s.write(ctx, out, records)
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
			if f.Edge == len(c.edges) {
				mark, err := txnrun.DecodeMark(f.Value)
				if part.Records = append(part.Records, arrival{edge: markEdge, value: mark}); err != nil {
					r.unreadable = fmt.Errorf("cluster: the record %s/%d@%d cannot be read: %w", record.Topic, record.Partition, record.Offset, err)
				}
				continue
			}
			value, err := decode(f)
			task := record.Partition % int32(c.tasks)
			if err != nil {
				r.unreadable = fmt.Errorf("%w, in the record %s/%d@%d (%.100q); fix the codec", err, record.Topic, record.Partition, record.Offset, f.Value)
				return
			}
			if check != nil {
				r.unreadable = cmp.Or(r.unreadable, check(f.Edge, value))
			}
			if key := c.edges[f.Edge].key; c.stateful && c.tasks > 1 && key != nil {
				task = int32(key(value).Owner(c.tasks)) // as its state is shared out
			}
			part.Records = append(part.Records, arrival{edge: int32(f.Edge), task: task, value: value})
		}
		const arrivalBytes = 48
		part.Bytes += len(frames) * arrivalBytes
	}).Packed()
	return r, nil
}

// markEdge is the edge of an arrival that is a mark, which no bolt gets.
const markEdge = -1

func marksIn(records any) (marks []txnrun.Mark) {
	for _, a := range records.([]arrival) {
		if a.edge == markEdge {
			marks = append(marks, a.value.(txnrun.Mark))
		}
	}
	return marks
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
