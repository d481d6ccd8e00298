package engine

import (
	"reflect"
	"sync"
	"sync/atomic"
)

// Topology is a graph as it was added, and its latest run. It is safe for concurrent use.
type Topology struct {
	name     string
	settings Settings
	errors   ErrorTypes

	mu sync.Mutex
	definition

	paused atomic.Bool
	latest atomic.Pointer[run]
}

// definition is all that has been added to a topology. A run works on a copy.
type definition struct {
	components []*component
	sides      []sideStream
	extensions
}

// Component describes a spout or bolt to the functions that add one.
type Component struct {
	Name     string
	Settings Settings
	Prepare  func(*Task) (any, error) // nil if the user's is
	Declared reflect.Type             // of the instances, as far as prepare's signature tells
	// Mistakes finds the methods of an instance's type that would never be called.
	Mistakes func(instance reflect.Type) []error
}

type component struct {
	Component
	addedAs  string // the kind
	links    []link
	emits    reflect.Type
	newTasks func(*node)
	control  func(coordinator string) link // bolts only
}

type sideStream struct {
	component string
	StreamPlan
}

// New returns an empty topology.
func New(name string, settings Settings, errors ErrorTypes) *Topology {
	return &Topology{name: name, settings: settings, errors: errors}
}

// Name returns the name given to New.
func (t *Topology) Name() string { return t.name }

func (t *Topology) edit(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

func add[Out any](t *Topology, c *component) Stream[Out] {
	c.emits = reflect.TypeFor[Out]()
	t.edit(func() { t.components = append(t.components, c) })
	return StreamNamed[Out](t, c.Name, DefaultStream)
}

// SetPaused stops or restarts the calls to the spouts' Next.
func (t *Topology) SetPaused(paused bool) {
	t.paused.Store(paused)
	if r := t.latest.Load(); r != nil {
		r.wakeSpouts()
	}
}
