package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafkaconn"
	"github.com/gale/gale/internal/kafkatxn"
	"github.com/gale/gale/txn"
)

// Store is a [txn.Store] whose transactions are Kafka's, so that what [Committer]
// writes takes effect exactly once for readers of committed records. It needs
// Kafka 2.5 or later. Several processes can share one.
//
// It differs from a database in that nobody waits for another process's open
// transaction: Claim aborts it, and a commit under the old claim is then refused.
type Store struct{ inner *kafkatxn.Store }

func init() {
	kafkatxn.Inside = func(store txn.Store) *kafkatxn.Store {
		if s, ok := store.(*Store); ok && s != nil {
			return s.inner
		}
		return nil
	}
}

// NewStore returns a store that keeps its state in a topic of its own. It connects
// when it is first used, and creates the topic, compacted and with one partition,
// if that is missing. Its transactional ids start with the topic's name.
func NewStore(connection Connection, topic string) *Store {
	return &Store{kafkatxn.New(kafkaconn.Settings(connection), topic)}
}

// Close disconnects. Call it after the topology's Run has returned.
func (s *Store) Close() error {
	s.inner.Close()
	return nil
}

// Claim implements [txn.Store].
func (s *Store) Claim(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	return s.inner.Claim(ctx, lane)
}

// Load implements [txn.Store].
func (s *Store) Load(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	return s.inner.Load(ctx, lane)
}

// Save implements [txn.Store].
func (s *Store) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	return s.inner.Save(ctx, claim, batch)
}

// Begin implements [txn.Store].
func (s *Store) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	return s.inner.Begin(ctx, commit)
}

// Lanes implements [txn.Store].
func (s *Store) Lanes(ctx context.Context, topology string) ([]txn.LaneState, error) {
	return s.inner.Lanes(ctx, topology)
}

// Reset implements [txn.Store].
func (s *Store) Reset(ctx context.Context, topology string) error {
	return s.inner.Reset(ctx, topology)
}

// Committer returns a committer, for [txn.AddCommitter], that writes a batch's values
// to a topic exactly once, for readers of committed records. The batch spout's
// store must be store, and the topic must be in the same cluster. Keys are spread
// over partitions as the Java client does it.
//
// A value that encode refuses, or whose record has a megabyte or more, goes to
// [txn.DeadLetters]. A record that the broker refuses ends the run, and its batch
// stays uncommitted.
func Committer[T any](store *Store, topic string, encode func(T) (Record, error)) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		err := errors.Join(need(store != nil, "no store; make one with NewStore"), need(topic != "", "no topic; name the one to write to"),
			need(encode != nil, "no encoder; use Raw, EncodeJSON or your own"))
		if err == nil && task.Index == 0 {
			err = store.inner.Open(task.Context(), topic)
		}
		if err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		return func(txn.Attempt) txn.Committer[T, gale.None] {
			return &producing[T]{store: store.inner, topic: topic, encode: encode}
		}, nil
	}
}

type producing[T any] struct {
	store   *kafkatxn.Store
	topic   string
	encode  func(T) (Record, error)
	records []*kgo.Record
	spare   []kgo.Record // allocated in bulk
}

func (*producing[T]) CommitPhase() {}

func (p *producing[T]) Execute(ctx context.Context, in T, out *gale.Emitter[gale.None]) error {
	r, err := p.encode(in)
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + 8
	}
	if err == nil && size > kafkatxn.MaxRecordBytes {
		err = fmt.Errorf("its record has %d bytes, and a transaction takes %d at most", size, kafkatxn.MaxRecordBytes)
	}
	if errors.Is(err, ErrSkip) {
		return nil
	} else if err != nil {
		return txn.Reject(ctx, out, gale.DeadLetter{Value: in, Cause: unencodable(err), Attempts: 1})
	}
	if len(p.spare) == 0 {
		p.spare = make([]kgo.Record, min(len(p.records)+8, 512))
	}
	record := &p.spare[0]
	r.fill(record)
	record.Topic, p.spare, p.records = p.topic, p.spare[1:], append(p.records, record)
	return nil
}

func (p *producing[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	return p.store.Produce(ctx, p.records, out.Extend)
}
