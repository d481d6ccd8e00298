package state

import (
	"context"

	"github.com/gale/gale/txn"
)

func borrow(ctx context.Context, use func(txn.KeyedTx) error) error {
	return txn.InTransaction(ctx, func(tx txn.Tx) error { return use(tx.(txn.KeyedTx)) })
}

// borrowed has the transaction for one call at a time, so that other tasks can work meanwhile.
type borrowed struct{}

func (borrowed) Rows(ctx context.Context, space txn.Space, keys []string) (rows []txn.KeyRow, err error) {
	err = borrow(ctx, func(tx txn.KeyedTx) error { rows, err = tx.Rows(ctx, space, keys); return err })
	return rows, err
}

func (borrowed) Items(ctx context.Context, space txn.Space, keys []string) (items []txn.ItemRow, err error) {
	err = borrow(ctx, func(tx txn.KeyedTx) error { items, err = tx.Items(ctx, space, keys); return err })
	return items, err
}

func (borrowed) Scan(ctx context.Context, space txn.Space, scan txn.KeyScan) (rows []txn.KeyRow, err error) {
	err = borrow(ctx, func(tx txn.KeyedTx) error { rows, err = tx.Scan(ctx, space, scan); return err })
	return rows, err
}

func (borrowed) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	return borrow(ctx, func(tx txn.KeyedTx) error { return tx.Write(ctx, space, changes) })
}
