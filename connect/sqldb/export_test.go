package sqldb

import (
	"context"

	"github.com/gale/gale/txn"
)

// ExecIn runs a statement in a store's transaction, outside any topology.
func ExecIn(ctx context.Context, tx txn.Tx, statement string) error {
	_, err := tx.(*batchTx).tx.ExecContext(ctx, statement)
	return err
}
