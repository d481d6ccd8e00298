package shard

import (
	"context"
	"slices"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// Store is the part of a [txn.KeyedTx] that a Set uses.
type Store interface {
	txn.KeyReader
	Scan(ctx context.Context, space txn.Space, scan txn.KeyScan) ([]txn.KeyRow, error)
	Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error
}

// Set is the shards of one owner. It is for one goroutine at a time. After an
// error, or a transaction that does not commit, it must be opened again.
type Set struct {
	Shards [Count]*Shard // nil for those of other owners
	// The keys that Find has answered for without the store, and with it.
	Hits, Misses int64

	from     txn.KeyReader
	space    txn.Space
	hashes   txn.Hashes
	revising *Shard // its runs are being read, and so are not merged
	outlook
	slots   []slot // room for those that are due
	touched uint32 // as in a table
	lookups [256]Lookup
}

// Open reads the heads of the shards in a range. A Set that is to change needs a [Store].
func Open(ctx context.Context, from txn.KeyReader, space txn.Space, hashes txn.Hashes) (*Set, error) {
	set := &Set{from: from, space: space, hashes: hashes, outlook: outlook{soon: beginning}}
	var keys []string
	for i := range set.Shards {
		if s := (&Shard{index: i, table: table{due: event.Never, wake: event.Never}}); hashes.Has(s.Hash()) {
			set.Shards[i], keys = s, append(keys, s.name(headRow))
		}
	}
	rows, err := from.Rows(ctx, space, keys)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = set.Shards[rows[i].Key[1]].readHead(rows[i])
	}
	return set, err
}

// All yields the shards.
func (set *Set) All(yield func(*Shard) bool) {
	for _, s := range set.Shards {
		if s != nil && !yield(s) {
			return
		}
	}
}

// Spilled reports whether some records have left memory.
func (set *Set) Spilled() bool {
	return slices.ContainsFunc(set.Shards[:], func(s *Shard) bool { return s != nil && len(s.runs) > 0 })
}

// Totals adds up those of the shards.
func (set *Set) Totals() (sum Totals) {
	for s := range set.All {
		t := &s.Totals
		sum = Totals{sum.Keys + t.Keys, sum.Bytes + t.Bytes, sum.Windows + t.Windows, sum.Timers + t.Timers}
	}
	return sum
}

func (set *Set) load(ctx context.Context, s *Shard) error {
	if s.loaded {
		return nil
	}
	return s.load(ctx, set.from, set.space)
}

func (set *Set) write(ctx context.Context, changes txn.KeyChanges) error {
	if len(changes.Rows) == 0 {
		return nil
	}
	return set.from.(Store).Write(ctx, set.space, changes)
}

// Flush writes all that has changed. It must come before the transaction commits.
func (set *Set) Flush(ctx context.Context) error {
	var changes txn.KeyChanges
	for s := range set.All {
		if s.changed {
			s.appendChanges(&changes)
		}
	}
	return set.write(ctx, changes)
}

// Memory returns the bytes that the logs take, and the filters.
func (set *Set) Memory() (logs, filters int) {
	for s := range set.All {
		logs += s.memory()
		for _, r := range s.runs {
			filters += 8 * len(r.filter)
		}
	}
	return logs, filters
}

// Trim brings the memory of the shards within a limit. Filters may take half of it.
func (set *Set) Trim(ctx context.Context, limit int) error {
	for {
		logs, filters := set.Memory()
		if logs+filters <= limit {
			return nil
		}
		var largest *Shard
		var widest *run
		for s := range set.All {
			if (s.used > 0 || len(s.slots) > fewestSlots) && (largest == nil || s.memory() > largest.memory()) {
				largest = s
			}
			for _, r := range s.runs {
				if len(r.filter) > 1 && (widest == nil || len(r.filter) > len(widest.filter)) {
					widest = r
				}
			}
		}
		switch {
		case filters > limit/2 && widest != nil:
			widest.filter = widest.filter.halved()
		case largest == nil:
			return nil
		case cap(largest.log) > 2*(largest.live+largest.needed)+2<<10:
			largest.compact(0)
		default:
			if err := set.spill(ctx, largest); err != nil {
				return err
			}
		}
	}
}

// Visit takes some keys, and their newest records. It may Put, but not Trim.
type Visit func(keys []Lookup) error

// visitLog takes records from the log as it is now, since visit may replace it.
func (set *Set) visitLog(s *Shard, slots []slot, visit Visit) error {
	s.touchRecords(slots[:min(len(slots), 2048)])
	log := s.log
	for some := range slices.Chunk(slots, len(set.lookups)) {
		keys := set.lookups[:len(some)]
		for i, slot := range some {
			set.dueBytes += slot.read(log, &keys[i].Record)
			keys[i].Shard, keys[i].Hash = s, slot.hash()
		}
		err := visit(keys)
		if clear(keys); err != nil {
			return err
		}
	}
	return nil
}
