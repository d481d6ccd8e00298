package txn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// log reads the state's topic on demand, each time from where it left off.
type log struct {
	connection conn.Settings
	partition  conn.Partition

	turn   chan struct{}
	client *kgo.Client
	next   int64
	view   view
}

func newLog(connection conn.Settings, topic string) *log {
	return &log{
		connection: connection, partition: conn.Partition{Topic: topic}, turn: make(chan struct{}, 1),
		view: view{map[txn.Lane]entry{}, map[txn.Lane]entry{}},
	}
}

func (l *log) record(key []byte, e entry) *kgo.Record {
	e.Version = formatVersion
	value, _ := json.Marshal(e) // an entry always encodes
	return &kgo.Record{Topic: l.partition.Topic, Key: key, Value: value, Context: Placed}
}

func (l *log) laneRecord(s txn.LaneState, deposed bool) *kgo.Record {
	e := entry{Lineage: s.Lineage, Epoch: s.Epoch, TxID: s.TxID, Deposed: deposed}
	for _, b := range s.Open {
		e.Open = append(e.Open, open{b.TxID, string(b.Metadata)})
	}
	return l.record(key(kindLane, s.Lane), e)
}

func (l *log) positionRecord(lane txn.Lane, move txn.Move) *kgo.Record {
	lane.Partition = move.Partition
	return l.record(key(kindPosition, lane), entry{Position: string(move.To)})
}

func (l *log) blanks(v *view, topology string) (records []*kgo.Record) {
	for kind, entries := range map[string]map[txn.Lane]entry{kindLane: v.lanes, kindPosition: v.positions} {
		for lane := range entries {
			if lane.Topology == topology {
				records = append(records, l.record(key(kind, lane), entry{}))
			}
		}
	}
	return records
}

func (l *log) close() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.client != nil {
		l.client.Close()
		l.client = nil
	}
}

// read catches up, and shows f the result. If settled is set it waits for the
// transactions that are open now, and so sees all that has been committed.
func (l *log) read(ctx context.Context, settled bool, f func(*view)) (err error) {
	edge, want, heldAt := conn.Stable, int64(-1), int64(-1)
	defer func() {
		if heldAt >= 0 && errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("waiting for the transaction at offset %d to end: %w; if that lasts for minutes the broker has lost its marker, as Kafka 4.3 and 4.4 can: look with kafka-transactions.sh find-hanging", heldAt, err)
		}
	}()
	if settled {
		edge = conn.End
	}
	for tries := 1; ; tries++ {
		if err := acquire(ctx, l.turn); err != nil {
			return err
		}
		if want < 0 {
			want, err = l.end(ctx, edge)
		}
		if err == nil {
			err = l.catchUp(ctx, want)
		}
		reached := err == nil && l.next >= want
		if reached {
			f(&l.view)
		} else if err == nil {
			heldAt = l.next
		}
		// The turn is given up while waiting: the claim that ends the open transaction needs it.
		if <-l.turn; reached || err != nil {
			return err
		}
		if err := backoff.Sleep(ctx, backoff.Delay(tries, 2*time.Millisecond, 200*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (l *log) end(ctx context.Context, edge conn.Edge) (end int64, err error) {
	if err := l.open(ctx); err != nil {
		return 0, err
	}
	ends, err := conn.ListOffsets(ctx, l.client, edge, l.partition.Topic)
	return ends[l.partition], err
}

// open needs the turn.
func (l *log) open(ctx context.Context) error {
	if l.client != nil {
		return nil
	}
	if _, err := l.connection.Options(); err != nil {
		return gale.Permanent(err)
	}
	client, err := l.connection.Dial(ctx, kgo.RequestRetries(2))
	if err != nil {
		return err
	}
	// Small segments let compaction keep what a new worker must read small.
	err = conn.EnsureTopic(ctx, client, l.partition.Topic, 1, map[string]string{"cleanup.policy": "compact"}, map[string]string{"segment.ms": "600000"})
	if err != nil {
		client.Close()
		if errors.Is(err, conn.ErrUnfit) {
			err = gale.Permanent(err)
		}
		return err
	}
	l.client = client
	return nil
}

func (l *log) catchUp(ctx context.Context, want int64) error {
	for l.next < want {
		records, next, err := conn.Fetch(ctx, l.client, l.partition, l.next, true)
		if errors.Is(err, kerr.OffsetOutOfRange) && l.next == 0 {
			var starts conn.Offsets
			starts, err = conn.ListOffsets(ctx, l.client, conn.Start, l.partition.Topic)
			next = starts[l.partition]
		}
		if err != nil || next <= l.next {
			return err
		}
		for _, r := range records {
			if r.Attrs.IsControl() {
				continue
			}
			if err := l.view.apply(r.Key, r.Value); err != nil {
				return gale.Permanent(fmt.Errorf("the record at offset %d cannot be read: %w", r.Offset, err))
			}
		}
		l.next = next
	}
	return nil
}
