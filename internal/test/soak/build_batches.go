package main

import (
	"context"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// buckets is how many rows an upserting sink has for each path.
const buckets = 16

func (b *builder) buildBatches() {
	t, d := b.topology, b.dice
	b.records = txn.AddSpout(t, "input", b.db, file.Source([]string{b.Input}, file.JSONLines[item](), b.reading()...),
		append(b.spoutOptions(), txn.BatchSize(pick(d, 0, 0, d.between(20, 60), d.between(100, 400))),
			txn.MaxOpen(d.between(1, 4)), txn.BatchInterval(d.millis(0, 50)))...)
	letters := []gale.Input[gale.DeadLetter]{txn.DeadLetters.Of(b.records).Global()}
	for _, n := range b.nodes {
		in, at := b.input(n), b.stations(n)
		holding := func(task gale.Task) (func(txn.Attempt) *holder, error) {
			s := at(task)
			return func(txn.Attempt) *holder { return &holder{station: s, db: b.db} }, nil
		}
		switch n.kind {
		case jsonSink, csvSink:
			txn.AddCommitter(t, n.name, in, file.Committer(b.path(n.name), fileFormat(n.kind)))
		case insertSink:
			txn.AddCommitter(t, n.name, in, sqldb.Insert(b.db, n.name, itemColumns...), b.tasks())
		case upsertSink:
			bucket := sqldb.Int("id", func(v item) int64 { return v.ID % buckets })
			txn.AddCommitter(t, n.name, in, sqldb.Upsert(b.db, n.name, bucket.Key(), itemColumns[1].Key(), sqldb.Count[item]("n")), b.tasks())
		case basicBolt:
			b.streams[n] = gale.AddBasicBolt(t, n.name, in, func(task gale.Task) (passer, error) { return passer{at(task)}, nil }, b.tasks())
		case batchBolt:
			b.streams[n] = txn.AddBatchBolt(t, n.name, in, holding, b.tasks())
		case commitBolt, ownSink:
			b.streams[n] = txn.AddCommitter(t, n.name, in, holding, b.tasks())
		}
		if n.picky {
			letters = append(letters, txn.DeadLetters.Of(b.streams[n]).Global())
		}
	}
	keep := file.DeadLetterCommitter(b.path(lettersFile))
	if b.lettersInSQL {
		keep = sqldb.DeadLetterCommitter(b.db, lettersTable)
	}
	txn.AddCommitter(t, "dead-letters", gale.Merge(letters...), keep)
}

// admit hands an item of a batch to accept, unless it is another task's or poisoned.
func (s *station) admit(ctx context.Context, in item, out *gale.Emitter[item], accept func()) error {
	switch {
	case !s.owns(in):
		return nil
	case s.refuses(in):
		return txn.Reject(ctx, out, gale.DeadLetter{Value: fmt.Sprintf(badRecord, in.ID), Cause: errPoisoned})
	}
	accept()
	return s.suffer(ctx)
}

type passer struct{ *station }

func (p passer) Execute(ctx context.Context, in item, out *gale.Emitter[item]) error {
	return p.admit(ctx, in, out, func() { p.emit(in, out) })
}

// holder keeps a batch's items, and at its end emits them or, as a sink, writes them.
type holder struct {
	*station
	db    *sqldb.DB
	items []item
}

func (h *holder) Execute(ctx context.Context, in item, out *gale.Emitter[item]) error {
	return h.admit(ctx, in, out, func() { h.items = append(h.items, in) })
}

func (h *holder) FinishBatch(ctx context.Context, out *gale.Emitter[item]) error {
	if h.isSink() {
		return h.db.InTransaction(ctx, func(tx *sqldb.Tx) error { return h.write(ctx, tx) })
	}
	for _, in := range h.items {
		h.emit(in, out)
	}
	return h.sufferEnding(ctx)
}

func (h *holder) write(ctx context.Context, tx *sqldb.Tx) error {
	if _, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+h.name+" (id INTEGER, path TEXT)"); err != nil {
		return err
	}
	for _, in := range h.items {
		if _, err := tx.ExecContext(ctx, "INSERT INTO "+h.name+" VALUES ($1, $2)", in.ID, in.Path); err != nil {
			return err
		}
	}
	return h.sufferEnding(ctx)
}
