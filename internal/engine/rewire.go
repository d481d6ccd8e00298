package engine

import (
	"slices"

	"github.com/gale/gale/internal/flow"
)

// Edge names one subscription.
type Edge struct{ From, Stream, To string }

// Checkpoint returns a function that undoes all that is added to or changed in
// the topology from now on. The stats of a run in between remain.
func (t *Topology) Checkpoint() (restore func()) {
	var saved definition
	t.edit(func() { saved = t.clone() })
	return func() { t.edit(func() { t.definition = saved }) }
}

// Tap returns an input with the values on an edge, as they are before any Convert,
// and the edge's key function, or nil. All that one task sends goes to one task,
// and so stays in order.
func (t *Topology) Tap(e Edge) (in Input[any], key func(any) flow.Hash) {
	t.editLink(e, func(l *link) { in, key = l.boxed.tap(), l.boxed.key })
	return in, key
}

// Splice feeds an edge's bolt from an input with one stream, in place of the edge's
// own. The values must have the type that Tap gave. The plan keeps the edge's
// grouping, and the bolt still sees its Source.
func (t *Topology) Splice(e Edge, in Input[any]) {
	t.editLink(e, func(l *link) { *l = l.fedBy(in.links[0]) })
}

// Inherit returns an option with the settings given to some spouts, less their
// parallelism and pending limit. Where they differ, the first wins.
func (t *Topology) Inherit(spouts ...string) Option {
	var inherited Settings
	t.edit(func() {
		for _, c := range t.components {
			if slices.Contains(spouts, c.Name) {
				inherited = inherited.over(c.Settings)
			}
		}
	})
	inherited.Parallelism, inherited.MaxPending = nil, nil
	return func(s *Settings) { *s = s.over(inherited) }
}

// boxedLink gives code that does not know a link's type access to its values.
type boxedLink struct {
	tap   func() Input[any]
	unbox func(sink any) any // from a flow.Sink of the stream's type to one of any
	key   func(any) flow.Hash
}

func boxedLinkOf[T any](s Stream[T]) boxedLink {
	inOrder := func(sender *Task, sink flow.Sink[T]) any {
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
func (t *Topology) editLink(e Edge, edit func(*link)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.components, func(c *component) bool { return c.Name == e.To })
	c := *t.components[i]
	c.links = slices.Clone(c.links)
	edit(&c.links[slices.IndexFunc(c.links, func(l link) bool { return l.from == streamRef{t, e.From, e.Stream} })])
	t.components[i] = &c
}
