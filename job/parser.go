package job

import (
	"context"
	"errors"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

// extractor puts a record's untyped values in place, and what its source says of them in layout.
// That is as its last call has left it.
type extractor func(in record.Record, values []record.Value, layout *parse.Layout) error

func fromText(slot int, format parse.Format) extractor {
	return func(in record.Record, values []record.Value, _ *parse.Layout) error {
		return format(in.Text(slot), values)
	}
}

func fromSlots(in record.Record, values []record.Value, _ *parse.Layout) error {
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

// parser is the bolt that adds typed fields to a record. What it makes of one does not depend on those before.
type parser struct {
	in        record.Schema
	extract   extractor
	converter *parse.Converter
	from, to  int   // the slots of the new fields
	forget    []int // slots of the input that it leaves null
	layout    parse.Layout
	slab      record.Slab
}

// newParser returns the schema that has fields added to kept, and the maker of its bolts.
func newParser(in, kept record.Schema, fields []record.Field, options parse.Options, extract extractor) (record.Schema, func() *parser) {
	out, converter := kept.With(inZone(fields, options)...), parse.NewConverter(fields, options)
	return out, func() *parser {
		return &parser{in: in, extract: extract, converter: converter, from: kept.Width, to: out.Width}
	}
}

// inZone gives the times among fields the zone in which they are read.
func inZone(fields []record.Field, options parse.Options) []record.Field {
	for i, f := range fields {
		if f.Type == record.Time && options.Zone != time.UTC {
			fields[i].Zone = options.Zone
		}
	}
	return fields
}

func (p *parser) apply(in record.Record) (out record.Record, keep bool, err error) {
	out = p.slab.New(p.to, in.Origin)
	out.Piece = in.Piece
	if copy(out.Values[:p.from], in.Values); p.from == 0 { // the new fields take the input's slots
		out.Origin.Raw = in.Values
	}
	for _, slot := range p.forget {
		out.Values[slot] = record.Value{}
	}
	if err = p.parse(in, out.Values[p.from:]); errors.Is(err, parse.ErrNoRecord) {
		return out, false, nil
	}
	return out, err == nil, err
}

// parse puts a record's new fields in place of some nulls.
func (p *parser) parse(in record.Record, nulls []record.Value) error {
	p.layout.Stored = in.Origin.Stored
	if err := p.extract(in, nulls, &p.layout); err != nil {
		return err
	}
	return p.converter.Convert(nulls, &p.layout)
}

func (p *parser) Execute(ctx context.Context, in record.Record, out *emitter) error {
	r, keep, err := p.apply(in)
	if err != nil {
		return reject(ctx, out, in, err)
	}
	if keep {
		out.Emit(r)
	}
	return nil
}

// parseOutlet types the fields of one of the component's streams. That takes a
// bolt of its own, since only a bolt can make a dead letter of a record.
func (c *component) parseOutlet(suffix string, raw *outlet, fields []record.Field, options parse.Options, extract extractor) *outlet {
	name := c.name + "/" + suffix
	schema, newBolt := newParser(raw.schema, record.Schema{}, fields, options, extract)
	var parsed gale.Stream[record.Record]
	if raw.addParser != nil {
		parsed = raw.addParser(name, newBolt, c.parallelism())
	} else {
		parsed = gale.AddBasicBolt(c.t, name, raw.subscribe(gale.GroupingShuffle, nil), func(gale.Task) (*parser, error) { return newBolt(), nil }, c.parallelism())
	}
	if c.collectRejects(parsed, raw.schema); c.totals {
		c.job.untracked = append(c.job.untracked, name)
	}
	o := recordOutlet(parsed, schema)
	o.raw, o.step = raw, stepOf(newBolt)
	return o
}
