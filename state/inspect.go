package state

import (
	"context"
	"strings"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
	"github.com/gale/gale/txn"
)

// Summary says how much a bolt has stored.
type Summary struct {
	Keys    int64
	Bytes   int64 // of its keys and values, without what the store adds
	Windows int64
	Timers  int64
	// Due is the watermark at which it next has work to do, or [event.Never]. Of state that has outgrown the cache it may be early.
	Due event.Time
}

// Summarize describes the committed state of a bolt, which is named as for [Read].
func Summarize(ctx context.Context, from txn.KeyedStore, topology, name string) (s Summary, err error) {
	space, all := txn.Space{Topology: topology, Name: name}, txn.OwnedBy(0, 1)
	if d, err := describedIn(ctx, from, space); d == nil {
		return Summary{Due: event.Never}, inReading(err, topology, name)
	}
	err = from.ReadKeys(ctx, func(rows txn.KeyReader) error {
		set, err := shard.Open(ctx, rows, space, all)
		t := set.Totals()
		s = Summary{Keys: t.Keys, Bytes: t.Bytes, Windows: t.Windows, Timers: t.Timers}
		return err
	})
	if err == nil {
		s.Due, _, err = from.Earliest(ctx, space, all)
	}
	return s, inReading(err, topology, name)
}

// Raw is a key's state for a program that does not have its type. Values are CBOR.
type Raw struct {
	Value               []byte // without its collections; empty for a zero value
	Timers, ClockTimers []event.Time
	// Collections are by the path of their field, such as "Pages". "waiting" has the events that [InTimeOrder] holds.
	Collections map[string][]RawItem
}

// RawItem is an item of a [Map], a [List] or a [Timeline].
type RawItem struct {
	Name  string     // in a Map
	Time  event.Time // in a Timeline
	Value []byte
}

// ReadRaw is [Read] for any type. It returns nil for a key that has no state.
func ReadRaw(ctx context.Context, from txn.KeyedStore, topology, name, key string) (raw *Raw, err error) {
	space := txn.Space{Topology: topology, Name: name}
	d, err := describedIn(ctx, from, space)
	if d != nil {
		err = readKey(ctx, from, space, key, func(at place, stored []byte) (err error) {
			raw, err = rawOf(&at, stored)
			return err
		})
	}
	if err != nil {
		return nil, inReading(err, topology, name)
	}
	return raw, nil
}

func rawOf(at *place, stored []byte) (*Raw, error) {
	var r row
	var h header
	if err := r.read(stored, &h); err != nil {
		return nil, err
	}
	raw := &Raw{r.value, h.timers, h.clockTimers, map[string][]RawItem{}}
	for _, collection := range r.collections {
		path := strings.TrimPrefix(collection.name, ".")
		for _, c := range r.chunks[collection.from:collection.to] {
			items, err := at.bytesOf(&c)
			if err == nil {
				err = c.eachItem(items, func(n name, value []byte) error {
					raw.Collections[path] = append(raw.Collections[path], RawItem{n.text, n.time, value})
					return nil
				})
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return raw, nil
}
