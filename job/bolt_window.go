package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/window"
)

// maxOverlap is the most windows that one record is in.
const maxOverlap = 100_000

type windowSettings struct {
	Tumbling     time.Duration `job:"tumbling,oneof" doc:"Windows of this length, one after another, counted from 1970 in UTC."`
	Sliding      time.Duration `job:"sliding,oneof" doc:"Windows of this length, which overlap. It needs every."`
	Session      time.Duration `job:"session,oneof" doc:"Windows that end after more than this without a record of their key."`
	Calendar     string        `job:"calendar,oneof" enum:"day week month" doc:"A window for each day, week from Monday, or month."`
	Records      int           `job:"records,oneof" range:"1 1000000000" doc:"Windows of this many of a key's records, in the order of their time."`
	Every        time.Duration `job:"every" doc:"For sliding: how often a window starts."`
	EveryRecords int           `job:"every_records" range:"1 1000000000" doc:"For records: after how many a window starts. By default they do not overlap."`
	Zone         string        `job:"zone" doc:"For calendar: such as UTC or Europe/Berlin. The default is the timezone with which the time was read."`
	Start        string        `job:"start" doc:"The field that takes the window's start, or for session and records the first time. The default is window_start."`
	End          string        `job:"end" doc:"The field that takes the window's end, or for session and records the last time. The default is window_end."`
	measures
}

func addWindow(c *component, s *windowSettings) {
	sound := c.beginStateful(true)
	g, w := &grouping{component: c}, c.windows(s)
	fixed := w.Gap == 0 && w.Records == 0
	bound := record.Field{Type: record.Time, Zone: w.Zone, Bucket: fixed}
	bound.Name = cmp.Or(s.Start, "window_start")
	g.result(&s.Start, bound, jobshape.Column{From: "the window's start"})
	bound.Name = cmp.Or(s.End, "window_end")
	g.result(&s.End, bound, jobshape.Column{From: "the window's end"})
	g.addMeasures(&s.measures)
	if !fixed {
		c.refuse("needs windows that all keys share; rank these results in a tumbling window after this one", map[string]any{"top": &s.Top})
	}
	if w.Records > 0 && len(s.By) > 0 {
		c.needBounds(s.Unbounded, "a key's last window stays open until it is full", "use a window of time")
	}
	if r := g.rank(&s.measures, 2); sound() {
		c.keyed.bounds = g.out.Fields[:2]
		c.addResults(g.bolt().Window(c.keyedInput(&g.plan.Keys), w, &g.plan), g.out, r)
	}
}

func (c *component) windows(s *windowSettings) keyed.Windows {
	w := keyed.Windows{
		Length: s.Tumbling + s.Sliding, Every: s.Tumbling + s.Every, Gap: s.Session,
		Period: window.Period(s.Calendar), Records: s.Records, EveryRecords: cmp.Or(s.EveryRecords, s.Records),
	}
	for _, length := range []*time.Duration{&s.Tumbling, &s.Sliding, &s.Every, &s.Session} {
		if c.Line(length) > 0 && (*length < time.Second || *length%time.Second != 0) {
			c.complain(length, "the duration is %v, want whole seconds, 1s or more", *length)
			return w
		}
	}
	switch {
	case s.Sliding == 0:
		c.refuse("is for sliding windows", map[string]any{"every": &s.Every})
	case s.Every == 0:
		c.complain(&s.Sliding, `a sliding window needs "every": how often one starts, as in every: 1m`)
	case s.Every > s.Sliding:
		c.complain(&s.Every, "every is longer than the window, so some records would be in none; swap the two")
	case s.Sliding/s.Every > maxOverlap:
		c.complain(&s.Every, "each record would be in %d windows, and the limit is %d; make every longer", s.Sliding/s.Every, maxOverlap)
	}
	if s.Records == 0 {
		c.refuse("is for windows of records", map[string]any{"every_records": &s.EveryRecords})
	} else if s.EveryRecords > s.Records {
		c.complain(&s.EveryRecords, "every_records is more than records, so some would be in no window; swap the two")
	}
	if s.Calendar == "" {
		c.refuse("is for calendar windows, as in calendar: day", map[string]any{"zone": &s.Zone})
		if zone := c.timeZone(); s.Tumbling > 0 && s.Tumbling%(24*time.Hour) == 0 && zoneName(zone) != "" {
			c.complain(&s.Tumbling, "its days would be those of UTC, and the times are read in %v; write calendar: day, with a zone if you want another", zone)
		}
		return w
	}
	if w.Zone = cmp.Or(c.timeZone(), time.UTC); s.Zone != "" {
		var err error
		if w.Zone, err = parse.Zone(s.Zone); err != nil {
			c.complain(&s.Zone, "unknown zone %.60q; want one like UTC, Europe/Berlin or +01:00", s.Zone)
		}
	}
	return w
}

// addKeyedAggregate keeps each key's totals as state. Tables get those that a batch has
// changed. For any other bolt, and for having and top, they are whole only at the end of the input.
func addKeyedAggregate(c *component, s *aggregateSettings) {
	sound := c.beginStateful(false)
	g := &grouping{component: c}
	if s.Bucket != nil {
		g.result(&s.Bucket.Into, c.planBucket(&g.plan.Keys.Plan, s.Bucket), newTracer().aggregated(c, s, cmp.Or(s.Bucket.Into, s.Bucket.Field)))
		column := c.keyed.columns[g.out.Fields[0].Name]
		g.meaning, g.out.Fields[0].Role = []string{"buckets of " + column.Every + " of " + column.From + " in " + cmp.Or(column.Zone, "UTC")}, record.Plain
	}
	buckets := len(g.out.Fields)
	g.plan.ByPlace = !c.timed
	g.addMeasures(&s.measures)
	r := g.rank(&s.measures, buckets)
	c.refuse("is for count, sum, min and max alone, since other results have no parts", map[string]any{"partial": &s.Partial})
	if buckets+len(s.By)+len(s.Distinct) > 0 {
		c.needBounds(s.Unbounded, "it keeps every key and every distinct value that it has met", "use a window, which forgets what has closed")
	}
	running := !c.oneOff && s.Having == "" && s.Top == nil && !slices.ContainsFunc(c.subscribers(c), func(bolt *component) bool {
		return bolt.kind != nil && bolt.kind.name != "sql"
	})
	if running {
		for i := range g.out.Fields {
			if g.out.Fields[i].Role = record.Replace; i < buckets+len(s.By) {
				g.out.Fields[i].Role = record.Key
			}
		}
	} else if !c.job.info.Finite || c.clustered() {
		c.complain(nil, "having, top and any bolt but sql need final totals, and its input never ends; use a window")
	}
	if c.timed, c.keyed.running = false, running; sound() {
		c.addResults(g.bolt().Totals(c.keyedInput(&g.plan.Keys), &g.plan, running), g.out, r)
	}
}
