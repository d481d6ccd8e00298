// Package relay makes a Kafka topic the destination of an outbox.
//
// Each outbox is a lane in a Kafka store, whose one position is the outbox's mark. So
// the mark commits with the records, and a claim fences the outbox's former relay.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

// These name the lanes and their position, and must never change.
const (
	topology = "outbox"
	position = "delivered"
)

// Config says where to deliver.
type Config struct {
	Connection conn.Settings
	Topic      string
	// StateTopic has the marks, and begins the transactional ids. The default is the topic's name and ".outbox".
	StateTopic string
	// Lossless has a record that the broker refuses tried again, and not made a dead letter.
	Lossless bool
	// Letters says that the records are dead letters, which are cut to fit the topic.
	Letters bool
}

// Destination is called in a committer's prepare. It checks the topic, and returns its limit too.
func Destination(task gale.Task, config Config) (outbox.Destination, conn.Limit, error) {
	store := kafkatxn.New(config.Connection, cmp.Or(config.StateTopic, config.Topic+".outbox"))
	txn.OnClose(task, func() error { store.Close(); return nil })
	limit, err := store.Open(task, config.Topic)
	return outbox.Destination{
		Name: "Kafka topic " + config.Topic,
		Connect: func(ctx context.Context, id string) (outbox.Session, error) {
			state, err := store.Claim(ctx, txn.Lane{Topology: topology, Spout: id})
			if err != nil {
				return nil, err
			}
			return &session{config: config, store: store, claim: state.Claim, txid: state.TxID, mark: string(state.Positions[position])}, nil
		},
	}, limit, err
}

// Box is an outbox for a committer that makes its own records.
type Box struct {
	Limit conn.Limit // the topic's, at Open
	box   *outbox.Box
}

// Open is [outbox.Open] for a topic.
func Open(task gale.Task, config Config, options ...outbox.Option) (*Box, error) {
	to, limit, err := Destination(task, config)
	if err != nil {
		return nil, err
	}
	box, err := outbox.Open(task, to, options...)
	return &Box{limit, box}, err
}

// Post is [outbox.Batch.Post] for some records, which keep their order. One that is [kafkatxn.Placed] keeps its partition.
func (b *Box) Post(ctx context.Context, out gale.AnyEmitter, records []*kgo.Record) error {
	batch := b.box.NewBatch()
	for _, r := range records {
		batch.Add(EffectOf(r))
	}
	return batch.Post(ctx, out)
}

type session struct {
	config Config
	store  *kafkatxn.Store
	claim  txn.Claim
	txid   int64
	mark   string

	records  []kgo.Record // reused after a commit, when the client is done with them
	pointers []*kgo.Record
}

func (s *session) Mark() string { return s.mark }
func (s *session) Close()       { s.store.Release(s.claim.Lane) }

func (s *session) Deliver(ctx context.Context, effects []outbox.Effect, mark string) (map[int]error, error) {
	records, err := s.recordsOf(effects)
	if err != nil {
		return nil, err
	}
	refusal := s.send(ctx, records, mark)
	switch {
	case !errors.Is(refusal, txn.ErrIsolate):
		return nil, refusal
	case s.config.Lossless:
		return nil, gale.Outage(refusal)
	}
	// Loading aborts the transaction, which would hold up the topic's readers meanwhile.
	if _, err := s.store.Load(ctx, s.claim.Lane); err != nil {
		return nil, err
	}
	records, _ = s.recordsOf(effects) // the client has changed the first
	refused, err := s.store.Refusals(ctx, s.claim.Lane, records, s.config.Letters, func() {})
	if len(refused) > 0 {
		return refused, nil // those found before a timeout are progress
	} else if err != nil {
		return nil, err
	}
	if err = s.send(ctx, records, mark); errors.Is(err, txn.ErrIsolate) {
		err = gale.Outage(err)
	}
	return nil, err
}

func (s *session) send(ctx context.Context, records []*kgo.Record, mark string) error {
	move := txn.Move{Partition: position, From: []byte(s.mark), To: []byte(mark)}
	err := s.store.Send(ctx, txn.Commit{Claim: s.claim, TxID: s.txid + 1, Moves: []txn.Move{move}}, records)
	if err != nil {
		s.records, s.pointers = nil, nil
		return err
	}
	s.txid, s.mark = s.txid+1, mark
	clear(records)
	clear(s.records[:len(records)])
	return nil
}

func (s *session) recordsOf(effects []outbox.Effect) ([]*kgo.Record, error) {
	if len(s.records) < len(effects) {
		s.records, s.pointers = make([]kgo.Record, len(effects)), make([]*kgo.Record, len(effects))
	}
	for i := range effects {
		s.pointers[i], s.records[i].Topic = &s.records[i], s.config.Topic
		if err := fill(&s.records[i], &effects[i]); err != nil {
			return nil, gale.Permanent(fmt.Errorf("kafka: a record in the outbox cannot be read: %w", err))
		}
	}
	return s.pointers[:len(effects)], nil
}
