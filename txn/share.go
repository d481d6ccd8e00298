package txn

import (
	"context"

	"github.com/gale/gale/internal/txnrun"
)

// Contained is a [BatchBolt] that says whether all that it writes goes through the
// batch's transaction. All of a bolt's instances must give the same answer.
//
// While a lane with keyed state is behind its input, its batches share a transaction
// for up to a few seconds, if all its batch bolts are contained, its store's transactions
// are each a [SharedTx], and it has no [BatchSize]. A FinishBatch then comes after those of
// the earlier batches, but may come before their commit. After a failure the lane
// reads on from its last commit, so its attempts are [Attempt.Opaque].
type Contained interface {
	Contained() bool
}

// SharedTx is a [Tx] that can take several batches in a row, and commits them all at once.
type SharedTx interface {
	Tx
	// Continue adds the batch that follows the last, and checks what Begin would.
	// Neither batch is provisional. After an error, only Rollback is called.
	Continue(ctx context.Context, commit Commit) error
}

// BeforeCommit, given the context of a FinishBatch in the commit phase, has f called just
// before the transaction commits, and not at all if that is given up first. It is for a
// [Contained] bolt that keeps changes in memory across the batches that share a transaction.
// A later call by the same task in that transaction takes the place of this one.
//
// F's context works with [InTransaction], and its error fails the transaction. It must not
// emit. It runs on a goroutine of its own: never beside a FinishBatch of the
// commit phase, but maybe beside the task's Execute for a later batch.
func BeforeCommit(ctx context.Context, f func(context.Context) error) error {
	return txnrun.BeforeCommit(ctx, f)
}
