package gale

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/gale/gale/internal/hook"
)

// Topology is a graph of spouts and bolts. Adding to it never fails: all
// mistakes are reported together by [Topology.Plan] and [Topology.Run]. Its
// methods are safe for concurrent use. What is added during a run takes effect
// in the next.
type Topology struct {
	name     string
	settings settings
	hooks    hook.Topology

	mu         sync.Mutex
	components []*component
	sides      []sideStream

	paused atomic.Bool
	latest atomic.Pointer[run]
}

// component is a spout or bolt as it was added.
type component struct {
	name     string
	kind     Kind
	settings settings
	links    []link
	emits    reflect.Type

	hasPrepare bool
	instance   reflect.Type     // what prepare is declared to return
	optional   []optionalMethod // that an instance may have

	newTasks func(*node)
	control  func(coordinator string) link // bolts only
}

type sideStream struct {
	component string
	StreamPlan
}

// New returns an empty topology. The name labels its logs, stats and stored state.
func New(name string, options ...TopologyOption) *Topology {
	return &Topology{name: name, settings: newSettings(options)}
}

// Name returns the name given to [New].
func (t *Topology) Name() string { return t.name }

func add[Out any](t *Topology, c *component) Stream[Out] {
	c.emits = reflect.TypeFor[Out]()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.components = append(t.components, c)
	return StreamNamed[Out](t, c.name, DefaultStream)
}

// Pause stops the calls to the spouts' Next. Open messages go on to be acked,
// retried or failed. A topology paused before Run starts paused.
func (t *Topology) Pause() { t.setPaused(true) }

// Resume undoes [Topology.Pause].
func (t *Topology) Resume() { t.setPaused(false) }

func (t *Topology) setPaused(paused bool) {
	t.paused.Store(paused)
	if r := t.latest.Load(); r != nil {
		r.wakeSpouts()
	}
}
