package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
)

// design is what stays the same over all the lives of a trial: the graph, and
// what each node makes of an item. It alone decides the right answer.
type design struct {
	batches      bool // transactional
	nodes        []*node
	attempts     int  // of a plain message; -1 is no limit
	lettersInSQL bool // only with batches
}

type kind string

const (
	basicBolt  kind = "basic"
	manualBolt kind = "manual"
	asyncBolt  kind = "async"
	gatherBolt kind = "gather" // anchors to tuples of several messages
	joinBolt   kind = "join"   // splits its input over two bolts, and pairs the halves
	batchBolt  kind = "batch"
	commitBolt kind = "committer" // emits in the commit phase

	jsonSink   kind = "jsonl"
	csvSink    kind = "csv"
	insertSink kind = "insert"
	upsertSink kind = "upsert"
	ownSink    kind = "own" // writes with its own statements
)

var (
	plainBolts = []kind{basicBolt, manualBolt, asyncBolt, joinBolt, gatherBolt}
	plainSinks = []kind{jsonSink, csvSink, insertSink}
	batchBolts = []kind{basicBolt, batchBolt, commitBolt}
	batchSinks = []kind{jsonSink, csvSink, insertSink, upsertSink, ownSink}

	groupings = []gale.Grouping{
		gale.GroupingShuffle, gale.GroupingByKey, gale.GroupingPartialKey, gale.GroupingGlobal,
		gale.GroupingCustom, gale.GroupingDirect, gale.GroupingAll,
	}
)

const (
	sideStream   gale.Side[item] = "side"
	directStream gale.Side[item] = "direct"
)

type node struct {
	name    string
	kind    kind
	inputs  []*edge // none for the first, which reads the spout
	outputs []*edge
	copies  int  // of each item
	picky   bool // it refuses poisoned records for good
	// entangled is set where a tuple may belong to several messages, so that refusing one would bury others.
	entangled bool
}

type edge struct {
	from, to *node
	stream   gale.Side[item]
	grouping gale.Grouping
}

// item is a tuple. Its path names each node and stream that it came by, so no two are alike.
type item struct {
	ID   int64  `json:"id" csv:"id"`
	Path string `json:"path" csv:"path"`

	broadcast bool // every task has it, and one passes it on
	right     bool // which half of a join it is
}

// newDesign draws a graph. A complete one has every kind of node.
func newDesign(seed uint64, batches, complete bool) *design {
	d := newDice(seed, "design")
	g := &design{batches: batches, attempts: -1, lettersInSQL: batches && d.oneIn(2)}
	bolts, sinks := plainBolts, plainSinks
	if batches {
		bolts, sinks = batchBolts, batchSinks
	} else if !complete {
		g.attempts = pick(d, -1, -1, 2, 6)
	}
	some := func(kinds []kind, most int) (chosen []kind) {
		if complete {
			return kinds
		}
		for range d.between(1, most) {
			chosen = append(chosen, pick(d, kinds...))
		}
		return chosen
	}
	g.add(d, basicBolt, nil)
	for _, k := range some(bolts, 5) {
		g.add(d, k, g.nodes)
	}
	sources := slices.Clone(g.nodes)
	for _, k := range some(sinks, 3) {
		g.add(d, k, sources)
	}
	// What reaches no sink would go unchecked.
	for _, n := range sources {
		if len(n.outputs) == 0 {
			connect(d, n, pick(d, g.nodes[len(sources):]...))
		}
	}
	return g
}

func (g *design) add(d dice, k kind, sources []*node) {
	n := &node{name: fmt.Sprint(k, len(g.nodes)), kind: k, copies: pick(d, 1, 1, 1, 2), entangled: k == gatherBolt}
	for range min(len(sources), pick(d, 1, 1, 2)) {
		connect(d, pick(d, sources...), n)
	}
	n.picky = !n.isSink() && !n.entangled && d.oneIn(2)
	g.nodes = append(g.nodes, n)
}

func connect(d dice, from, to *node) {
	e := &edge{from: from, to: to, grouping: pick(d, groupings...), stream: pick(d, gale.DefaultStream, gale.DefaultStream, sideStream)}
	if e.grouping == gale.GroupingAll && to.isSink() {
		e.grouping = gale.GroupingShuffle // the answer would depend on the parallelism
	} else if e.grouping == gale.GroupingDirect {
		e.stream = directStream
	}
	if !slices.ContainsFunc(to.inputs, func(other *edge) bool { return other.from == from && other.stream == e.stream }) {
		from.outputs, to.inputs = append(from.outputs, e), append(to.inputs, e)
		to.entangled = to.entangled || from.entangled
	}
}

func (n *node) isSink() bool { return slices.Contains(batchSinks, n.kind) }

// entries are the components that subscribe to the node's inputs.
func (n *node) entries() []string {
	if n.kind == joinBolt {
		return []string{n.name + "-left", n.name + "-right"}
	}
	return []string{n.name}
}

func (n *node) emitsOn(stream gale.Side[item]) bool {
	return slices.ContainsFunc(n.outputs, func(e *edge) bool { return e.stream == stream })
}

func (n *node) refuses(in item) bool { return n.picky && isPoisoned(in.ID) }

// transform is the node's work.
func (n *node) transform(in item, emit func(gale.Side[item], item)) {
	for _, stream := range []gale.Side[item]{gale.DefaultStream, sideStream, directStream} {
		if stream != gale.DefaultStream && !n.emitsOn(stream) || stream == sideStream && in.ID%3 != 0 {
			continue
		}
		for copy := range n.copies {
			emit(stream, item{ID: in.ID, Path: fmt.Sprintf("%s/%c%s%c%d", in.Path, n.name[0], n.name[len(n.kind):], stream[2], copy)})
		}
	}
}

func (g *design) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "batches %v, attempts %d", g.batches, g.attempts)
	for _, n := range g.nodes {
		fmt.Fprintf(&text, "\n  %s (picky %v)", n.name, n.picky)
		for _, e := range n.inputs {
			fmt.Fprintf(&text, " <- %s.%s by %s", e.from.name, e.stream, e.grouping)
		}
	}
	return text.String()
}
