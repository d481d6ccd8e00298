package kafka

import (
	"context"

	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/txn"
)

var _ txn.OutboxStore = (*Store)(nil)

// OpenOutbox implements [txn.OutboxStore]. The backlog is in the store's topic, and in each worker's memory.
func (s *Store) OpenOutbox(ctx context.Context, claim txn.Claim, name string) error {
	return s.inner().OpenOutbox(ctx, claim, name)
}

// Outboxes implements [txn.OutboxStore].
func (s *Store) Outboxes(ctx context.Context, topology string) ([]txn.Outbox, error) {
	return s.inner().Outboxes(ctx, topology)
}

// Parcels implements [txn.OutboxStore].
func (s *Store) Parcels(ctx context.Context, outbox string, after int64, limit int) ([]txn.Parcel, error) {
	return s.inner().Parcels(ctx, outbox, after, limit)
}

// Settle implements [txn.OutboxStore].
func (s *Store) Settle(ctx context.Context, claim txn.Claim, outbox string, changes []txn.ParcelChange) error {
	return s.inner().Settle(ctx, claim, outbox, changes)
}

// MaxEffectBytes implements [txn.OutboxStore].
func (s *Store) MaxEffectBytes() int { return kafkatxn.MaxEffectBytes }
