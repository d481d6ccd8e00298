package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/txn"
)

type aggregateSettings struct {
	Bucket *bucketSettings `job:"bucket" doc:"Also groups by the record's own time."`
	measures
	Partial bool `job:"partial" doc:"Lets any bolt take the results of each batch, or of each tenth of a second, which are parts of the totals."`
}

type bucketSettings struct {
	Field string        `job:"field,required" doc:"A field of type time."`
	Every time.Duration `job:"every,required" doc:"The length of a bucket, such as 1m, 1h or 1d."`
	Into  string        `job:"into" doc:"The field that takes the bucket's start, as text. The default is the name of the time field."`
	Zone  string        `job:"zone" doc:"Whose clock cuts the buckets, such as UTC or Europe/Berlin. The default is the timezone with which the field was read."`
}

func addAggregate(c *component, s *aggregateSettings) {
	if c.keepsState() {
		addKeyedAggregate(c, s)
		return
	}
	c.refusePartial()
	before := len(c.Mistakes)
	plan, out := c.aggregatePlan(s)
	sound := len(c.Mistakes) == before && !c.blind

	var stream gale.Stream[record.Record]
	switch {
	case c.exact:
		stream = txn.AddBatchBolt(c.t, c.name, c.input(nil), func(gale.Task) (func(txn.Attempt) *batchAggregate, error) {
			lastSize := new(int)
			return func(attempt txn.Attempt) *batchAggregate {
				return &batchAggregate{plan: plan, table: tally.New(plan, *lastSize), lastSize: lastSize, singly: attempt.Singly}
			}, nil
		}, c.parallelism())
		c.collectRejects(stream, c.in)
	case c.wantsTotals(s):
		c.needOneOwner(plan.Keys)
		c.totals = true
		for i, f := range out.Fields {
			if f.Role != record.Key {
				out.Fields[i].Role = record.Replace
			}
		}
		stream = gale.AddBasicBolt(c.t, c.name, c.input(plan.Key), func(gale.Task) (*totalAggregate, error) {
			return &totalAggregate{plan: plan, table: tally.New(plan, 0)}, nil
		}, c.parallelism())
	default:
		stream = gale.AddBolt(c.t, c.name, c.input(nil), func(gale.Task) (*partAggregate, error) {
			return &partAggregate{plan: plan, table: tally.New(plan, 0)}, nil
		}, c.parallelism(), gale.TickEvery(partInterval))
	}
	if sound {
		c.outlets[gale.DefaultStream] = recordOutlet(stream, out)
	}
}

// wantsTotals reports whether a subscriber cannot add up parts, and totals in
// memory are safe: they are when a run that dies is followed by one that reads everything again.
func (c *component) wantsTotals(s *aggregateSettings) bool {
	return !s.Partial && c.incremental == "" && c.settings.Cluster == nil &&
		slices.ContainsFunc(c.subscribers(c), func(bolt *component) bool {
			return bolt.kind != nil && bolt.kind.name != "sql" && bolt.kind.name != "redis"
		})
}

func (c *component) aggregatePlan(s *aggregateSettings) (*tally.Plan, record.Schema) {
	plan := &tally.Plan{Count: s.Count != ""}
	var out record.Schema
	result := func(at any, f record.Field) {
		if _, twice := out.Find(f.Name); twice {
			c.complain(at, "two results are named %q; name each, as in max: {highest: %s}", f.Name, f.Name)
		}
		out = out.With(f)
	}
	if b := s.Bucket; b != nil {
		result(&b.Into, c.planBucket(plan, b))
	}
	for i := range s.By {
		f, _ := c.field(&s.By[i])
		plan.Keys = append(plan.Keys, f)
		result(&s.By[i], record.Field{Name: s.By[i], Type: f.Type, Role: record.Key, Zone: f.Zone, Bucket: f.Bucket})
	}
	if plan.Count {
		result(&s.Count, record.Field{Name: s.Count, Type: record.Int, Role: record.Sum})
	}
	for i, list := range []fieldList{s.Sum, s.Min, s.Max} {
		role := []record.Role{record.Sum, record.Min, record.Max}[i]
		for j := range list {
			source := &list[j].Value
			if *source == "" {
				source = &list[j].Name
			}
			f, ok := c.field(source)
			if ok && (role == record.Sum && !f.Type.Numeric() || f.Type == record.Any) {
				c.complain(source, "the field %q is %v; give it the type int or decimal where it is read, or convert it in a map", f.Name, f.Type)
			}
			f.Role = role
			plan.Measures = append(plan.Measures, f)
			f.Name = list[j].Name
			result(&list[j].Name, f)
		}
	}
	if !plan.Count && len(plan.Measures) == 0 {
		c.complain(nil, "it computes nothing; give it count, sum, min or max")
	}
	if c.parts {
		c.checkCombinesParts(plan)
	}
	return plan, out
}

// planBucket returns the field of a bucket's start.
func (c *component) planBucket(plan *tally.Plan, b *bucketSettings) record.Field {
	var ok bool
	if plan.Time, ok = c.field(&b.Field); ok && plan.Time.Type != record.Time {
		c.complain(&b.Field, "the field %q is %v; give it the type time where it is read", b.Field, plan.Time.Type)
	}
	if plan.Every = b.Every; b.Every < time.Second || b.Every%time.Second != 0 {
		c.complain(&b.Every, "every is %v, want whole seconds, 1s or more", b.Every)
	} else {
		plan.Zone = c.bucketZone(b, plan.Time.Zone)
	}
	return record.Field{Name: cmp.Or(b.Into, b.Field), Type: record.Text, Role: record.Key, Bucket: true}
}

// bucketZone is nil where the buckets are those of UTC, so that they are stored and shown alike.
func (c *component) bucketZone(b *bucketSettings, zone *time.Location) *time.Location {
	if b.Zone != "" {
		var err error
		if zone, err = parse.Zone(b.Zone); err != nil {
			c.complain(&b.Zone, "unknown zone %.60q; want one like UTC, Europe/Berlin or +01:00", b.Zone)
		}
	}
	if !tally.Shifts(zone, b.Every) {
		return nil
	}
	return zone
}

// checkCombinesParts refuses an aggregate of parts whose result would depend on how the totals were cut up.
func (c *component) checkCombinesParts(plan *tally.Plan) {
	roleOf := func(f record.Field) record.Role { f, _ = c.in.Find(f.Name); return f.Role }
	measured := func(f record.Field) bool { return roleOf(f) != record.Key && roleOf(f) != record.Plain }
	if plan.Count || slices.ContainsFunc(plan.Keys, measured) || slices.ContainsFunc(plan.Measures, func(f record.Field) bool {
		return c.in.Partial() && roleOf(f) != f.Role && (roleOf(f) != record.Key || f.Role == record.Sum)
	}) {
		c.complain(nil, "its input is parts of an aggregate's totals, several for one key, which it would take for whole rows; "+
			"write that aggregate to a table, and count or compare its rows with a query")
	}
}

// refusePartial keeps a bolt from taking one batch's share of an aggregate for the total.
func (c *component) refusePartial() {
	for _, in := range c.inputs {
		if s, ok := in.source.own.(*aggregateSettings); ok && !s.Partial && in.schema.Partial() {
			c.complain(&in.From, "%q emits its results in parts, for a sql or redis bolt to add up; write them there, "+
				"or move this bolt before it", in.From)
		}
	}
}
