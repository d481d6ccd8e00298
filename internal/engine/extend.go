package engine

import (
	"maps"
	"slices"
)

// extensions is what the module's other packages add to a topology.
type extensions struct {
	kinds      map[string]string
	complaints []error
	controls   func(Plan) (coordinators map[string]string, mistakes []error)
	slots      map[any]any
	onPrepared []func(*Task, any) error
	onError    func(component string, err error)
	injections map[string][]func(value any) error
}

func (d definition) clone() definition {
	d.components, d.sides = slices.Clone(d.components), slices.Clone(d.sides)
	d.kinds, d.slots, d.injections = maps.Clone(d.kinds), maps.Clone(d.slots), maps.Clone(d.injections)
	d.complaints, d.onPrepared = slices.Clone(d.complaints), slices.Clone(d.onPrepared)
	return d
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// SetKind replaces the kind of a component, which may be added later. A spout of
// KindCoordinator must be a [Coordinator].
func (t *Topology) SetKind(component, kind string) { t.edit(func() { put(&t.kinds, component, kind) }) }

// Complain adds a mistake to those of the wiring.
func (t *Topology) Complain(mistake error) {
	t.edit(func() { t.complaints = append(t.complaints, mistake) })
}

// SetControls sets the function that checks a plan, and returns the coordinator
// that each bolt named in the map takes signals from.
func (t *Topology) SetControls(f func(Plan) (coordinators map[string]string, mistakes []error)) {
	t.edit(func() { t.controls = f })
}

// OnPrepared has f see each new instance, on its task's goroutine. An error counts as prepare's.
func (t *Topology) OnPrepared(f func(task *Task, instance any) error) {
	t.edit(func() { t.onPrepared = append(t.onPrepared, f) })
}

// OnError sets the function that sees every error that a component reports.
func (t *Topology) OnError(f func(component string, err error)) { t.edit(func() { t.onError = f }) }

// Inject has a bolt call before ahead of each Execute; an error takes the place of
// that call. It wraps the instance, so a bolt without an injection pays nothing.
func (t *Topology) Inject(bolt string, before func(value any) error) {
	t.edit(func() { put(&t.injections, bolt, append(slices.Clip(t.injections[bolt]), before)) })
}

// Injected lists the bolts given to Inject.
func (t *Topology) Injected() (bolts []string) {
	t.edit(func() { bolts = slices.Sorted(maps.Keys(t.injections)) })
	return bolts
}

// Slot names a value that another package keeps with a topology. Slots of
// different types do not collide. A batch spout's store is in Slot[txn.Store](spout).
type Slot[V any] string

// Get returns the value, or the zero value.
func (s Slot[V]) Get(t *Topology) (v V) {
	t.edit(func() { v = unboxed[V](t.slots[s]) })
	return v
}

// Set replaces the value.
func (s Slot[V]) Set(t *Topology, v V) { t.edit(func() { put(&t.slots, any(s), any(v)) }) }

// GetOrSet sets the value if the slot is empty, and returns what it holds.
func (s Slot[V]) GetOrSet(t *Topology, v V) V {
	t.edit(func() {
		if held, ok := t.slots[s]; ok {
			v = unboxed[V](held)
		} else {
			put(&t.slots, any(s), any(v))
		}
	})
	return v
}

// Slots lists the slots of one type that are set.
func Slots[V any](t *Topology) (all []Slot[V]) {
	t.edit(func() {
		for key := range t.slots {
			if s, ok := key.(Slot[V]); ok {
				all = append(all, s)
			}
		}
	})
	slices.Sort(all)
	return all
}
