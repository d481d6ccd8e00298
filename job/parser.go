package job

import (
	"context"
	"errors"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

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
	for i, f := range fields {
		if f.Type == record.Time && options.Zone != time.UTC {
			fields[i].Zone = options.Zone
		}
	}
	out := kept.With(fields...)
	return out, func() *parser {
		return &parser{in: in, extract: extract, converter: parse.NewConverter(fields, options), from: kept.Width, to: out.Width}
	}
}

func (p *parser) Execute(ctx context.Context, in record.Record, out *emitter) error {
	r, keep, err := p.apply(in)
	if err != nil {
		return reject(ctx, out, p.in, in, err)
	}
	if keep {
		out.Emit(r)
	}
	return nil
}

func (p *parser) apply(in record.Record) (record.Record, bool, error) {
	if in.Origin.Position > 0 && in.Origin.Name != p.file {
		p.file = in.Origin.Name
		p.converter.NextFile()
	}
	r := p.slab.Widen(in, p.to)
	if p.from == 0 { // the new fields take the input's slots
		r.Origin.Raw = in.Row
	}
	values := r.Values[p.from:]
	clear(values)
	err := p.extract(in, values, p.converter)
	if err == nil {
		err = p.converter.Convert(values)
	}
	if errors.Is(err, parse.ErrNoRecord) {
		return r, false, nil
	}
	return r, err == nil, err
}

// parseOutlet types the fields of one of the component's streams. That takes a
// bolt of its own, since only a bolt can make a dead letter of a record.
func (c *component) parseOutlet(suffix string, raw *outlet, fields []record.Field, options parse.Options, extract extractor) *outlet {
	name := c.name + "/" + suffix
	schema, newBolt := newParser(raw.schema, record.Schema{}, fields, options, extract)
	parsed := gale.AddBasicBolt(c.t, name, raw.subscribe(gale.GroupingShuffle, nil), func(gale.Task) (*parser, error) { return newBolt(), nil }, c.parallelism())
	if c.collectRejects(parsed, raw.schema); c.totals {
		c.job.untracked = append(c.job.untracked, name)
	}
	o := recordOutlet(parsed, schema)
	o.raw, o.step = raw, stepOf(newBolt)
	return o
}
