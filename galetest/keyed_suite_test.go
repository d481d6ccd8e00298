package galetest_test

import (
	"testing"

	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func TestMemoryStoreIsKeyed(t *testing.T) {
	galetest.TestKeyedStore(t, txn.NewMemoryStore().(txn.KeyedStore))
}
