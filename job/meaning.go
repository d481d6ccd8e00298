package job

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/number"
	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

// tracer follows fields back to where they are read, to say what a sink stores. It leaves
// out what may change between runs: bolts' names, filters, and how the input is spelled.
type tracer struct {
	fields  map[traced]jobshape.Column
	records map[*component]string
}

type traced struct {
	of    *component
	field string
}

func newTracer() tracer { return tracer{map[traced]jobshape.Column{}, map[*component]string{}} }

// meanings describes what feeds each sink that keeps values by key.
func (b *builder) meanings() map[string]jobshape.Meaning {
	t := newTracer()
	meanings := map[string]jobshape.Meaning{}
	for _, c := range b.all {
		columns := map[string]jobshape.Column{}
		switch s := c.own.(type) {
		case *sqlSettings:
			for _, f := range c.fields(s.Fields) {
				columns[f.Name] = t.input(c, f.Name)
			}
		case *redisSinkSettings:
			for name, source := range map[string]*settings.Expression{"key": &s.Key, "field": &s.Field, "add": &s.Add, "set": &s.Set} {
				if *source != "" {
					f, _ := c.compile(source, c.in)
					columns[name] = describeExpression(*source, f.Zone, func(field string) jobshape.Column { return t.input(c, field) })
				}
			}
		default:
			continue
		}
		meanings[c.name] = jobshape.Meaning{Records: t.recordsOf(c), Columns: columns}
	}
	return meanings
}

// input describes a field as a bolt gets it.
func (t tracer) input(c *component, field string) (merged jobshape.Column) {
	var from, every []string
	for _, in := range c.inputs {
		column := t.output(in.source, field)
		from, every = append(from, column.From), append(every, column.Every)
		merged.Zone, merged.Currency = cmp.Or(merged.Zone, column.Zone), cmp.Or(merged.Currency, column.Currency)
	}
	either := func(texts []string) string {
		return shortened(strings.Join(slices.Compact(slices.Sorted(slices.Values(texts))), " or "))
	}
	merged.From, merged.Every = either(from), either(every)
	return merged
}

// output describes a field as a component emits it.
func (t tracer) output(c *component, field string) jobshape.Column {
	column, known := t.fields[traced{c, field}]
	if !known {
		column = t.derive(c, field)
		t.fields[traced{c, field}] = column
	}
	return column
}

func (t tracer) derive(c *component, field string) jobshape.Column {
	if c.keyed != nil {
		return c.keyed.columns[field]
	}
	var out record.Field
	if o := c.outlets[gale.DefaultStream]; o != nil {
		out, _ = o.schema.Find(field)
	}
	switch s := c.own.(type) {
	case *settings.Expression:
		return t.input(c, field)
	case *mapSettings:
		t.mapped(c, *s)
		if column, computed := t.fields[traced{c, field}]; computed {
			return column
		}
		return t.input(c, field)
	case *splitSettings:
		if field == cmp.Or(s.Into, "word") {
			return jobshape.Column{From: t.pieces(c, s)}
		}
		return t.input(c, field)
	case *aggregateSettings:
		return t.aggregated(c, s, field)
	case *explodeSettings:
		if out.Slot < c.in.Width {
			return t.input(c, field)
		}
		field = t.exploded(c, s, out)
	case *lookupSettings:
		if out.Slot < c.in.Width {
			return t.input(c, field)
		}
		field = t.lookedUp(c, s, out)
	case *parseSettings:
		if out.Slot < c.in.Width {
			return t.input(c, field)
		}
	}
	column := jobshape.Column{From: field}
	if s, ok := c.own.(interface{ currencyCode() string }); ok && out.Type.Numeric() {
		column.Currency = s.currencyCode()
	}
	return column
}

func (n notation) currencyCode() string { return number.Currency(n.Currency) }

// mapped describes all the fields of a map, once, since each sees those before it.
func (t tracer) mapped(c *component, entries mapSettings) {
	if len(entries) == 0 {
		return
	}
	if _, done := t.fields[traced{c, entries[0].Name}]; done {
		return
	}
	computed := map[string]jobshape.Column{}
	for _, entry := range entries {
		f, _ := c.outlets[gale.DefaultStream].schema.Find(entry.Name)
		computed[entry.Name] = describeExpression(entry.Value, f.Zone, func(field string) jobshape.Column {
			if column, earlier := computed[field]; earlier {
				return column
			}
			return t.input(c, field)
		})
	}
	for name, column := range computed {
		t.fields[traced{c, name}] = column
	}
}

func describeExpression(source settings.Expression, zone *time.Location, field func(string) jobshape.Column) (column jobshape.Column) {
	from, formats := formula.Describe(string(source), func(name string) string {
		part := field(name)
		column.Every, column.Zone, column.Currency = cmp.Or(column.Every, part.Every), cmp.Or(column.Zone, part.Zone), cmp.Or(column.Currency, part.Currency)
		return part.From
	})
	if column.From = shortened(from); formats {
		column.Zone = cmp.Or(zoneName(zone), column.Zone)
	}
	return column
}

// zoneName is empty for UTC, however that is spelled.
func zoneName(zone *time.Location) string {
	if zone == nil {
		return ""
	}
	epoch := time.Unix(0, 0).In(zone)
	_, offset := epoch.Zone()
	if _, end := epoch.ZoneBounds(); offset == 0 && end.IsZero() {
		return ""
	}
	return zone.String()
}

func (t tracer) aggregated(c *component, s *aggregateSettings, field string) jobshape.Column {
	if b := s.Bucket; b != nil && field == cmp.Or(b.Into, b.Field) {
		f, _ := c.in.Find(b.Field)
		every := strings.Replace(strings.Replace(b.Every.String(), "m0s", "m", 1), "h0m", "h", 1)
		return jobshape.Column{From: t.input(c, b.Field).From, Every: every, Zone: zoneName(c.bucketZone(b, f.Zone))}
	}
	if field == s.Count {
		return jobshape.Column{From: "the count"}
	}
	for _, list := range []fieldList{s.Sum, s.Min, s.Max} {
		for _, entry := range list {
			if entry.Name == field {
				return t.input(c, cmp.Or(entry.Value, entry.Name))
			}
		}
	}
	return t.input(c, field)
}

func (t tracer) pieces(c *component, s *splitSettings) string {
	source, _ := c.textField(&s.Field)
	how := "words"
	if s.Pattern != "" {
		how = fmt.Sprintf("matches of %q", s.Pattern)
	} else if s.Separator != "" {
		how = fmt.Sprintf("pieces between %q", s.Separator)
	}
	return shortened(how + " in " + t.input(c, source.Name).From)
}

// recordsOf says what one of a component's records is. A record that comes by two ways is named twice.
func (t tracer) recordsOf(c *component) string {
	if _, known := t.records[c]; !known {
		var ways []string
		for _, in := range c.inputs {
			way := t.recordsOf(in.source)
			if in.Stream != "" && in.Stream != gale.DefaultStream {
				way = "stream " + in.Stream + " of " + way
			}
			ways = append(ways, way)
		}
		slices.Sort(ways)
		text := cmp.Or(strings.Join(ways, " and "), "the records")
		switch s := c.own.(type) {
		case *splitSettings:
			text = t.pieces(c, s) + " of " + text
		case *explodeSettings:
			text = t.itemsOf(c, s) + " of " + text
		case *fileSpoutSettings:
			text = cmp.Or(recordsIn(s), text)
		}
		if c.keyed != nil {
			text = c.keyed.meaning + " of " + text
		}
		t.records[c] = shortened(text)
	}
	return t.records[c]
}

// shortened keeps descriptions from doubling at each step.
func shortened(text string) string {
	if len(text) <= 200 {
		return text
	}
	return fmt.Sprintf("%.100s… #%.8x", text, sha256.Sum256([]byte(text)))
}
