package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gale/gale/internal/ledger"
)

// graph is a topology with its names resolved. Each run has a fresh one.
type graph struct {
	topology *Topology
	extensions
	byName   map[string]*node
	nodes    []*node // spouts, then bolts with each after its sources
	spouts   []*node
	bolts    []*node // by ledger column
	mistakes []error
}

// node is a component in a graph.
type node struct {
	*component
	kind      string
	effective Settings
	taskIDs   []int
	streams   []StreamPlan
	inputs    []*edge
	outputs   []*edge

	column  int32   // a bolt's place in the ledgers
	origins []*node // the spouts that can reach a bolt
	reach   []*node // the bolts that this can reach, upstream first
	// besideOthers is set for a bolt if a replay on its way there would also go elsewhere.
	besideOthers bool
	place        int // in a chain; the bolt at 0 is never borrowed

	nodeState
}

type edge struct {
	link
	source, target *node
	sent           atomic.Uint64
}

func (n *node) isSpout() bool       { return n.addedAs == KindSpout }
func (n *node) isCoordinator() bool { return n.kind == KindCoordinator }

func (n *node) String() string {
	if n.isCoordinator() { // the user knows it as the batch spout
		return fmt.Sprintf("spout %q", strings.TrimSuffix(n.Name, "/coordinator"))
	}
	if n.isSpout() || n.kind == KindBatchSpout {
		return fmt.Sprintf("spout %q", n.Name)
	}
	return fmt.Sprintf("bolt %q", n.Name)
}

func (n *node) stream(name string) (StreamPlan, bool) {
	i := slices.IndexFunc(n.streams, func(s StreamPlan) bool { return s.Name == name })
	if i < 0 {
		return StreamPlan{}, false
	}
	return n.streams[i], true
}

func (g *graph) complain(about any, format string, args ...any) {
	g.mistakes = append(g.mistakes, fmt.Errorf("gale: %v: %s", about, fmt.Sprintf(format, args...)))
}

func (t *Topology) resolve() (*graph, error) {
	var d definition
	t.edit(func() { d = t.clone() })
	g := &graph{topology: t, extensions: d.extensions, byName: map[string]*node{}}
	whole := fmt.Sprintf("topology %q", t.name)
	if t.name == "" {
		g.complain(whole, "the name is empty; give one to gale.New")
	}
	for _, mistake := range t.settings.mistakes() {
		g.complain(whole, "%v", mistake)
	}
	for _, c := range d.components {
		g.addNode(c)
	}
	for _, side := range d.sides {
		g.addSide(side)
	}
	for _, n := range g.nodes {
		for _, l := range n.links {
			g.addEdge(n, l)
		}
	}
	g.numberTasks(whole)
	g.sort()
	if len(g.spouts) == 0 {
		g.complain(whole, "there is no spout; add one with gale.AddSpout")
	}
	g.addControls()
	return g, errors.Join(g.mistakes...)
}

func (g *graph) addNode(c *component) {
	n := &node{
		component: c,
		kind:      cmp.Or(g.kinds[c.Name], c.addedAs),
		effective: c.Settings.over(g.topology.settings),
		streams:   []StreamPlan{{DefaultStream, c.emits}},
	}
	g.nodes = append(g.nodes, n)
	first := cmp.Or(g.byName[c.Name], n)
	g.byName[c.Name] = first
	if n.isCoordinator() && first.isCoordinator() {
		return // its batch spout has the same stem and options, and answers for them
	}
	if first != n {
		g.complain(n, "another component has this name; rename one of them")
	}
	if problem := nameProblem(c.Name); problem != "" {
		g.complain(n, "the name %s", problem)
	}
	for _, mistake := range c.Settings.mistakes() {
		g.complain(n, "%v", mistake)
	}
	g.refuseIdleOptions(n)
	if c.Prepare == nil {
		g.complain(n, "prepare is nil; pass a function that returns an instance")
	}
	if !n.isSpout() && len(c.links) == 0 && n.kind != KindBatchSpout {
		g.complain(n, "it has no input; pass a stream with a grouping, such as lines.Shuffle()")
	}
	if c.Declared.Kind() != reflect.Interface {
		for _, mistake := range c.Mistakes(c.Declared) {
			g.complain(n, "%v", mistake)
		}
	}
}

// refuseIdleOptions finds a spout's own options that belong to the other kind of
// spout. Given to the topology, they are only defaults for those that they fit.
func (g *graph) refuseIdleOptions(n *node) {
	batched := n.kind == KindBatchSpout
	if batched && n.Settings.MaxPending != nil {
		g.complain(n, "gale.MaxPending does not apply to batches; limit them with txn.MaxOpen and txn.BatchSize")
	}
	if batched && n.Settings.DeadLetters != nil {
		g.complain(n, "gale.DeadLetters does not apply to batches; subscribe a committer to txn.DeadLetters.Of the spout's stream")
	}
	if (n.kind == KindBatchBolt || n.kind == KindCommitter) && valueOr(n.Settings.TickEvery, 0) > 0 {
		g.complain(n, "gale.TickEvery does not apply to a batch bolt or a committer, which is never ticked; do that work in FinishBatch")
	}
	if n.kind == KindSpout && len(n.Settings.extras) > 0 {
		g.complain(n, "the options of package txn apply only to batches; leave them out, or add the spout with txn.AddSpout")
	}
}

func nameProblem(name string) string {
	switch {
	case name == "":
		return "is empty; choose one"
	case strings.HasPrefix(name, "__"):
		return `starts with "__", which is reserved; choose another`
	}
	return ""
}

func (g *graph) addSide(side sideStream) {
	n := g.byName[side.component]
	if n == nil {
		g.complain(fmt.Sprintf("stream %q", side.Name), "it is declared on %q, which is no component; %s", side.component, g.knownNames())
		return
	}
	if problem := nameProblem(side.Name); problem != "" {
		g.complain(n, "the name of stream %q %s", side.Name, problem)
	}
	switch declared, ok := n.stream(side.Name); {
	case !ok:
		n.streams = append(n.streams, side.StreamPlan)
	case declared.Type != side.Type:
		g.complain(n, "stream %q is declared both as %v and as %v; rename one of them", side.Name, declared.Type, side.Type)
	}
}

func (g *graph) knownNames() string {
	return "the components are " + QuoteAll(slices.Sorted(maps.Keys(g.byName)))
}

func (g *graph) addEdge(target *node, l link) {
	if l.from.topology != g.topology {
		g.complain(target, "an input is not a stream of this topology; use one that adding to this topology returned")
		return
	}
	source := g.byName[l.from.component]
	if source == nil {
		g.complain(target, "input %q is no component; %s", l.from.component, g.knownNames())
		return
	}
	stream := fmt.Sprintf("stream %q of %q", l.from.stream, source.Name)
	switch declared, ok := source.stream(l.from.stream); {
	case !ok:
		g.complain(target, "%s is not declared; declare it with Side.Of", stream)
	case declared.Type != l.emits:
		g.complain(target, "%s carries %v, not %v; use that type, and gale.Convert if need be", stream, declared.Type, l.emits)
	}
	if l.missing != "" {
		g.complain(target, "the %s function for %s is nil; pass one", l.missing, stream)
	}
	for _, other := range source.outputs {
		switch {
		case other.from.stream != l.from.stream, l.standsFor != nil:
		case other.target == target:
			g.complain(target, "it subscribes to %s twice; keep one grouping", stream)
		case (other.grouping == GroupingDirect) != (l.grouping == GroupingDirect):
			g.complain(target, "it and %v subscribe to %s, and only one of them directly; give the direct one a stream of its own", other.target, stream)
		}
	}
	e := &edge{link: l, source: source, target: target}
	source.outputs, target.inputs = append(source.outputs, e), append(target.inputs, e)
}

func (g *graph) numberTasks(whole string) {
	next, spoutTasks := 1, 0
	for _, n := range slices.SortedStableFunc(slices.Values(g.nodes), func(a, b *node) int { return strings.Compare(a.Name, b.Name) }) {
		for range min(valueOr(n.effective.Parallelism, 1), maxParallelism) {
			n.taskIDs = append(n.taskIDs, next)
			next++
		}
		if n.isSpout() {
			spoutTasks += len(n.taskIDs)
		}
	}
	if spoutTasks > ledger.MaxOwners {
		g.complain(whole, "the spouts have %d tasks together, want at most %d", spoutTasks, ledger.MaxOwners)
	}
}

// sort puts the nodes upstream first, and otherwise in the order they were added.
func (g *graph) sort() {
	placed := map[*node]bool{}
	var path []*node
	var place func(*node)
	place = func(n *node) {
		if start := slices.Index(path, n); start >= 0 {
			var names []string
			for _, on := range path[start:] {
				names = append(names, on.Name)
			}
			g.complain(n, "it is on a cycle through %s; feed the loop back through a spout instead", QuoteAll(names))
			return
		}
		if placed[n] {
			return
		}
		path = append(path, n)
		for _, e := range n.inputs {
			place(e.source)
		}
		path, placed[n] = path[:len(path)-1], true
		if n.isSpout() {
			g.spouts = append(g.spouts, n)
		} else {
			n.column = int32(len(g.bolts))
			g.bolts = append(g.bolts, n)
		}
	}
	for _, n := range g.nodes {
		place(n)
	}
	g.nodes = slices.Concat(g.spouts, g.bolts)
}

// addControls lets package txn check the plan and subscribe bolts to their coordinators.
func (g *graph) addControls() {
	g.mistakes = append(g.mistakes, g.complaints...)
	if g.controls == nil {
		return
	}
	controls, mistakes := g.controls(g.plan())
	if g.mistakes = append(g.mistakes, mistakes...); len(g.mistakes) > 0 {
		return
	}
	for _, n := range g.bolts {
		if coordinator, ok := controls[n.Name]; ok {
			g.addEdge(n, n.control(coordinator))
		}
	}
}

// traceReach fills in each node's origins and reach.
func (g *graph) traceReach() {
	for _, n := range g.nodes {
		reached := map[*node]bool{n: true}
		for _, bolt := range g.bolts {
			if bolt != n && slices.ContainsFunc(bolt.inputs, func(e *edge) bool { return reached[e.source] }) {
				reached[bolt] = true
				n.reach = append(n.reach, bolt)
				if n.isSpout() {
					bolt.origins = append(bolt.origins, n)
				}
			}
		}
	}
	for _, n := range g.nodes {
		for _, bolt := range n.reach {
			bolt.besideOthers = bolt.besideOthers || slices.ContainsFunc(n.outputs, func(e *edge) bool {
				return e.target != bolt && !slices.Contains(e.target.reach, bolt)
			})
		}
	}
}
