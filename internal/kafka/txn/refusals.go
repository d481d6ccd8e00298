package txn

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

// Refusals finds the records, all of one topic, that the broker refuses, and returns
// the causes by index. The broker only ever refuses whole batches, and that spoils
// their transaction. So it tries halves of halves, in transactions of its own that it
// aborts. Dead letters are cut to fit.
func (s *Store) Refusals(ctx context.Context, lane txn.Lane, records []*kgo.Record, letters bool, progress func()) (map[int]error, error) {
	search := &search{writer: writer{store: s, lane: lane}, records: records, letters: letters, progress: progress, found: map[int]error{}}
	defer search.disconnect()
	if len(records) == 0 {
		return nil, nil
	}
	return search.found, s.explain(search.among(ctx, 0, len(records)))
}

type search struct {
	writer
	records  []*kgo.Record
	letters  bool
	progress func()
	found    map[int]error
	culprits int // those found, and the letters that were cut
}

func (s *search) among(ctx context.Context, from, to int) error {
	records, before := s.records[from:to], s.culprits
	topic := records[0].Topic
	refusal, err := s.try(ctx, records)
	if refusal == nil || err != nil {
		return err
	}
	if len(records) == 1 {
		if s.culprits++; s.letters && conn.IsTooLarge(refusal) && s.store.limit(topic).Cut(records[0]) {
			return s.among(ctx, from, to)
		}
		s.found[from] = conn.ExplainRefusal(topic, refusal)
		return nil
	}
	middle := (from + to) / 2
	if err := s.among(ctx, from, middle); err != nil {
		return err
	}
	if err := s.among(ctx, middle, to); err != nil {
		return err
	}
	if s.culprits == before && conn.IsTooLarge(refusal) {
		// They are too large only together, so the limit was a guess or has been lowered.
		size := 0
		for _, r := range records {
			size += conn.Size(r)
		}
		s.store.limits.Store(topic, min(s.store.limit(topic), conn.Limit(min(size, conn.MaxLimit)/2)))
		s.store.wide.Store(true)
	}
	return nil
}

func (s *search) try(ctx context.Context, records []*kgo.Record) (refusal, err error) {
	if s.client == nil {
		if err := s.dial(ctx, s.transactionalID()+".try", true); err != nil {
			return nil, err
		}
	}
	copies := make([]*kgo.Record, len(records)) // the client changes what it is given
	for i, r := range records {
		copies[i] = new(*r)
	}
	tx := &Tx{writer: &s.writer, client: s.client}
	tx.note = func(_ *kgo.Record, err error) {
		if err != nil {
			tx.sent.once.Do(func() { tx.sent.err = err })
		}
		tx.sent.pending.Done()
	}
	var abortErr error
	err = s.within(ctx, func() error {
		if err := tx.client.BeginTransaction(); err != nil {
			return err
		}
		defer func() { abortErr = tx.client.EndTransaction(ctx, kgo.TryAbort) }()
		return cmp.Or(tx.produce(ctx, copies, s.progress), tx.sent.await(ctx, tx.client))
	})
	if abortErr != nil && ctx.Err() == nil {
		// Taking the id again aborts the transaction.
		if err := s.dial(ctx, s.transactionalID()+".try", true); err != nil {
			return nil, err
		}
	}
	if conn.IsRefusal(err) {
		return err, nil
	}
	return nil, err
}
