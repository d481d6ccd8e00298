package job

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/suggest"
)

// measures are the settings that window and aggregate share.
type measures struct {
	By             []string                            `job:"by" doc:"The fields whose values make a group."`
	Count          string                              `job:"count" doc:"The field that takes the number of records."`
	Sum            fieldList                           `job:"sum,names" doc:"Fields to sum, as RESULT: FIELD, or a list of those that keep their names."`
	Min            fieldList                           `job:"min,names" doc:"Fields to take the least of, written as for sum."`
	Max            fieldList                           `job:"max,names" doc:"Fields to take the greatest of, written as for sum."`
	Avg            fieldList                           `job:"avg,names" doc:"Fields to take the mean of, written as for sum."`
	First          fieldList                           `job:"first,names" doc:"Fields to take the earliest value of, written as for sum."`
	Last           fieldList                           `job:"last,names" doc:"Fields to take the latest value of, written as for sum."`
	Distinct       fieldList                           `job:"distinct,names" doc:"Fields whose different values are counted exactly, written as for sum."`
	ApproxDistinct fieldList                           `job:"approx_distinct,names" doc:"The same in at most 16 KiB: exact up to 1,024, and then within about 1%."`
	Percentile     []settings.Pair[percentileSettings] `job:"percentile" doc:"Percentiles within 1%, as p95: FIELD, or RESULT: {field: FIELD, at: 99.9}."`
	Having         settings.Expression                 `job:"having" doc:"Keeps the results for which this is true."`
	Top            *topSettings                        `job:"top" doc:"Keeps the first few results of each window, and numbers them."`
	Unbounded      bool                                `job:"unbounded" doc:"Allows state that is kept for good for every key."`
}

type percentileSettings struct {
	Field string `job:"field,required,short" doc:"A field of type int or decimal."`
	At    string `job:"at" doc:"From 0 to 100. The default is the number in a result's name such as p95 or latency_p50."`
}

type topSettings struct {
	N      int      `job:"n,required" range:"1 1000000" doc:"How many to keep."`
	By     string   `job:"by,required" doc:"The result that ranks them, the greatest first. Ties go by the key."`
	Per    []string `job:"per" doc:"Fields of the key. Each of their values has a ranking of its own."`
	Lowest bool     `job:"lowest" doc:"Puts the least first."`
	Into   string   `job:"into" doc:"The field that takes the rank, from 1. The default is place."`
}

// needWholeGroups reports whether any result cannot be made by adding up parts in a table.
func (s *measures) needWholeGroups() bool {
	return len(s.Avg)+len(s.First)+len(s.Last)+len(s.Distinct)+len(s.ApproxDistinct)+len(s.Percentile) > 0 || s.Having != "" || s.Top != nil
}

// grouping gathers what a stateful bolt computes, and the fields of its results.
type grouping struct {
	*component
	plan    keyed.Plan
	out     record.Schema
	meaning []string
}

func (g *grouping) result(at any, f record.Field, column jobshape.Column) {
	if _, twice := g.out.Find(f.Name); twice {
		g.complain(at, "two results are named %q; give one another name, as in max: {highest: FIELD} or start: opened", f.Name)
	}
	g.out, g.keyed.columns[f.Name] = g.out.With(f), column
}

func (g *grouping) addMeasures(s *measures) {
	g.keyed.grouping = g
	for i := range s.By {
		f, _ := g.field(&s.By[i])
		g.plan.Keys.Keys = append(g.plan.Keys.Keys, f)
		g.meaning = append(g.meaning, "by "+g.describe(f))
		g.result(&s.By[i], record.Field{Name: s.By[i], Type: f.Type, Zone: f.Zone, Bucket: f.Bucket}, g.trace(f.Name))
	}
	if g.plan.Count = s.Count != ""; g.plan.Count {
		g.result(&s.Count, record.Field{Name: s.Count, Type: record.Int}, jobshape.Column{From: "the count"})
	}
	ops := []keyed.Op{keyed.Sum, keyed.Min, keyed.Max, keyed.Avg, keyed.First, keyed.Last, keyed.Distinct, keyed.ApproxDistinct}
	for i, list := range []fieldList{s.Sum, s.Min, s.Max, s.Avg, s.First, s.Last, s.Distinct, s.ApproxDistinct} {
		for j := range list {
			source := &list[j].Value
			if *source == "" {
				source = &list[j].Name
			}
			g.measure(keyed.Measure{Op: ops[i]}, &list[j].Name, source)
		}
	}
	for i := range s.Percentile {
		p := &s.Percentile[i]
		g.measure(keyed.Measure{Op: keyed.Percentile, Percent: g.percent(p)}, &p.Name, &p.Value.Field)
	}
	if !g.plan.Count && len(g.plan.Measures) == 0 {
		g.complain(nil, "it computes nothing; give it count, or a measure such as sum, avg or distinct")
	}
}

func (g *grouping) measure(m keyed.Measure, name, source *string) {
	f, ok := g.field(source)
	numeric, ordered := m.Op == keyed.Sum || m.Op == keyed.Avg || m.Op == keyed.Percentile, m.Op == keyed.Min || m.Op == keyed.Max
	if ok && (numeric && !f.Type.Numeric() || ordered && f.Type == record.Any) {
		g.complain(source, "the field %q is %v; give it the type int or decimal where it is read, or convert it in a map", f.Name, f.Type)
	}
	if (m.Op == keyed.First || m.Op == keyed.Last) && !g.timed && !g.blind && !g.inFileOrder() {
		g.complain(name, "nothing says which record is the %s; %s", m.Op, g.timeHint())
	}
	m.Of = f
	g.plan.Measures, g.meaning = append(g.plan.Measures, m), append(g.meaning, fmt.Sprintf("%s of %s", m.Op, g.describe(f)))
	column := g.trace(f.Name)
	if column.From = fmt.Sprintf("%s of %s", m.Op, column.From); m.Op == keyed.Percentile {
		column.From += fmt.Sprint(" at ", m.Percent)
	}
	g.result(name, m.Result(*name), column)
}

func (c *component) inFileOrder() bool {
	_, files := c.sources[0].own.(*fileSpoutSettings)
	return files && len(c.sources) == 1 && !c.unplaced && len(c.belowState) == 0
}

var percentInName = regexp.MustCompile(`(?:^|_)p(\d\d?)(?:_|$)`)

func (c *component) percent(p *settings.Pair[percentileSettings]) float64 {
	text := p.Value.At
	if inName := percentInName.FindStringSubmatch(p.Name); text == "" && inName != nil {
		text = inName[1]
	}
	percent, err := strconv.ParseFloat(text, 64)
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
		c.complain(&p.Name, "which percentile is %q? Name it as in p95, or write {field: %s, at: 99.9}, from 0 to 100", p.Name, p.Value.Field)
	}
	return percent
}

// rank reads having and top. The first fields of a result, up to shared, are the same throughout a ranking.
func (g *grouping) rank(s *measures, shared int) (r ranking) {
	r.keys = g.out.Fields[shared : shared+len(s.By)]
	r.within = slices.Clone(g.out.Fields[:shared])
	if s.Having != "" {
		condition, ok := g.compile(&s.Having, g.out)
		if r.having = &condition; ok && condition.Type != record.Bool {
			g.complain(&s.Having, "having is %v, want an expression that is true or false", condition.Type)
		}
	}
	top := s.Top
	if top == nil {
		return r
	}
	r.n, r.lowest = top.N, top.Lowest
	var ok bool
	if r.by, ok = g.out.Find(top.By); !ok {
		g.complain(&top.By, "it has no result %q to rank by; %s", top.By, suggest.Hint(top.By, g.out.Names()))
	} else if r.by.Type == record.Any {
		g.complain(&top.By, "the field %q is any, which has no order; give it a type where it is read", top.By)
	}
	for i, name := range top.Per {
		if f, _ := g.out.Find(name); slices.Contains(s.By, name) {
			r.within = append(r.within, f)
		} else {
			g.complain(&top.Per[i], `%q is not among the fields of "by"; %s`, name, suggest.Hint(name, s.By))
		}
	}
	if len(top.Per) >= len(s.By) {
		g.complain(top, `each ranking would have one result; add the field to rank, such as a page, to "by"`)
	}
	g.result(&top.Into, record.Field{Name: cmp.Or(top.Into, "place"), Type: record.Int}, jobshape.Column{From: "the place by " + g.keyed.columns[top.By].From})
	return r
}

func (g *grouping) bolt() keyed.Bolt { return g.statefulBolt(strings.Join(g.meaning, ", ")) }
