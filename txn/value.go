package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/gale/gale"
)

const valueVersion = 1

// Value is a result kept outside the [Store], with the txid that last changed
// it, so that finishing a batch twice counts it once. Store it whole, as JSON or
// otherwise, with one atomic write. Its zero value has never been written.
//
// The txid is kept per value and not per task, so parallelism may change at any
// time. What cannot be made safe is refused with a permanent error: a value
// written outside the commit phase, by two tasks or by two lanes, and a store
// that was lost or reset while the values were kept. A store restored from a
// backup is noticed only at a value that is ahead of it: restore both together.
type Value[V any] struct {
	Value V `json:"value"`
	// Previous is the value before that txid. Only [UpdateOpaque] keeps it.
	Previous V     `json:"previous,omitzero"`
	Stamp    Stamp `json:"stamp"`
}

// Stamp says which attempt last wrote a [Value].
type Stamp struct {
	Version int    `json:"version"`
	Lane    string `json:"lane"`
	Lineage string `json:"lineage"`
	TxID    int64  `json:"txid"`
	Attempt int64  `json:"attempt"`
	// Undoable says that [UpdateOpaque] wrote the value, so that Previous holds.
	Undoable bool `json:"undoable,omitempty"`
	// Keys is set only in the entry that [UpdateOpaque] keeps for itself.
	Keys []string `json:"keys,omitempty"`
}

func stampOf(a Attempt, undoable bool) Stamp {
	return Stamp{Version: valueVersion, Lane: a.Lane.String(), Lineage: a.Lineage, TxID: a.TxID, Attempt: a.ID, Undoable: undoable}
}

var errEarly = gale.Permanent(errors.New("txn: outside the commit phase batches come in any order, so a txid cannot guard a value; write it in a committer's FinishBatch, with the attempt that the committer was made for"))

// admits returns why a may not replace s, or nil.
func (s Stamp) admits(a Stamp) error {
	var problem string
	switch {
	case s.Version == 0 && s.TxID == 0:
		return nil
	case s.Version < 1 || s.Version > valueVersion:
		problem = fmt.Sprintf("has format version %d, and this gale reads version %d; upgrade gale, or restore the value if it is damaged", s.Version, valueVersion)
	case s.Lane != a.Lane:
		problem = fmt.Sprintf("belongs to lane %q, whose txids are not those of %q; keep each lane's values apart, or commit in the store's transaction", s.Lane, a.Lane)
	case s.Lineage != a.Lineage:
		problem = "was written before the lane's state was lost or reset, so its input would count twice; restore that state, or delete the values too"
	case s.TxID > a.TxID || s.TxID == a.TxID && s.Attempt > a.Attempt:
		problem = fmt.Sprintf("is already at txid %d, attempt %d: another run has taken over, or the store was restored from an older backup; use the newer state", s.TxID, s.Attempt)
	case s.TxID == a.TxID && s.Attempt == a.Attempt:
		problem = "was already written in this attempt; update each value once per batch, from one task"
	case s.TxID == a.TxID && s.Undoable != a.Undoable:
		problem = fmt.Sprintf("was written at txid %d by the other of Update and UpdateOpaque; let that batch commit before changing from one to the other", s.TxID)
	default:
		return nil
	}
	return gale.Permanent(errors.New("txn: the value " + problem))
}

// Update applies a batch's change, unless an earlier attempt at the same txid
// has. It is for exact sources. Call it in a committer's FinishBatch, with the
// attempt that the committer was made for, and then always store the Value.
func (v *Value[V]) Update(a Attempt, change func(V) V) error {
	switch {
	case a.role.Early:
		return errEarly
	case a.Opaque:
		return gale.Permanent(errors.New("txn: the source is opaque, so a replay may differ from the attempt that wrote the value; use txn.UpdateOpaque"))
	case a.role.SharedKeys:
		return gale.Permanent(errors.New("txn: several tasks of this bolt may write the same value; group its input with ByKey or Global, or give it one task"))
	}
	stamp := stampOf(a, false)
	if err := v.Stamp.admits(stamp); err != nil {
		return err
	}
	if v.Stamp.TxID != a.TxID {
		v.Value = change(v.Value)
	}
	v.Stamp = stamp
	return nil
}

// Table is a set of values in any store. Each Put is atomic, and durable when it returns.
type Table[V any] interface {
	// Get returns the zero Value for a key that has none.
	Get(ctx context.Context, key string) (Value[V], error)
	Put(ctx context.Context, key string, value Value[V]) error
}

// journalKey is the key under which UpdateOpaque lists the keys of the last batch.
const journalKey = "__gale_journal"

// UpdateOpaque applies a batch's changes to a table, for any source. It first
// undoes what earlier attempts at the txid wrote, also to keys that this attempt
// does not have. So call it in every FinishBatch, even with no changes, from a
// committer with one task. Apply must not modify the value that it is given.
// The table gets one entry more, under the key "__gale_journal".
func UpdateOpaque[V, C any](ctx context.Context, a Attempt, table Table[V], changes map[string]C, apply func(V, C) V) error {
	if a.role.Early {
		return errEarly
	}
	if a.role.Tasks > 1 {
		return gale.Permanent(errors.New("txn: UpdateOpaque keeps one journal for the table, which tasks cannot share; give the committer gale.Parallelism(1), and sum in a BatchBolt before it"))
	}
	for key := range changes {
		if key == journalKey {
			return gale.Permanent(fmt.Errorf("txn: the key %q is reserved; give your keys a prefix", key))
		}
		if !utf8.ValidString(key) {
			return gale.Permanent(fmt.Errorf("txn: the key %.100q is not UTF-8, so the journal would not survive JSON; encode such keys, in hex for example", key))
		}
	}
	stamp := stampOf(a, true)
	journal, err := table.Get(ctx, journalKey)
	if err != nil {
		return err
	}
	if err := journal.Stamp.admits(stamp); err != nil {
		return fmt.Errorf("key %q: %w", journalKey, err)
	}
	keys := slices.Collect(maps.Keys(changes))
	if journal.Stamp.TxID == a.TxID {
		keys = append(keys, journal.Stamp.Keys...)
	}
	slices.Sort(keys)
	journal.Stamp = stamp
	journal.Stamp.Keys = slices.Compact(keys)
	if err := table.Put(ctx, journalKey, journal); err != nil {
		return err
	}
	for _, key := range journal.Stamp.Keys {
		v, err := table.Get(ctx, key)
		if err != nil {
			return err
		}
		if err := v.Stamp.admits(stamp); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
		if v.Stamp.TxID != a.TxID {
			v.Previous = v.Value
		}
		v.Value, v.Stamp = v.Previous, stamp
		if change, ok := changes[key]; ok {
			v.Value = apply(v.Previous, change)
		}
		if err := table.Put(ctx, key, v); err != nil {
			return err
		}
	}
	return nil
}
