package state

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/gale/gale/state/internal/shard"
)

const descriptionVersion = 2

// description is stored once for a bolt's state, and compared at each start.
type description struct {
	Version int    `json:"version"`
	Meaning string `json:"meaning,omitempty"`
	// Generation counts the migrations. Each row names the one that it was written in.
	Generation int64 `json:"generation"`
	// Kinds keeps the parts that were removed too, since rows may still have them.
	Kinds   map[string]string `json:"kinds"`
	Waiting map[string]string `json:"waiting,omitempty"` // the same for the events held by InTimeOrder
	ByClock bool              `json:"by_clock,omitempty"`
}

// Migration converts a key's value from the type that it had. The zero Migration does nothing.
type Migration[S any] struct {
	from    reflect.Type
	convert func(old any) S
}

// From returns the migration from values of type Old. The first batch converts
// them all, after which the migration does nothing, and can be removed.
func From[Old, S any](convert func(Old) S) Migration[S] {
	return Migration[S]{reflect.TypeFor[Old](), func(old any) S { return convert(*old.(*Old)) }}
}

// changeError says that a bolt cannot go on from its stored state.
type changeError struct{ error }

func changed(format string, arguments ...any) error {
	return changeError{fmt.Errorf(format, arguments...)}
}

// conflict names the first part that has another kind than it was stored with.
func conflict(what string, stored, now map[string]string) error {
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if was, known := stored[path]; known && was != now[path] {
			return fmt.Errorf("%s%s was stored as %s, and is now %s", what, path, was, now[path])
		}
	}
	return nil
}

func union(stored, now map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, stored)
	maps.Copy(all, now)
	return all
}

func readDescription(stored []byte) (d description, _ error) {
	err := json.Unmarshal(stored, &d)
	switch {
	case d.Version > descriptionVersion:
		return d, shard.ErrNewer
	case err != nil || d.Version < 1:
		return d, shard.ErrDamaged
	case d.Version < descriptionVersion:
		return d, changed("its state was stored by a version of gale that was never released")
	}
	return d, nil
}

// following returns d as it is stored after another.
// old is the layout that a migration converts from, or nil.
func (d description) following(stored description, old *layout) (description, error) {
	switch {
	case d.Meaning != stored.Meaning:
		return d, changed("its state was stored for %q, and it is now %q", stored.Meaning, d.Meaning)
	case d.ByClock != stored.ByClock || stored.Waiting != nil && d.Waiting == nil:
		return d, changed("its state was stored with another Order or ByClock")
	}
	if err := conflict("event", stored.Waiting, d.Waiting); err != nil {
		return d, changed("%v", err)
	}
	if d.Generation = stored.Generation; d.Waiting != nil {
		d.Waiting = union(stored.Waiting, d.Waiting)
	}
	err := conflict("value", stored.Kinds, d.Kinds)
	// A migration also serves a change that would pass without it, such as a renamed field.
	pending := old != nil && conflict("value", stored.Kinds, old.kinds) == nil && (err != nil || isSubset(old.kinds, stored.Kinds) && !isSubset(old.kinds, d.Kinds))
	switch {
	case pending:
		d.Generation++
		return d, nil
	case err != nil:
		return d, changed("%v; give the field a new name, or set Migration to state.From of the old type", err)
	}
	d.Kinds = union(stored.Kinds, d.Kinds)
	return d, nil
}

func isSubset(some, all map[string]string) bool {
	for path, kind := range some {
		if all[path] != kind {
			return false
		}
	}
	return true
}
