package job

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

// fieldList has names, each with a type or none.
type fieldList = []settings.Pair[string]

// reading are the settings of whatever gives fields their types.
type reading struct {
	Fields      fieldList `job:"fields,names" enum:"text int decimal bool time any text? int? decimal? bool? time? any?" doc:"The fields to read: a list of names, or names with types. A type that ends in ? allows null."`
	DecimalMark string    `job:"decimal_mark" enum:". ," doc:"What stands before a number's fraction. Without it, a number that could be read in two ways is a dead letter."`
	Currency    string    `job:"currency" doc:"The one sign or code that amounts may have. The default is the first one seen."`
	TimeFormat  string    `job:"time_format" doc:"One of unix, unix_ms, unix_us and unix_ns, or a Go layout. Without it the usual spellings are read."`
	DateOrder   string    `job:"date_order" enum:"dmy mdy" doc:"Whether the day or the month comes first in a date such as 01/02/2026."`
	Timezone    string    `job:"timezone" doc:"The zone of times that have none, such as UTC or Europe/Berlin."`
}

// typed returns the fields of a list. Those with no type are like untyped.
func typed(list fieldList, untyped record.Field) []record.Field {
	fields := make([]record.Field, len(list))
	for i, entry := range list {
		fields[i] = untyped
		name, optional := strings.CutSuffix(entry.Value, "?")
		for t, known := range record.TypeNames {
			if name == known {
				fields[i] = record.Field{Type: record.Type(t), Optional: optional}
			}
		}
		fields[i].Name = entry.Name
	}
	return fields
}

func namesOf(list fieldList) []string { return record.Schema{Fields: typed(list, textField)}.Names() }

var (
	textField = record.Field{Type: record.Text}
	anyField  = record.Field{Type: record.Any, Optional: true}
)

func (c *component) needFields(r *reading, what string) bool {
	if len(r.Fields) == 0 {
		c.complain(nil, `it needs "fields": the %s to read, as in {region: text, amount: decimal}`, what)
	}
	return len(r.Fields) > 0
}

func (c *component) parseOptions(r *reading) parse.Options {
	o := parse.Options{DecimalMark: r.DecimalMark, Currency: r.Currency, TimeFormat: r.TimeFormat, DateOrder: r.DateOrder}
	if _, unix := parse.UnixFormats[r.TimeFormat]; !unix && r.TimeFormat != "" && !strings.Contains(r.TimeFormat, "06") {
		c.complain(&r.TimeFormat, `time_format is unix, unix_ms, unix_us, unix_ns, or a Go layout with a year, such as "02.01.2006 15:04:05"`)
	}
	if r.Timezone != "" {
		var err error
		if o.Zone, err = time.LoadLocation(r.Timezone); err != nil {
			c.complain(&r.Timezone, "unknown timezone %.60q; want one like UTC or Europe/Berlin", r.Timezone)
		}
	}
	return o
}

// extractor puts a record's untyped values in place for the converter.
type extractor func(in record.Record, values []record.Value, converter *parse.Converter) error

func fromText(slot int, format parse.Format) extractor {
	return func(in record.Record, values []record.Value, _ *parse.Converter) error {
		return format(in.Text(slot), values)
	}
}

func fromSlots(in record.Record, values []record.Value, _ *parse.Converter) error {
	copy(values, in.Values)
	return nil
}

// nullEmptyCells makes an empty cell of a column with a type null, since a table has no other way to say so.
func nullEmptyCells(cells []record.Value, columns fieldList) {
	for i := range cells {
		if cells[i].Text == "" && columns[i].Value != "" {
			cells[i] = record.Value{}
		}
	}
}

// parser is the bolt that adds typed fields to a record.
type parser struct {
	in        record.Schema
	extract   extractor
	converter *parse.Converter
	from, to  int // the slots of the new fields
	file      string
	slab      record.Slab
}

// newParser returns the schema that has fields added to kept, and the maker of its bolts.
func newParser(in, kept record.Schema, fields []record.Field, options parse.Options, extract extractor) (record.Schema, func() *parser) {
	out := kept
	for _, f := range fields {
		out = out.With(f)
	}
	return out, func() *parser {
		return &parser{in: in, extract: extract, converter: parse.NewConverter(fields, options), from: kept.Width, to: out.Width}
	}
}

func (p *parser) Execute(ctx context.Context, in record.Record, out *emitter) error {
	if in.Origin.Position > 0 && in.Origin.Name != p.file {
		p.file = in.Origin.Name
		p.converter.NextFile()
	}
	r := p.slab.Widen(in, p.to)
	values := r.Values[p.from:]
	clear(values)
	err := p.extract(in, values, p.converter)
	if err == nil {
		err = p.converter.Convert(values)
	}
	switch {
	case err == nil:
		out.Emit(r)
	case !errors.Is(err, parse.ErrNoRecord):
		return reject(ctx, out, p.in, in, err)
	}
	return nil
}

// parseOutlet types the fields of one of the component's streams. That takes a
// bolt of its own, since only a bolt can make a dead letter of a record.
func (c *component) parseOutlet(stream string, raw *outlet, fields []record.Field, options parse.Options, extract extractor) *outlet {
	name := c.name + "/" + cmp.Or(stream, "parse")
	schema, newBolt := newParser(raw.schema, record.Schema{}, fields, options, extract)
	parsed := gale.AddBasicBolt(c.t, name, raw.subscribe(gale.GroupingShuffle, nil), func(gale.Task) (*parser, error) { return newBolt(), nil }, c.parallelism())
	if c.collectRejects(parsed, raw.schema); c.totals {
		c.job.untracked = append(c.job.untracked, name)
	}
	return recordOutlet(parsed, schema)
}
