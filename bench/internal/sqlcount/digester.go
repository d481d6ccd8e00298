package sqlcount

import (
	"context"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// AddDigest gives each result to add, and commits each batch's digest as a row.
func AddDigest[T any](t *gale.Topology, db *sqldb.DB, results gale.Input[T], add func(*work.Digest, T)) {
	digests := txn.AddBatchBolt(t, "digest", results, txn.PerAttempt(func(txn.Attempt) *digester[T] { return &digester[T]{add: add} }))
	txn.AddCommitter(t, "save", digests.Global(), sqldb.Insert(db, "digests",
		sqldb.Int("count", func(d work.Digest) int64 { return d.Rows }), sqldb.Int("sum", func(d work.Digest) int64 { return d.Sum })))
}

// TakeDigest returns the digest of all that has been committed since it was last taken.
func TakeDigest(ctx context.Context, db *sqldb.DB) (total work.Digest, err error) {
	rows, err := db.SQL().QueryContext(ctx, `DELETE FROM digests RETURNING "count", "sum"`)
	if err != nil {
		return total, err
	}
	defer rows.Close()
	for rows.Next() {
		var batch work.Digest
		if err := rows.Scan(&batch.Rows, &batch.Sum); err != nil {
			return total, err
		}
		total.Merge(batch)
	}
	return total, rows.Err()
}

type digester[T any] struct {
	batch work.Digest
	add   func(*work.Digest, T)
}

func (*digester[T]) Contained() bool { return true }

func (d *digester[T]) Execute(_ context.Context, result T, _ *gale.Emitter[work.Digest]) error {
	d.add(&d.batch, result)
	return nil
}

func (d *digester[T]) FinishBatch(_ context.Context, out *gale.Emitter[work.Digest]) error {
	if d.batch.Rows > 0 {
		out.Emit(d.batch)
	}
	return nil
}
