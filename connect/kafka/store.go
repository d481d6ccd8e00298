package kafka

import (
	"context"

	"github.com/gale/gale/internal/kafka/conn"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/txn"
)

// Store is a [txn.Store] whose transactions are Kafka's, so that what [Committer]
// writes takes effect exactly once for readers of committed records. It needs
// Kafka 2.5 or later. Several processes can share one.
//
// It differs from a database in that nobody waits for another process's open
// transaction: Claim aborts it, and a commit under the old claim is then refused.
type Store kafkatxn.Store

func (s *Store) inner() *kafkatxn.Store { return (*kafkatxn.Store)(s) }

// NewStore returns a store that keeps its state in a topic of its own. It connects
// when it is first used, and creates the topic, compacted and with one partition,
// at the first run. A second topic, whose name ends in .marks, shows that there has
// been one: if the state is gone, a run ends with [ErrLost]. Its transactional ids
// start with the topic's name.
func NewStore(connection Connection, topic string) *Store {
	return (*Store)(kafkatxn.New(conn.Settings(connection), topic))
}

// Close disconnects. Call it after the topology's Run has returned.
func (s *Store) Close() error {
	s.inner().Close()
	return nil
}

// Claim implements [txn.Store].
func (s *Store) Claim(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	return s.inner().Claim(ctx, lane)
}

// Load implements [txn.Store].
func (s *Store) Load(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	return s.inner().Load(ctx, lane)
}

// Save implements [txn.Store].
func (s *Store) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	return s.inner().Save(ctx, claim, batch)
}

// Begin implements [txn.Store].
func (s *Store) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	return s.inner().Begin(ctx, commit)
}

// Lanes implements [txn.Store].
func (s *Store) Lanes(ctx context.Context, topology string) ([]txn.LaneState, error) {
	return s.inner().Lanes(ctx, topology)
}

// Reset implements [txn.Store].
func (s *Store) Reset(ctx context.Context, topology string) error {
	return s.inner().Reset(ctx, topology)
}

// Spouts implements [txn.ShapeStore].
func (s *Store) Spouts(ctx context.Context) ([]txn.SpoutState, error) { return s.inner().Spouts(ctx) }

// SaveShape implements [txn.ShapeStore].
func (s *Store) SaveShape(ctx context.Context, spout txn.Lane, shape []byte) error {
	return s.inner().SaveShape(ctx, spout, shape)
}

// Rename implements [txn.ShapeStore].
func (s *Store) Rename(ctx context.Context, from, to txn.Lane) error {
	return s.inner().Rename(ctx, from, to)
}
