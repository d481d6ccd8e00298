package job

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
)

// maxChosenTasks keeps a batch's signals cheap on a large machine.
const maxChosenTasks = 16

// parallelism is what the job says, or else all cores if nothing can depend on it.
func (c *component) parallelism() gale.Option {
	if c.spout != nil {
		return gale.Parallelism(max(c.spout.Parallelism, 1))
	}
	c.tasks = cmp.Or(c.bolt.Parallelism, c.chooseTasks())
	return gale.Parallelism(c.tasks)
}

func (c *component) chooseTasks() int {
	cores := min(runtime.GOMAXPROCS(0), maxChosenTasks)
	if !c.takesAnyOrder() {
		return 1
	}
	_, adds := c.own.(*aggregateSettings)
	split, _ := c.own.(*splitSettings)
	// Reading and writing take about as long as these two, and each further aggregate gives its sink more parts to combine.
	half := max(cores/2, 1)
	switch {
	case c.keepsState():
		return cores
	case len(c.inputs) == 1 && c.inputs[0].source.soleParser() == c: // the spout does its work
		return 1
	case adds && !slices.ContainsFunc(c.inputs, func(in input) bool { return in.source.tasks > 1 }):
		return min(half, 2) // one task can feed no more
	case adds, split != nil && split.Pattern == "":
		return half
	}
	return cores
}

// takesAnyOrder reports whether the job's results stay the same, and in the same order, however a
// bolt's input is spread and whichever part comes first. Of the bolts below it only the settings are known.
func (c *component) takesAnyOrder() bool {
	if c.anyOrder == nil {
		c.anyOrder = new(false) // for a cycle
		*c.anyOrder = c.exact && c.settings.Cluster == nil && c.replay == nil && c.ignoresOrder()
	}
	return *c.anyOrder
}

func (c *component) ignoresOrder() bool {
	if c.kind == nil || slices.ContainsFunc(c.bolt.Input, func(in inputSettings) bool { return in.Grouping != "" || len(in.By) > 0 }) {
		return false
	}
	below := c.subscribers(c)
	s, adds := c.own.(*aggregateSettings)
	switch {
	case c.keepsState(): // it goes by the records' stamps
		return !slices.ContainsFunc(c.above(nil), func(other *component) bool {
			return other.spout != nil && !other.needsStamps() || other.bolt != nil && !keepsPlaces(other) && !other.keepsState()
		})
	case adds: // of equal decimals such as 1.5 and 1.50, min and max keep the first
		return !s.Partial && len(s.Min)+len(s.Max) == 0 && !slices.ContainsFunc(below, func(sink *component) bool {
			redis, _ := sink.own.(*redisSinkSettings)
			_, sql := sink.own.(*sqlSettings)
			return !sql && (redis == nil || redis.Set != "")
		})
	}
	return slices.Contains([]string{"parse", "split", "explode", "filter", "map"}, c.kind.name) &&
		!slices.ContainsFunc(below, func(next *component) bool { return !next.takesAnyOrder() })
}

// spreads reports whether gale has given some bolt several tasks.
func (b *builder) spreads() bool {
	return slices.ContainsFunc(b.all, func(c *component) bool { return c.tasks > 1 && c.bolt.Parallelism == 0 })
}

// sortByOrigin gives letters that several tasks have made the order of their lines.
func sortByOrigin(letters []letter.Letter) {
	place := func(origin string) (string, int64) {
		at := strings.LastIndexAny(origin, ":@") + 1
		line, _ := strconv.ParseInt(origin[at:], 10, 64)
		return origin[:at], line
	}
	slices.SortStableFunc(letters, func(a, b letter.Letter) int {
		x, i := place(a.Origin)
		y, j := place(b.Origin)
		return cmp.Or(strings.Compare(x, y), cmp.Compare(i, j), strings.Compare(a.Component, b.Component))
	})
}
