package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/gale/gale/internal/flow"
)

// outlet is one output stream of one task.
type outlet struct {
	StreamPlan
	routes []any // *flow.Route[T], or flow.Sink[T] if direct
	direct bool
	handle any // the Emitter, Output or SpoutOutput, once asked for
}

// connect builds the task's buffers to everything that subscribes to it.
func (t *Task) connect() {
	sinks := map[*edge]any{}
	for _, stream := range t.node.streams {
		o := &outlet{StreamPlan: stream}
		t.outlets = append(t.outlets, o)
		for _, e := range t.node.outputs {
			if e.from.stream != stream.Name {
				continue
			}
			if sinks[e] == nil {
				t.addSinks(e.target, sinks)
			}
			o.routes = append(o.routes, e.route(t, e.adapt(sinks[e])))
			o.direct = e.grouping == GroupingDirect
		}
	}
}

// addSinks makes the buffers to one bolt, and a flow.Sink over them for each edge that leads there.
func (t *Task) addSinks(bolt *node, sinks map[*edge]any) {
	edges := slices.DeleteFunc(slices.Clone(bolt.inputs), func(e *edge) bool { return e.source != t.node })
	link := flow.Link{Bolt: bolt.column, Urgent: edges[0].urgent}
	var sources []Source
	for _, e := range edges {
		source := Source{t.node.Name, e.from.stream, t.ID}
		if ref := e.standsFor; ref != nil {
			source = Source{Component: ref.component, Stream: ref.stream}
		}
		sources = append(sources, source)
		link.Sent = append(link.Sent, &e.sent)
	}
	link.From = sources
	shared := bolt.newSink(t.box, link)
	for i, e := range edges {
		sinks[e] = shared.Via(i)
	}
}

// port is the typed side of an outlet, shared by the three kinds of output.
type port[T any] struct {
	flow.Port[T]
	outlet  *outlet // nil if the stream is not declared
	handles map[int]any
}

// handleFor returns the task's output of type *H for a stream, made by wrap on first use.
func handleFor[T, H any](t *Task, stream string, wrap func(port[T]) *H) *H {
	if t.remote.Load() != nil && !slices.ContainsFunc(t.outlets, func(o *outlet) bool { return o.Name == stream }) {
		t.outlets = append(t.outlets, &outlet{StreamPlan: StreamPlan{stream, reflect.TypeFor[T]()}}) // it is declared there
	}
	refusal := miswired("stream %q is not declared; declare it with Side.Of", stream)
	for _, o := range t.outlets {
		if o.Name != stream {
			continue
		}
		if o.Type != reflect.TypeFor[T]() {
			refusal = miswired("stream %q carries %v, not %v; use one Side for both", stream, o.Type, reflect.TypeFor[T]())
			break
		}
		if o.handle == nil {
			o.handle = wrap(port[T]{Port: openPort[T](t, o), outlet: o})
		}
		return o.handle.(*H)
	}
	return wrap(port[T]{Port: flow.RefusingPort[T](t.box, refusal)})
}

// knownHandle is handleFor's quick path. It returns nil before the first use.
func knownHandle[H any](t *Task, stream string) *H {
	for _, o := range t.outlets {
		if o.Name == stream {
			handle, _ := o.handle.(*H)
			return handle
		}
	}
	return nil
}

func openPort[T any](t *Task, o *outlet) flow.Port[T] {
	if remote := t.remote.Load(); remote != nil {
		return remotePort[T](t, remote, o, 0)
	}
	if o.direct {
		return flow.RefusingPort[T](t.box, miswired("stream %q has direct subscribers; name the task with To", o.Name))
	}
	routes := make([]*flow.Route[T], len(o.routes))
	for i, route := range o.routes {
		routes[i] = route.(*flow.Route[T])
	}
	return flow.NewPort(t.box, routes...)
}

// directHandle returns the output of type *H that sends p's stream to one task.
func directHandle[T, H any](t *Task, p *port[T], id int, wrap func(port[T]) *H) *H {
	if handle, ok := p.handles[id]; ok {
		return handle.(*H)
	}
	if p.outlet == nil {
		return wrap(*p)
	}
	if p.handles == nil {
		p.handles = map[int]any{}
	}
	handle := wrap(port[T]{Port: directPort[T](t, p.outlet, id), outlet: p.outlet})
	p.handles[id] = handle
	return handle
}

func directPort[T any](t *Task, o *outlet, id int) flow.Port[T] {
	if remote := t.remote.Load(); remote != nil {
		return remotePort[T](t, remote, o, cmp.Or(id, -1))
	}
	for _, e := range t.node.outputs {
		if index := id - e.target.taskIDs[0]; e.from.stream == o.Name && !o.direct && index >= 0 && index < len(e.target.taskIDs) {
			return flow.RefusingPort[T](t.box, miswired("task %d subscribes to stream %q by %s; subscribe with Direct, or emit without To", id, o.Name, e.grouping))
		}
	}
	for _, route := range o.routes {
		if sink, ok := route.(flow.Sink[T]); ok && id >= sink.Tasks[0] && id-sink.Tasks[0] < len(sink.Tasks) {
			return flow.NewPort(t.box, flow.ToFirst(sink.Only(id-sink.Tasks[0])))
		}
	}
	t.ReportError(fmt.Errorf("task %d does not subscribe to stream %q; tuples sent to it are dropped", id, o.Name))
	return flow.NewPort[T](t.box)
}
