package gale

import (
	"context"
	"maps"
	"slices"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/hook"
)

func init() {
	hook.Checkpoint = func(t any) func() { return t.(*Topology).checkpoint() }
	hook.Tap = func(t any, e hook.Edge) (input, key any) {
		t.(*Topology).editLink(e, func(l *link) { input, key = l.boxed.tap(), l.boxed.key })
		return input, key
	}
	hook.Splice = func(t any, e hook.Edge, input any) {
		t.(*Topology).editLink(e, func(l *link) { *l = l.fedBy(input.(Input[any]).links[0]) })
	}
	hook.Heir = func(t any, spouts ...string) any { return t.(*Topology).heir(spouts) }
	hook.Pulses = func(task any) []hook.Pulse { return task.(Task).task.run.pulses() }
	hook.Visit = func(ctx context.Context, task any, bolt string, drain bool, f func(int, any) error) error {
		r := task.(Task).task.run
		return r.visit(ctx, r.byName[bolt], drain, f)
	}
}

// boxedLink gives code that does not know a link's type access to its values.
type boxedLink struct {
	tap   func() Input[any]
	unbox func(sink any) any // from a flow.Sink of the stream's type to one of any
	key   func(any) Key
}

func boxedLinkOf[T any](s Stream[T]) boxedLink {
	inOrder := func(sender Task, sink flow.Sink[T]) any {
		one := []int{sender.ID % len(sink.Tasks)}
		return flow.ToChosen(sink, func(T) []int { return one })
	}
	return boxedLink{
		tap:   func() Input[any] { return Convert(s.grouped(GroupingShuffle, inOrder), func(v T) any { return v }) },
		unbox: func(sink any) any { return flow.Convert(sink.(flow.Sink[T]), unboxed[T]) },
	}
}

// unboxed also gives the nil of an interface type.
func unboxed[T any](boxed any) (v T) {
	if boxed != nil {
		v = boxed.(T)
	}
	return v
}

func (l link) fedBy(feed link) link {
	adapt := feed.adapt
	feed.adapt = func(sink any) any { return adapt(l.boxed.unbox(l.adapt(sink))) }
	feed.grouping, feed.standsFor = l.grouping, &l.from
	return feed
}

// editLink changes a copy of the component, which leaves a checkpoint's intact.
func (t *Topology) editLink(e hook.Edge, edit func(*link)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.components, func(c *component) bool { return c.name == e.To })
	c := *t.components[i]
	c.links = slices.Clone(c.links)
	edit(&c.links[slices.IndexFunc(c.links, func(l link) bool { return l.from == streamRef{t, e.From, e.Stream} })])
	t.components[i] = &c
}

func (t *Topology) checkpoint() (restore func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	components, sides, hooks := slices.Clone(t.components), slices.Clone(t.sides), t.hooks
	t.hooks.Kinds, t.hooks.Coordinators = maps.Clone(hooks.Kinds), maps.Clone(hooks.Coordinators)
	t.hooks.Mistakes, t.hooks.Stores = slices.Clone(hooks.Mistakes), maps.Clone(hooks.Stores)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.components, t.sides, t.hooks = components, sides, hooks
	}
}

func (t *Topology) heir(spouts []string) Option {
	t.mu.Lock()
	defer t.mu.Unlock()
	var inherited settings
	for _, c := range t.components {
		if slices.Contains(spouts, c.name) {
			inherited = inherited.over(c.settings)
		}
	}
	inherited.parallelism, inherited.maxPending = nil, nil
	return option(func(s *settings) { *s = s.over(inherited) })
}

func (r *run) pulses() (all []hook.Pulse) {
	for _, t := range r.allTasks() {
		progress, _ := t.progress()
		all = append(all, hook.Pulse{
			Component: t.node.name, Index: t.info.Index, Call: valueOr(t.calling.Load(), ""), Outage: t.down.Load() != nil,
			Beat: uint64(t.rests.Total()) + progress,
		})
	}
	return all
}
