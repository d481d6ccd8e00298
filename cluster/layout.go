package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

// layout is where a topology is cut. Making one touches no broker.
type layout struct {
	*settings
	app       string
	plan      gale.Plan // as the user wired it
	crossings []*crossing

	// stages has, for each component in a transaction, the batch spout whose batches it gets.
	stages map[string]string
	// stores has the user's store for each of those spouts.
	stores map[string]txn.Store
	// timed has those of them whose lanes have event time.
	timed map[string]bool
	// origins has the user's spouts that lead to each component.
	origins map[string][]string
}

var appName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)

func newLayout(t *gale.Topology, app string, options []Option) (*layout, error) {
	l := &layout{settings: newSettings(options), app: app, stages: map[string]string{}, stores: map[string]txn.Store{}, timed: map[string]bool{}, origins: map[string][]string{}}
	l.require(appName.MatchString(app), "the application's name is %q, want 1 to 100 letters, digits, - and _, since topics are named after it", app)
	var err error
	if l.plan, err = t.Plan(); err != nil {
		return nil, errors.Join(append(l.mistakes, err)...)
	}
	l.checkNames()
	for _, c := range l.plan.Components {
		switch c.Kind {
		case gale.KindSpout:
			l.origins[c.Name] = []string{c.Name}
		case gale.KindCoordinator:
		case gale.KindBatchSpout:
			host := txnrun.HostOf(t, c.Name)
			timed, _ := txnrun.Traits(t, c.Name)
			l.origins[c.Name], l.stages[c.Name], l.timed[host] = []string{host + "/coordinator"}, host, l.timed[host] || timed
			l.stores[host] = engine.Slot[txn.Store](host).Get((*engine.Topology)(t))
		default:
			_, stateful := txnrun.Traits(t, c.Name)
			l.place(c, stateful)
		}
	}
	for _, bolt := range slices.Sorted(maps.Keys(l.partitions)) {
		_, exists := l.plan.Component(bolt)
		l.require(!exists || l.crossingInto(bolt) != nil, "Partitions names %q, and none of its inputs crosses; leave it out, or add Cross(%[1]q)", bolt)
	}
	return l, errors.Join(l.mistakes...)
}

func (l *layout) inputsOf(bolt string) []gale.EdgePlan {
	return slices.DeleteFunc(slices.Clone(l.plan.Edges), func(e gale.EdgePlan) bool { return e.To != bolt || e.Grouping == gale.GroupingControl })
}

func (l *layout) crossingInto(bolt string) *crossing {
	if i := slices.IndexFunc(l.crossings, func(c *crossing) bool { return c.bolt == bolt }); i >= 0 {
		return l.crossings[i]
	}
	return nil
}

func (l *layout) checkNames() {
	var bolts, spouts []string
	for _, c := range l.plan.Components {
		if c.Kind == gale.KindSpout {
			spouts = append(spouts, c.Name)
		} else if len(l.inputsOf(c.Name)) > 0 {
			bolts = append(bolts, c.Name)
		}
	}
	isBolt := func(option, name string) bool {
		return l.require(slices.Contains(bolts, name), "%s names %q, which is no bolt; the bolts are %q", option, name, bolts)
	}
	for _, edge := range slices.SortedFunc(maps.Keys(l.local), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		if bolt, from := edge[0], edge[1]; isBolt("Local", bolt) {
			l.require(!l.cross[bolt], "bolt %q is given both Local and Cross; keep one", bolt)
			l.require(from == "" || slices.ContainsFunc(l.inputsOf(bolt), func(e gale.EdgePlan) bool { return e.From == from }),
				"Local names an input of %q from %q, and it has none", bolt, from)
		}
	}
	for _, bolt := range slices.Sorted(maps.Keys(l.cross)) {
		isBolt("Cross", bolt)
	}
	for _, bolt := range slices.Sorted(maps.Keys(l.partitions))[1:] {
		isBolt("Partitions", bolt)
	}
	for _, spout := range slices.Sorted(maps.Keys(l.ownInput)) {
		l.require(slices.Contains(spouts, spout), "OwnInput names %q, which is no plain spout; those are %q", spout, spouts)
	}
}

// place decides which of a bolt's inputs cross, and which stage it is in.
func (l *layout) place(bolt gale.ComponentPlan, stateful bool) {
	inputs := l.inputsOf(bolt.Name)
	stage := l.stages[inputs[0].From]
	if stateful || slices.ContainsFunc(inputs, func(e gale.EdgePlan) bool { return l.stages[e.From] != stage }) {
		l.cross[bolt.Name] = true
		l.require(!slices.ContainsFunc(inputs, l.isLocal), "bolt %q keeps keyed state, or takes batches that commit apart, so its input must cross; drop Local(%[1]q)", bolt.Name)
	}
	c := &crossing{bolt: bolt.Name, tasks: len(bolt.Tasks), partitions: 1, upgrade: l.upgrade, stateful: stateful}
	for _, e := range inputs {
		l.origins[bolt.Name] = append(l.origins[bolt.Name], l.origins[e.From]...)
		if l.crosses(e) {
			l.addEdge(c, e)
		}
	}
	slices.Sort(l.origins[bolt.Name])
	l.origins[bolt.Name] = slices.Compact(l.origins[bolt.Name])

	if len(c.edges) > 0 {
		if stateful && !c.keyed() {
			c.partitions = 1
		}
		c.seal(l.app, stage != "")
		l.crossings = append(l.crossings, c)
	}
	if c.batched {
		l.stores[c.receiver()], l.timed[c.receiver()], stage = l.stores[stage], c.timed, c.receiver()
	}
	l.stages[bolt.Name] = stage
}

func (l *layout) isLocal(e gale.EdgePlan) bool {
	return l.local[[2]string{e.To, ""}] || l.local[[2]string{e.To, e.From}]
}

func (l *layout) crosses(e gale.EdgePlan) bool {
	keyed := e.Grouping == gale.GroupingByKey || e.Grouping == gale.GroupingGlobal
	switch {
	case l.cross[e.To]:
		return l.require(keyed || e.Grouping == gale.GroupingShuffle,
			"bolt %q: its input from %q has the grouping %q, which cannot cross; use ByKey, Global or Shuffle, or drop Cross(%[1]q)", e.To, e.From, e.Grouping)
	case l.stages[e.From] != "", l.isLocal(e):
		return false
	}
	l.require(keyed || e.Grouping == gale.GroupingShuffle || e.Grouping == gale.GroupingPartialKey,
		"bolt %q: its input from %q has the grouping %q, which would reach only the tasks of the sender's process; use ByKey or Global, or if that is what you want add Local(%[1]q, %[2]q)", e.To, e.From, e.Grouping)
	return keyed
}

func (l *layout) addEdge(c *crossing, e gale.EdgePlan) {
	from, _ := l.plan.Component(e.From)
	carries := from.Streams[slices.IndexFunc(from.Streams, func(s gale.StreamPlan) bool { return s.Name == e.Stream })].Type
	codec, err := wire.For(carries, l.codecs)
	l.require(err == nil, "bolt %q: its input from %q carries %v, which cannot cross, since %v; change the type, give it a Codec, or keep the edge in its process", e.To, e.From, carries, err)
	c.edges = append(c.edges, edge{EdgePlan: e, codec: codec, senders: len(from.Tasks)})
	c.timed = c.timed || l.timed[l.stages[e.From]] && (c.stateful || e.Stream != string(txn.DeadLetters))
	if e.Grouping != gale.GroupingGlobal {
		c.partitions = cmp.Or(l.partitions[c.bolt], l.partitions[""])
	}
}

// checkStores is apart from the layout, so that a plan can be made with a stand-in for a database.
func (l *layout) checkStores() error {
	var mistakes []error
	for _, c := range l.plan.Components {
		if store, ok := l.stores[c.Name].(txn.ConfinedStore); ok {
			if why := store.Confined(); why != "" {
				mistakes = append(mistakes, fmt.Errorf("cluster: spout %q: workers cannot share its store, since %s; use postgres.Open or kafka.NewStore", c.Name, why))
			}
		}
	}
	return errors.Join(mistakes...)
}

// oneOwner answers txn.NeedOneOwner.
func (l *layout) oneOwner(bolt string) error {
	for _, c := range l.crossings {
		if c.receiver() == l.stages[bolt] && (c.partitions == 1 || c.keyed() && (c.bolt == bolt || c.stateful && l.local[[2]string{bolt, ""}])) {
			return nil
		}
	}
	return fmt.Errorf("cluster: it needs one owner per key, and every lane may get any key; group its input with ByKey or Global and add Cross(%q), or keep to updates that commute: count, sum, min and max", bolt)
}
