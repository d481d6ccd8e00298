package galetest

import (
	"context"
	"testing"
	"time"

	"github.com/gale/gale/txn"
)

// StoreFixture tells [TestStore] how to use a [txn.Store].
type StoreFixture struct {
	// Create makes an empty database and returns its name, such as a path or a URL.
	Create func(t *testing.T) (database string)
	// Open opens a store on a database, as a new process would. Several may be
	// open at once. The suite closes those that are an [io.Closer].
	Open func(t *testing.T, database string) txn.Store

	// Size, if set, measures all that the store keeps for itself, in rows or any
	// other unit that does not depend on the number of digits in a txid.
	Size func(t *testing.T, database string) int
	// Write, if set, adds a result inside a transaction, and Results counts those
	// that have taken effect. With them the suite checks that results and the
	// lane change together.
	Write   func(ctx context.Context, tx txn.Tx) error
	Results func(t *testing.T, database string) int

	// Patience is the longest that one check may take, a minute by default.
	Patience time.Duration
}

// TestStore checks that a store keeps the promises of [txn.Store] and [txn.Tx].
// Each check is a subtest with a database of its own. Like the engine, the suite
// repeats a call that fails with [gale.Outage].
func TestStore(t *testing.T, fixture StoreFixture) {
	t.Helper()
	if fixture.Create == nil || fixture.Open == nil || (fixture.Write == nil) != (fixture.Results == nil) {
		t.Fatal("galetest: the fixture is incomplete; set Create and Open, and both or neither of Write and Results")
	}
	for _, check := range storeChecks {
		t.Run(check.name, func(t *testing.T) {
			if err := tryStore(t, fixture, check.run); err != nil {
				t.Fatalf("galetest: %v", err)
			}
		})
	}
}
