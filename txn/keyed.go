package txn

import (
	"context"

	"github.com/gale/gale/event"
)

// KeyedStore is a [Store] that also holds the keyed state of package state. The
// transactions that it begins are each a [KeyedTx], and Reset deletes a topology's
// spaces too. galetest has the conformance suite.
type KeyedStore interface {
	Store
	// Spaces returns the committed descriptions of a topology's spaces, by name.
	Spaces(ctx context.Context, topology string) (map[string][]byte, error)
	// ReadKeys lends f a reader of one commit. It need not call f if nothing has ever been described.
	ReadKeys(ctx context.Context, f func(KeyReader) error) error
	// Earliest returns the least committed Due and Wake among some keys, or Never.
	Earliest(ctx context.Context, space Space, hashes Hashes) (due, wake event.Time, err error)
}

// KeyReader reads a [KeyedStore].
type KeyReader interface {
	// Rows returns the rows of those keys that have one, in any order.
	Rows(ctx context.Context, space Space, keys []string) ([]KeyRow, error)
	// Items returns all the items of some keys, in any order.
	Items(ctx context.Context, space Space, keys []string) ([]ItemRow, error)
}

// KeyedTx is a batch's transaction in a [KeyedStore]. Reads see its own writes.
// The caller does not change the bytes that it gives or gets.
type KeyedTx interface {
	Tx
	KeyReader
	// Describe stores a space's description, which is UTF-8 text. It comes before the space's first Write.
	Describe(ctx context.Context, space Space, description []byte) error
	// Scan returns one page of rows.
	Scan(ctx context.Context, space Space, scan KeyScan) ([]KeyRow, error)
	Write(ctx context.Context, space Space, changes KeyChanges) error
}

// Space names the keys of one stateful bolt.
type Space struct{ Topology, Name string }

// Hashes is a range of the upper 32 bits of keys' hashes, both ends included.
type Hashes struct{ From, To uint32 }

// Has reports whether a hash is in the range.
func (h Hashes) Has(hash uint32) bool { return h.From <= hash && hash <= h.To }

// OwnedBy returns the hashes of the keys for which [gale.Key.Owner] of n is index.
func OwnedBy(index, n int) Hashes {
	start := func(i int) uint64 { return (uint64(i)<<32 + uint64(n) - 1) / uint64(n) }
	return Hashes{uint32(start(index)), uint32(start(index+1) - 1)}
}

// KeyRow is a row of keyed state, which package state fills with many of a bolt's keys. Its own Key is any bytes, or none.
type KeyRow struct {
	Key   string
	Hash  uint32
	Value []byte
	// Due is the watermark, and Wake the clock, at which the row has work to do, or Never.
	Due, Wake event.Time
}

// In returns the row's Due or Wake, or 0 for ByKey.
func (r *KeyRow) In(order KeyOrder) event.Time {
	return [...]event.Time{ByDue: r.Due, ByWake: r.Wake}[order]
}

// ItemRow is one of any number of values under a Key, which needs no row. Its name is any bytes.
type ItemRow struct {
	Key, Name string
	Value     []byte
}

// KeyChanges is what to write. No key, and no item, is in one list twice.
type KeyChanges struct {
	Rows    []KeyRow  // one with a nil Value is deleted
	Deleted []ItemRow // deleted, if they exist, before Items are written
	Items   []ItemRow
}

// KeyOrder is the order of a [KeyScan].
type KeyOrder int

// The orders. Ties go by the key's bytes.
const (
	ByKey KeyOrder = iota
	ByDue
	ByWake
)

// KeyScan asks for the first rows in an order.
type KeyScan struct {
	Hashes Hashes
	Order  KeyOrder
	Until  event.Time // the greatest Due or Wake that is wanted
	After  *KeyRow    // the last row of the page before, as it was then, or nil
	Limit  int
}
