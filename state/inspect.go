package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// Summary says how much a bolt has stored.
type Summary struct {
	Keys   int64
	Bytes  int64 // of its keys and values, without what the store adds
	Timers int64
	// Due is the watermark at which it next has work to do, or [event.Never].
	Due event.Time
}

// Summarize goes through the committed state of a bolt, which is named as for [Read].
func Summarize(ctx context.Context, from txn.KeySurveyor, topology, name string) (s Summary, err error) {
	var h header
	s.Due = event.Never
	s.Keys, s.Bytes, err = from.SurveyKeys(ctx, txn.Space{Topology: topology, Name: name}, func(row txn.KeyRow) error {
		_, _, err := readRow(row.Value, &h, nil)
		s.Timers, s.Due = s.Timers+int64(len(h.timers)+len(h.clockTimers)), min(s.Due, row.Due)
		return err
	})
	if err != nil {
		err = fmt.Errorf("state: reading %q of topology %q: %w", name, topology, err)
	}
	return s, err
}

// Raw is a key's state for a program that does not have its type. Values are CBOR.
type Raw struct {
	Value               []byte // without its collections; empty for a zero value
	Timers, ClockTimers []event.Time
	// Collections are by the path of their field, such as "Pages". "waiting" has the events that [InTimeOrder] holds.
	Collections map[string][]RawItem
}

// RawItem is an item of a [Map], a [List] or a [Timeline]. [TimeNamed] gives the time in the name of a Timeline's.
type RawItem struct {
	Name  string
	Value []byte
}

// ReadRaw is [Read] for any type. It returns nil for a key that has no state.
func ReadRaw(ctx context.Context, from txn.KeyedStore, topology, name, key string) (raw *Raw, err error) {
	row, items, err := from.ReadKey(ctx, txn.Space{Topology: topology, Name: name}, key)
	if err == nil && row.Value != nil {
		raw, err = rawOf(row.Value, items)
	}
	if err != nil {
		return nil, fmt.Errorf("state: reading %q of topology %q: %w", name, topology, err)
	}
	return raw, nil
}

func rawOf(row []byte, items []txn.ItemRow) (*Raw, error) {
	var h header
	value, trees, err := readRow(row, &h, nil)
	var s stored
	for _, item := range items {
		err = cmp.Or(err, s.addItem(item))
	}
	raw := &Raw{value, h.timers, h.clockTimers, map[string][]RawItem{}}
	for _, t := range slices.Concat(trees, s.apart) {
		if name := strings.TrimPrefix(t.name, "."); t.tree != nil {
			t.items.Scan(func(itemName string, it *item) bool {
				raw.Collections[name] = append(raw.Collections[name], RawItem{itemName, it.encoded})
				return true
			})
		}
	}
	return raw, err
}
