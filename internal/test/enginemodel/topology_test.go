package enginemodel

import (
	"fmt"
	"log/slog"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
)

type kind string

const (
	spoutKind  kind = "spout"
	basicKind  kind = "basic"
	manualKind kind = "manual"
	joinKind   kind = "join" // holds tuples, and anchors to several
	asyncKind  kind = "async"
)

const side gale.Side[*tuple] = "side"

type component struct {
	name    string
	kind    kind
	tasks   int
	streams []*stream
	inputs  []*edge

	timeout    time.Duration // spouts
	maxPending int           // spouts
	width      int           // how many tuples a join or an asynchronous bolt takes at once
	ticks      bool
	odds       odds
}

// odds are the chances, per tuple, of each mishap.
type odds struct{ fail, drop, panic, pause, stall, burst float64 }

type stream struct {
	from   *component
	name   string
	direct bool
	edges  []*edge
}

type edge struct {
	from      *stream
	to        *component
	grouping  gale.Grouping
	converted bool
	keyTasks  [50]atomic.Uint32 // for each partial key, the set of tasks that got it
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// design draws a topology without cycles: each bolt subscribes to earlier components.
func (w *world) design(r *rand.Rand) {
	var streams []*stream
	add := func(c *component) {
		c.name, c.tasks = fmt.Sprint(c.kind, len(w.components)), pick(r, 1, 1, 2, 3, 4)
		for _, name := range []string{gale.DefaultStream, string(side)}[:1+r.IntN(2)] {
			c.streams = append(c.streams, &stream{from: c, name: name})
		}
		w.components, streams = append(w.components, c), append(streams, c.streams...)
	}
	limited := false
	for range 1 + r.IntN(3) {
		c := &component{kind: spoutKind, timeout: pick(r, w.timeouts...), maxPending: pick(r, 0, 0, 0, w.budget/500, w.budget/10)}
		limited = limited || c.maxPending > 0
		add(c)
	}
	for range 1 + r.IntN(6) {
		c := &component{
			kind: pick(r, basicKind, basicKind, manualKind, joinKind, asyncKind), width: pick(r, 2, 3, 8, 40),
			ticks: limited || r.IntN(2) == 0, odds: w.odds(r),
		}
		for _, i := range r.Perm(len(streams))[:min(len(streams), pick(r, 1, 2, 2, 3))] {
			s := streams[i]
			e := &edge{from: s, to: c, converted: r.IntN(5) == 0, grouping: pick(r,
				gale.GroupingShuffle, gale.GroupingByKey, gale.GroupingPartialKey, gale.GroupingGlobal, gale.GroupingAll, gale.GroupingCustom)}
			if s.direct = s.direct || s.edges == nil && r.IntN(7) == 0; s.direct {
				e.grouping = gale.GroupingDirect
			}
			s.edges, c.inputs = append(s.edges, e), append(c.inputs, e)
		}
		add(c)
	}
}

// receivers lists the indexes of the tasks that are due a tuple with this key.
func (e *edge) receivers(key int) (tasks []int) {
	n := e.to.tasks
	switch e.grouping {
	case gale.GroupingByKey:
		return []int{gale.IntKey(int64(key)).Owner(n)}
	case gale.GroupingGlobal:
		return []int{0}
	case gale.GroupingDirect:
		return []int{key % n}
	case gale.GroupingAll, gale.GroupingCustom:
		for task := range n {
			if e.grouping == gale.GroupingAll || key>>task&1 == 1 {
				tasks = append(tasks, task)
			}
		}
		return tasks
	}
	return []int{anyTask}
}

func (e *edge) tasksOfKey(key, task int) int {
	return bits.OnesCount32(e.keyTasks[key].Or(1<<task) | 1<<task)
}

func (e *edge) input(t *gale.Topology) (in gale.Input[*tuple]) {
	s := gale.StreamNamed[*tuple](t, e.from.from.name, e.from.name)
	key := func(t *tuple) gale.Key { return gale.IntKey(int64(t.key)) }
	switch e.grouping {
	case gale.GroupingByKey:
		in = s.ByKey(key)
	case gale.GroupingPartialKey:
		in = s.PartialKey(key)
	case gale.GroupingGlobal:
		in = s.Global()
	case gale.GroupingAll:
		in = s.All()
	case gale.GroupingDirect:
		in = s.Direct()
	case gale.GroupingCustom:
		in = s.Custom(func(_ gale.Task, ids []int) func(*tuple) []int {
			return func(t *tuple) []int {
				chosen := e.receivers(t.key)
				for i, task := range chosen {
					chosen[i] = ids[task]
				}
				return chosen
			}
		})
	default:
		in = s.Shuffle()
	}
	if e.converted {
		in = gale.Convert(in, func(t *tuple) *tuple { return t })
	}
	return in
}

func (w *world) build() (*gale.Topology, error) {
	t := gale.New("model", gale.Logger(slog.New(slog.DiscardHandler)), gale.DrainTimeout(200*time.Millisecond))
	for _, c := range w.components {
		var inputs []gale.Input[*tuple]
		for _, e := range c.inputs {
			inputs = append(inputs, e.input(t))
		}
		in, tasks := gale.Merge(inputs...), gale.Parallelism(c.tasks)
		var main gale.Stream[*tuple]
		switch c.kind {
		case spoutKind:
			main = gale.AddSpout(t, c.name, func(task gale.Task) (*spout, error) {
				return &spout{actor: w.newActor(c, task)}, nil
			}, tasks, gale.MessageTimeout(c.timeout), gale.MaxPending(c.maxPending))
		case basicKind:
			main = gale.AddBasicBolt(t, c.name, in, func(task gale.Task) (*basicBolt, error) {
				return &basicBolt{w.newActor(c, task)}, nil
			}, tasks)
		default:
			var every time.Duration
			if c.kind == joinKind && c.ticks {
				every = w.tick
			}
			main = gale.AddBolt(t, c.name, in, func(task gale.Task) (*manualBolt, error) {
				return &manualBolt{actor: w.newActor(c, task)}, nil
			}, tasks, gale.TickEvery(every))
		}
		if len(c.streams) > 1 {
			side.Of(main)
		}
	}
	plan, err := t.Plan()
	w.firstTask = map[string]int{}
	for _, c := range plan.Components {
		w.firstTask[c.Name] = slices.Min(c.Tasks)
	}
	return t, err
}

func (w *world) describe() string {
	var text strings.Builder
	for _, c := range w.components {
		fmt.Fprintf(&text, "%s x%d", c.name, c.tasks)
		if c.kind == spoutKind {
			fmt.Fprintf(&text, " timeout %v, max pending %d", c.timeout, c.maxPending)
		} else {
			fmt.Fprintf(&text, " width %d, odds %+v", c.width, c.odds)
		}
		for _, e := range c.inputs {
			fmt.Fprintf(&text, " <- %s/%s (%s)", e.from.from.name, e.from.name, e.grouping)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
