package txn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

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

	turn     chan struct{}
	logger   *slog.Logger
	*reading // nil until it is opened
}

// reading is what is known of the topic since the log was opened.
type reading struct {
	client   *kgo.Client
	id       string // the topic's
	start    int64  // its oldest offset
	verified time.Time
	next     int64
	view     view

	marks       map[string]conn.Mark // by topology
	admitted    map[string]bool      // the topology's state is whole, or the user has accepted its loss
	marked      map[string]bool      // no further mark is needed
	marksDenied error                // why the user cannot keep marks
}

func newLog(connection conn.Settings, topic string) *log {
	return &log{connection: connection, partition: conn.Partition{Topic: topic}, turn: make(chan struct{}, 1), logger: slog.Default()}
}

// with calls f on the open log, under the turn.
func (l *log) with(ctx context.Context, f func() error) error {
	if err := acquire(ctx, l.turn); err != nil {
		return err
	}
	defer func() { <-l.turn }()
	if err := l.open(ctx, l.connection.AllowLostState); err != nil {
		return err
	}
	return f()
}

func (l *log) record(kind string, lane txn.Lane, e entry) *kgo.Record {
	switch e.Version = 1; kind {
	case kindShape:
		e.Version = 2
	case kindOutbox, kindParcel:
		e.Version = 3
	}
	value, _ := json.Marshal(e) // an entry always encodes
	return &kgo.Record{Topic: l.partition.Topic, Key: key(kind, lane), Value: value, Context: Placed}
}

func (l *log) laneRecord(s txn.LaneState, deposed bool) *kgo.Record {
	e := entry{Lineage: s.Lineage, Epoch: s.Epoch, TxID: s.TxID, Deposed: deposed}
	for _, b := range s.Open {
		e.Open = append(e.Open, open{b.TxID, string(b.Metadata)})
	}
	return l.record(kindLane, s.Lane, e)
}

func (l *log) positionRecord(lane txn.Lane, move txn.Move) *kgo.Record {
	lane.Partition = move.Partition
	return l.record(kindPosition, lane, entry{Position: string(move.To)})
}

func (l *log) close() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.reading != nil {
		l.client.Close()
		l.reading = nil
	}
}

// read catches up, and shows f the result. If settled is set it waits for the
// transactions that are open now, and so sees all that has been committed. It
// fails if the state of the topology, unless that is "", is lost.
func (l *log) read(ctx context.Context, topology string, settled bool, f func(*view)) (err error) {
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
		reached := false
		// The turn is given up while waiting: the claim that ends the open transaction needs it.
		err := l.with(ctx, func() (err error) {
			if want < 0 {
				if want, err = l.verify(ctx, edge); err != nil {
					return err
				}
			}
			if err := cmp.Or(l.admit(topology, want), l.catchUp(ctx, want)); err != nil {
				return err
			}
			if reached = l.next >= want; reached {
				f(&l.view)
			} else {
				heldAt = l.next
			}
			return nil
		})
		if reached || err != nil {
			return err
		}
		if err := backoff.Sleep(ctx, backoff.Delay(tries, 2*time.Millisecond, 200*time.Millisecond)); err != nil {
			return err
		}
	}
}

// open needs the turn. With mayBeLost it makes the topic anew even if there has been one.
func (l *log) open(ctx context.Context, mayBeLost bool) (err error) {
	if l.reading != nil {
		return nil
	}
	if _, err := l.connection.Options(); err != nil {
		return gale.Permanent(err)
	}
	client, err := l.connection.Admin(ctx)
	if err != nil {
		return err
	}
	l.reading = &reading{client: client, view: newView(), admitted: map[string]bool{}, marked: map[string]bool{}}
	defer func() {
		if err != nil {
			client.Close()
			l.reading = nil
		}
	}()
	if err := l.readMarks(ctx); err != nil {
		return err
	}
	if !mayBeLost {
		if err := l.checkNotDeleted(ctx); err != nil {
			return err
		}
	}
	topic := conn.Topic{
		Name: l.partition.Topic, Partitions: 1, Needed: conn.Compacted, Trusting: l.connection.AllowLostState, Logger: l.logger,
		Liked: map[string]string{"segment.ms": "600000"}, // so that compaction keeps what a new worker must read small
	}
	if err := topic.Ensure(ctx, client); err != nil {
		return err
	}
	found, err := conn.CheckTopics(ctx, client, conn.Start, topic.Name)
	l.id, l.start, l.next = found.IDs[topic.Name], found.Ends[l.partition], found.Ends[l.partition]
	return err
}

func (l *log) catchUp(ctx context.Context, want int64) error {
	for l.next < want {
		records, next, err := conn.Fetch(ctx, l.client, l.partition, l.next, true)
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
