package job

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/job/internal/tally"
)

type keyFunc = func(record.Record) gale.Key

// outlet is a stream of any type, seen as one of records.
type outlet struct {
	schema    record.Schema
	subscribe func(gale.Grouping, keyFunc) gale.Input[record.Record]
	direct    bool // its sender can name tasks
	// addParser, if set, adds the one bolt that takes the stream, and has the spout do its parsing.
	addParser func(name string, newParser func() *parser, tasks gale.Option) gale.Stream[record.Record]

	// These are for dead letters.
	recordOf func(any) (record.Record, bool) // of one of the stream's values
	step     func() step                     // of its sender, if that is one
	raw      *outlet                         // what the step takes, if that is the same component's
}

func recordOutlet(stream gale.Stream[record.Record], schema record.Schema) *outlet {
	return &outlet{schema: schema, recordOf: recordIn, subscribe: func(g gale.Grouping, key keyFunc) gale.Input[record.Record] {
		return group(stream, g, key)
	}}
}

func convertedOutlet[T any](stream gale.Stream[T], schema record.Schema, toRecord func(T) record.Record) *outlet {
	return &outlet{schema: schema, subscribe: func(g gale.Grouping, key keyFunc) gale.Input[record.Record] {
		return gale.Convert(group(stream, g, func(v T) gale.Key { return key(toRecord(v)) }), toRecord)
	}, recordOf: func(value any) (record.Record, bool) {
		if v, ok := value.(T); ok {
			return toRecord(v), true
		}
		return record.Record{}, false
	}}
}

func group[T any](stream gale.Stream[T], g gale.Grouping, key func(T) gale.Key) gale.Input[T] {
	switch g {
	case gale.GroupingByKey:
		return stream.ByKey(key)
	case gale.GroupingPartialKey:
		return stream.PartialKey(key)
	case gale.GroupingGlobal:
		return stream.Global()
	case gale.GroupingAll:
		return stream.All()
	case gale.GroupingDirect:
		return stream.Direct()
	}
	return stream.Shuffle()
}

// input is one subscription of a bolt.
type input struct {
	*inputSettings
	source *component
	*outlet
}

// outlet returns the stream that a subscriber asks for, or nil.
func (c *component) outlet(subscriber *component, in *inputSettings) *outlet {
	o := c.outlets[cmp.Or(in.Stream, gale.DefaultStream)]
	switch {
	case c.sink:
		subscriber.complain(&in.From, "the input %q is a sink, which emits nothing; take that bolt's own input", c.name)
	case o == nil && len(c.outlets) > 0:
		subscriber.complain(&in.Stream, "%q has no stream %q; %s", c.name, cmp.Or(in.Stream, gale.DefaultStream),
			suggest.Hint(in.Stream, slices.Sorted(maps.Keys(c.outlets))))
	}
	return o
}

// mergeInputs finds the fields that all inputs have, and checks the groupings.
func (c *component) mergeInputs() {
	for i := range c.inputs {
		c.checkGrouping(&c.inputs[i])
		c.totals = c.totals || c.inputs[i].source.totals
		c.parts = c.parts || c.inputs[i].source.parts || c.inputs[i].schema.Partial()
	}
	if c.totals {
		c.job.untracked = append(c.job.untracked, c.name)
	}
	if c.blind = c.blind || len(c.inputs) == 0; c.blind {
		return
	} else if _, sides := c.own.(*joinSettings); sides {
		return
	}
	first := c.inputs[0]
	c.in = first.schema
	if !slices.ContainsFunc(c.inputs, func(in input) bool { return !sameLayout(in.schema, c.in) }) {
		return
	}
	common := slices.Clone(c.in.Fields)
	for _, in := range c.inputs[1:] {
		for i := len(common) - 1; i >= 0; i-- {
			switch f, ok := in.schema.Find(common[i].Name); {
			case !ok && common[i].Role == record.Plain:
				common = slices.Delete(common, i, i+1)
			case f.Role != common[i].Role:
				c.complain(&in.From, "%q and %q do not aggregate %q alike; give each its own bolt", first.From, in.From, common[i].Name)
			case f.Type != common[i].Type:
				c.complain(&in.From, "the field %q is %v from %q and %v from %q; give it one type", f.Name, common[i].Type, first.From, f.Type, in.From)
			default:
				common[i].Optional = common[i].Optional || f.Optional
				if f.Zone.String() != common[i].Zone.String() {
					common[i].Zone = nil
				}
			}
		}
	}
	if c.in = record.NewSchema(common...); len(common) == 0 {
		c.complain(&c.bolt.Input, "its inputs have no field in common")
		c.blind = true
	}
}

func sameLayout(a, b record.Schema) bool {
	return a.Width == b.Width && slices.Equal(a.Fields, b.Fields)
}

func (c *component) checkGrouping(in *input) {
	g := gale.Grouping(in.Grouping)
	switch keyed := g == gale.GroupingByKey || g == gale.GroupingPartialKey; {
	case keyed && len(in.By) == 0:
		c.complain(&in.Grouping, `the grouping %s needs "by", with the fields of the key`, g)
	case !keyed && g != "" && len(in.By) > 0:
		c.complain(&in.By, `the grouping %s takes no "by"`, g)
	case g == gale.GroupingDirect && !in.direct:
		c.complain(&in.Grouping, "%q does not name tasks; only a subprocess whose fields have no types can feed a direct grouping", in.From)
	}
	for i, name := range in.By {
		if _, ok := in.schema.Find(name); !ok {
			c.complain(&in.By[i], "%q has no field %q; %s", in.From, name, suggest.Hint(name, in.schema.Names()))
		}
	}
}

// input subscribes to all the bolt's inputs, as records laid out as c.in. One
// with no grouping of its own is grouped by key, or shuffled if key is nil.
func (c *component) input(key keyFunc) gale.Input[record.Record] {
	var inputs []gale.Input[record.Record]
	for _, in := range slices.Concat(c.inputs, c.replayInputs()) {
		relay, g, inputKey := relayout(in.schema, c.in), gale.Grouping(in.Grouping), key
		if relay != nil {
			inputKey = func(r record.Record) gale.Key { return key(relay(r)) }
		}
		if g == "" && (len(in.By) > 0 || key != nil) {
			g = gale.GroupingByKey
		}
		if len(in.By) > 0 {
			fields := pick(in.schema, in.By)
			inputKey = func(r record.Record) gale.Key { return tally.KeyOf(fields, r) }
		}
		subscription := in.subscribe(g, inputKey)
		if relay != nil {
			subscription = gale.Convert(subscription, relay)
		}
		inputs = append(inputs, subscription)
	}
	return gale.Merge(inputs...)
}

// needOneOwner refuses a grouping that could send one key to several tasks.
func (c *component) needOneOwner(keys []record.Field) {
	for _, in := range c.inputs {
		byKeys := len(c.inputs) == 1 && in.Grouping != string(gale.GroupingPartialKey) && len(in.By) > 0 &&
			!slices.ContainsFunc(pick(record.Schema{Fields: keys}, in.By), func(f record.Field) bool { return f.Name == "" })
		global := in.Grouping == string(gale.GroupingGlobal) && len(c.inputs) == 1
		if c.bolt.Parallelism > 1 && (in.Grouping != "" || len(in.By) > 0) && !byKeys && !global {
			c.complain(in.inputSettings, "this grouping could send one key to several tasks; leave it out, and the input is grouped by the key")
		}
	}
}

func pick(schema record.Schema, names []string) []record.Field {
	fields := make([]record.Field, len(names))
	for i, name := range names {
		fields[i], _ = schema.Find(name)
	}
	return fields
}

// relayout returns the function that moves values to their slots in another schema, or nil if they are there.
func relayout(from, to record.Schema) func(record.Record) record.Record {
	if sameLayout(from, to) {
		return nil
	}
	fields := pick(from, to.Names())
	return func(r record.Record) record.Record {
		moved := record.New(to.Width, r.Origin)
		for i, f := range fields {
			moved.Values[i] = r.Get(f.Slot)
		}
		return moved
	}
}
