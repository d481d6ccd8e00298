package kafkatxn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafkaconn"
	"github.com/gale/gale/txn"
)

// A record's key is the JSON array [kind, topology, spout, partition], and its value an entry.
const (
	formatVersion = 1
	kindLane      = "lane"
	kindPosition  = "position"
)

// entry with nothing but a version erases its key. A tombstone would not do: a reader can miss one.
type entry struct {
	Version int    `json:"version"`
	Lineage string `json:"lineage,omitempty"`
	Epoch   int64  `json:"epoch,omitempty"`
	TxID    int64  `json:"txid,omitempty"`
	Open    []open `json:"open,omitempty"`
	// Deposed says that nobody has claimed the lane since a rival fenced it.
	Deposed  bool   `json:"deposed,omitempty"`
	Position string `json:"position,omitempty"`
}

type open struct {
	TxID     int64  `json:"txid"`
	Metadata string `json:"metadata"`
}

func key(kind string, lane txn.Lane) []byte {
	encoded, _ := json.Marshal([]string{kind, lane.Topology, lane.Spout, lane.Partition}) // strings always encode
	return encoded
}

func spoutOf(lane txn.Lane) txn.Lane { return txn.Lane{Topology: lane.Topology, Spout: lane.Spout} }

// view is the topic's content.
type view struct {
	lanes     map[txn.Lane]entry
	positions map[txn.Lane]entry // the key's partition is the source's
}

func (v *view) apply(key, value []byte) error {
	var name []string
	var e entry
	err := errors.Join(json.Unmarshal(value, &e), json.Unmarshal(key, &name))
	if e.Version > formatVersion {
		return fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale", e.Version, formatVersion)
	}
	if err != nil || e.Version < 1 || len(name) != 4 || name[0] != kindLane && name[0] != kindPosition || min(e.Epoch, e.TxID) < 0 {
		return errors.New("it is damaged, or not gale's; give the store a topic of its own")
	}
	entries, lane := v.lanes, txn.Lane{Topology: name[1], Spout: name[2], Partition: name[3]}
	if name[0] == kindPosition {
		entries = v.positions
	}
	if entries[lane] = e; e.Epoch == 0 && e.Position == "" {
		delete(entries, lane)
	}
	return nil
}

func (v *view) state(lane txn.Lane, inherited map[string][]byte) txn.LaneState {
	e := v.lanes[lane]
	state := txn.LaneState{Claim: txn.Claim{Lane: lane, Lineage: e.Lineage, Epoch: e.Epoch}, TxID: e.TxID, Positions: map[string][]byte{}}
	for _, b := range e.Open {
		state.Open = append(state.Open, txn.OpenBatch{TxID: b.TxID, Metadata: []byte(b.Metadata)})
	}
	maps.Copy(state.Positions, inherited)
	for of, e := range v.positions {
		if spoutOf(of) == spoutOf(lane) {
			state.Positions[of.Partition] = []byte(e.Position)
		}
	}
	return state
}

// rivals lists the lanes that may be running and move positions that this one does.
func (v *view) rivals(lane txn.Lane) (rivals []txn.Lane) {
	for other, e := range v.lanes {
		if spoutOf(other) == spoutOf(lane) && (other.Partition == "") != (lane.Partition == "") && !e.Deposed {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

func cloneState(s txn.LaneState) txn.LaneState {
	s.Open, s.Positions = slices.Clone(s.Open), maps.Clone(s.Positions)
	for i, b := range s.Open {
		s.Open[i].Metadata = bytes.Clone(b.Metadata)
	}
	return s
}

// log reads the state's topic on demand, each time from where it left off.
type log struct {
	connection kafkaconn.Settings
	partition  kafkaconn.Partition

	turn   chan struct{}
	client *kgo.Client
	next   int64
	view   view
}

func newLog(connection kafkaconn.Settings, topic string) *log {
	return &log{
		connection: connection, partition: kafkaconn.Partition{Topic: topic}, turn: make(chan struct{}, 1),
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
func (l *log) read(ctx context.Context, settled bool, f func(*view)) error {
	edge, want := kafkaconn.Stable, int64(-1)
	if settled {
		edge = kafkaconn.End
	}
	for tries := 1; ; tries++ {
		if err := acquire(ctx, l.turn); err != nil {
			return err
		}
		var err error
		if want < 0 {
			want, err = l.end(ctx, edge)
		}
		if err == nil {
			err = l.catchUp(ctx, want)
		}
		reached := err == nil && l.next >= want
		if reached {
			f(&l.view)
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

func (l *log) end(ctx context.Context, edge kafkaconn.Edge) (end int64, err error) {
	if l.client == nil {
		if err := l.open(ctx); err != nil {
			return 0, err
		}
	}
	ends, err := kafkaconn.ListOffsets(ctx, l.client, edge, l.partition.Topic)
	return ends[l.partition], err
}

// Open creates the store's topic if need be, and makes sure that another exists. It does not wait for an outage.
func (s *Store) Open(ctx context.Context, topic string) error {
	if err := acquire(ctx, s.log.turn); err != nil {
		return err
	}
	defer func() { <-s.log.turn }()
	if s.log.client == nil {
		if err := s.log.open(ctx); err != nil {
			return err
		}
	}
	_, err := kafkaconn.CheckTopics(ctx, s.log.client, kafkaconn.End, topic)
	return err
}

func (l *log) open(ctx context.Context) error {
	if _, err := l.connection.Options(); err != nil {
		return gale.Permanent(err)
	}
	client, err := l.connection.Dial(ctx, kgo.RequestRetries(2))
	if err != nil {
		return err
	}
	// Small segments let compaction keep what a new worker must read small.
	err = kafkaconn.EnsureTopic(ctx, client, l.partition.Topic, 1, map[string]string{"cleanup.policy": "compact"}, map[string]string{"segment.ms": "600000"})
	if err != nil {
		client.Close()
		if errors.Is(err, kafkaconn.ErrUnfit) {
			err = gale.Permanent(err)
		}
		return err
	}
	l.client = client
	return nil
}

func (l *log) catchUp(ctx context.Context, want int64) error {
	for l.next < want {
		records, next, err := kafkaconn.Fetch(ctx, l.client, l.partition, l.next, true)
		if errors.Is(err, kerr.OffsetOutOfRange) && l.next == 0 {
			var starts kafkaconn.Offsets
			starts, err = kafkaconn.ListOffsets(ctx, l.client, kafkaconn.Start, l.partition.Topic)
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
