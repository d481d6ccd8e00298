package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/flow"
)

// crossing is the topic through which all the crossing edges into one bolt go, so
// that equal keys on any of them meet.
type crossing struct {
	bolt       string
	tasks      int
	edges      []edge
	partitions int
	batched    bool
	stateful   bool // its bolt keeps keyed state
	timed      bool // it carries marks, as frames of one more edge
	upgrade    bool
	// keysUncheckable is set once a key has been seen to change by crossing.
	keysUncheckable atomic.Bool
	topic           string // also the name of the group that reads it
}

type edge struct {
	gale.EdgePlan
	senders int
	codec   wire.Codec
	key     func(any) flow.Hash
}

func (c *crossing) receiver() string { return c.bolt + "/receive" }

func (c *crossing) has(grouping gale.Grouping) bool {
	return slices.ContainsFunc(c.edges, func(e edge) bool { return e.Grouping == grouping })
}

func (c *crossing) keyed() bool {
	return !slices.ContainsFunc(c.edges, func(e edge) bool { return e.Grouping != gale.GroupingByKey })
}

// seal numbers the edges and names the topic. Whatever changes the meaning of its records changes the name.
func (c *crossing) seal(app string, batched bool) {
	slices.SortFunc(c.edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Stream, b.Stream)) })
	c.batched = batched
	meaning := fmt.Sprintf("%q %d %t", c.bolt, c.partitions, batched)
	for _, e := range c.edges {
		meaning += fmt.Sprintf(" %q %q %s %s", e.From, e.Stream, e.Grouping, e.codec.Shape)
	}
	if c.timed {
		meaning += " timed"
	}
	c.topic = nameFor(app, c.bolt, meaning)
}

var unfit = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// nameFor names a topic or a group. It must never change.
func nameFor(app, component, meaning string) string {
	return fmt.Sprintf("%s.%.60s.%.4x", app, unfit.ReplaceAllString(component, "-"), sha256.Sum256([]byte(meaning)))
}

// departure is a tuple on its way to the topic.
type departure struct {
	edge  int
	value any
}

// arrival is a tuple on its way from the topic.
type arrival struct {
	edge  int32
	task  int32
	value any
	from  *ownedPartition // nil in a transaction
}

// Wrapped implements [engine.Wrapper], so that a dead letter has the user's value.
func (a arrival) Wrapped() any { return a.value }

func (e edge) name() engine.Edge { return engine.Edge{From: e.From, Stream: e.Stream, To: e.To} }

// tap returns the input that has the tuples of the edges chosen, and how many tasks suit it.
func (c *crossing) tap(t *gale.Topology, chosen func(edge) bool) (in gale.Input[departure], tasks gale.Option) {
	const mostTasks = 4
	senders := 0
	for i, e := range c.edges {
		if chosen(e) {
			values, key := (*engine.Topology)(t).Tap(e.name())
			c.edges[i].key, senders = key, senders+e.senders
			in = gale.Merge(in, gale.Convert(gale.Input[any](values), func(v any) departure { return departure{i, v} }))
		}
	}
	if c.timed || c.stateful { // one task keeps the order, and writes the mark after all tuples
		senders = 1
	}
	return in, gale.Parallelism(min(senders, mostTasks))
}

// splice feeds the bolt from the topic.
func (c *crossing) splice(t *gale.Topology, arrivals gale.Stream[arrival]) {
	for i, e := range c.edges {
		routed := arrivals.Custom(func(_ gale.Task, tasks []int) func(arrival) []int {
			return func(a arrival) []int {
				// A retry that comes after its partition has gone is the next owner's to make.
				if int(a.edge) != i || a.from != nil && a.from.gone.Load() {
					return nil
				}
				return tasks[a.task : a.task+1]
			}
		})
		(*engine.Topology)(t).Splice(e.name(), engine.Input[any](gale.Convert(routed, arrival.Wrapped)))
	}
}

// unpack appends the frames of a record.
func (c *crossing) unpack(frames []wire.Frame, r *kgo.Record) ([]wire.Frame, error) {
	edges := len(c.edges)
	if c.timed {
		edges++
	}
	frames, err := wire.Split(frames, r.Value, edges)
	if err != nil {
		return nil, fmt.Errorf("cluster: the record %s/%d@%d cannot be read: %w", r.Topic, r.Partition, r.Offset, err)
	}
	return frames, nil
}

// newDecoder returns the function with which one task decodes frames.
func (c *crossing) newDecoder() func(wire.Frame) (any, error) {
	var decoders []func([]byte) (any, error)
	for _, e := range c.edges {
		decoders = append(decoders, e.codec.NewDecoder())
	}
	return func(f wire.Frame) (any, error) {
		value, err := decoders[f.Edge](f.Value)
		if err != nil {
			e := &c.edges[f.Edge]
			return nil, fmt.Errorf("cluster: cannot decode a value from %q to %q: %w", e.From, e.To, err)
		}
		return value, nil
	}
}
