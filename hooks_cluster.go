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
	return boxedLink{
		tap:   func() Input[any] { return Convert(s.Shuffle(), func(v T) any { return v }) },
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
	edit(&c.links[slices.IndexFunc(c.links, func(l link) bool { return l.from.component == e.From && l.from.stream == e.Stream })])
	t.components[i] = &c
}

func (t *Topology) checkpoint() (restore func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	components, sides, hooks := slices.Clone(t.components), slices.Clone(t.sides), t.hooks
	t.hooks.Kinds, t.hooks.Coordinators = maps.Clone(hooks.Kinds), maps.Clone(hooks.Coordinators)
	t.hooks.Mistakes = slices.Clone(hooks.Mistakes)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.components, t.sides, t.hooks = components, sides, hooks
	}
}
