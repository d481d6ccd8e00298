package cluster

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/internal/kafka/read"
)

// handover is the longest wait for the open tuples of a partition that is to move.
const handover = 10 * time.Second

// openConsumer does not join the group yet.
func (w *worker) openConsumer(task gale.Task, c *crossing, wake func()) (*read.Consumer, error) {
	if err := w.awaitSetUp(task); err != nil {
		return nil, err
	}
	consumer, err := read.Open(task.Context(), read.Config{
		Connection: w.connection, Topics: []string{c.topic}, Group: c.topic, Trim: true, AllowLoss: w.connection.AllowLostState,
		SessionTimeout: w.sessionTimeout, Handover: handover, AwaitRelease: !c.batched,
		Logger: task.Logger, Report: task.ReportError, Wake: wake,
		Lag: func(lag int64) { task.SetGauge(gale.GaugeLag, float64(lag)) },
	})
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	return consumer, nil
}

// receiver is the spout that reads a plain crossing's topic. Each tuple is a
// message of its own, so one that fails is retried, or put aside, alone.
type receiver struct {
	*crossing
	decode   func(wire.Frame) (any, error)
	consumer *read.Consumer
	owners   *owners
	wake     read.Signal
	stopping context.Context // the one given to Run

	turn    int
	current *received // the pack that is being emitted
	frames  []wire.Frame
	check   func(edge int, value any) error // or nil
	emitted int                             // of the frames
}

// received is a pack with tuples that are not acked yet.
type received struct {
	from   *ownedPartition
	offset int64
	open   int
}

// tupleID prints as topic/partition@offset#index.
type tupleID struct {
	pack  *received
	index int
}

func (id tupleID) String() string {
	return fmt.Sprintf("%v@%d#%d", id.pack.from.claim.Partition, id.pack.offset, id.index)
}

type arrivals = gale.SpoutOutput[arrival, tupleID]

func (w *worker) newReceiver(task gale.Task, c *crossing) (r *receiver, err error) {
	r = &receiver{crossing: c, decode: c.newDecoder(), owners: w.owners[c.bolt], wake: read.NewSignal(), stopping: w.ctx}
	if r.consumer, err = w.openConsumer(task, c, func() { r.wake.Send(); r.owners.changed.Send() }); err != nil {
		return nil, err
	}
	task.SetDefault(gale.Retry(gale.RetryPolicy{}))
	r.owners.start(task, r.consumer, r.wake)
	return r, nil
}

func (r *receiver) Next(_ context.Context, out *arrivals) error {
	if err := r.consumer.Start(); err != nil {
		return err
	}
	if r.current != nil && r.current.from.gone.Load() {
		r.current = nil
	}
	for room := out.Room(); room > 0; {
		if r.current == nil {
			if found, err := r.nextPack(); err != nil {
				return err
			} else if !found {
				out.WakeOn(r.wake)
				return r.consumer.Err()
			}
		}
		n, err := r.emit(out, room)
		if err != nil {
			return err
		}
		room -= n
	}
	return nil
}

// nextPack takes from each partition in turn.
func (r *receiver) nextPack() (found bool, err error) {
	const maxQueue = 1 << 16 // packs behind one that is stuck
	held := r.owners.current()
	for range held {
		r.turn = (r.turn + 1) % len(held)
		h := held[r.turn]
		if h.queue.Len() >= maxQueue {
			continue
		}
		records, next, err := h.claim.Take(1)
		if err != nil {
			return false, err
		}
		if found = len(records) > 0 && !records[0].Attrs.IsControl(); found {
			if r.frames, err = r.unpack(r.frames[:0], records[0]); err != nil {
				return false, err
			}
			r.current, r.emitted = &received{h, records[0].Offset, len(r.frames)}, 0
			r.check = r.keyCheck(records[0], r.consumer)
			h.queue.Add(records[0].Offset)
		}
		h.queue.Pass(next)
		if h.claim.Finish(h.queue.Position()); found {
			return true, nil
		}
	}
	return false, nil
}

func (r *receiver) emit(out *arrivals, limit int) (int, error) {
	k, from := r.current, r.emitted
	r.emitted += min(limit, len(r.frames)-from)
	for i := from; i < r.emitted; i++ {
		f := r.frames[i]
		value, err := r.decode(f)
		if err != nil {
			out.Reject(bytes.Clone(f.Value), tupleID{k, i}, err)
			continue
		}
		if r.check != nil {
			if err := r.check(f.Edge, value); err != nil {
				r.current = nil // it stays open, so nothing is committed past it
				return 0, err
			}
		}
		out.Emit(arrival{int32(f.Edge), int32(k.from.task), value, k.from}, tupleID{k, i})
	}
	if r.emitted == len(r.frames) {
		r.current = nil
	}
	return r.emitted - from, nil
}

func (r *receiver) Ack(id tupleID) {
	k := id.pack
	// A retry that was dropped is acked too, so nothing counts once the partition has gone.
	if k.open--; k.open == 0 && !k.from.gone.Load() && k.from.queue.Finish(k.offset) {
		k.from.claim.Finish(k.from.queue.Position())
	}
}

// Fail is only called when the run stops. The committed offset stays before the pack.
func (r *receiver) Fail(tupleID, error) {}

func (r *receiver) Activate(context.Context, *arrivals) error { return nil }

// Deactivate finishes the pack at a stop, or the next owner would repeat its first part.
func (r *receiver) Deactivate(_ context.Context, out *arrivals) error {
	if r.current != nil && r.stopping.Err() != nil {
		_, err := r.emit(out, len(r.frames))
		return err
	}
	return nil
}

func (r *receiver) Close() error {
	r.owners.stop()
	return r.consumer.Close()
}
