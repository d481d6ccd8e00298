package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

type explodeSettings struct {
	Field string `job:"field,short" doc:"The JSON array. It may be left out if the input has one field."`
	Into  string `job:"into" doc:"The field that takes each item; the default is item. With fields, it stands before their names, as in item.price."`
	Type  string `job:"type" enum:"text int decimal bool time any text? int? decimal? bool? time? any?" doc:"Without fields: the type of each item. The default is any."`
	Index string `job:"index" doc:"A field that takes the item's place in the array, from 0."`
	reading
}

// maxItems is as many as have a place of their own.
const maxItems = 1 << pieceBits

// exploder emits all the items of a record or none, so that its letter can be replayed.
type exploder struct {
	in        record.Schema
	array     record.Field
	object    parse.Format // nil if an item is one value
	converter *parse.Converter
	width     int // the last slot has the index
	slab      record.Slab
	items     []record.Record
}

func addExplode(c *component, s *explodeSettings) {
	c.refusePartial()
	array, _ := c.textField(&s.Field)
	model, kept := exploder{in: c.in, array: array}, c.in.Without(array.Name).WithoutRoles()
	fields := typed(fieldList{{Name: cmp.Or(s.Into, "item"), Value: s.Type}}, anyField)
	if len(s.Fields) > 0 {
		c.refuse("does not go with fields, which have their own types", map[string]any{"type": &s.Type})
		model.object, fields = parse.JSON(namesOf(s.Fields)), typed(s.Fields, anyField)
	}
	options := c.parseOptions(&s.notation)
	model.converter = parse.NewConverter(slices.Clone(fields), options)
	out := c.withNewFields(kept, fields, s.Fields, &s.Into, options)
	if model.width = out.Width + 1; s.Index == "" {
		out.Width++
	} else if _, taken := out.Find(s.Index); taken {
		c.complain(&s.Index, "the record has a field %q already; give the index another name", s.Index)
	} else {
		out = out.With(record.Field{Name: s.Index, Type: record.Int})
	}
	addTransform(c, out, func() *exploder { bolt := model; return &bolt })
}

// withNewFields adds fields from elsewhere to a record's own, of which they must hide
// none. If a list has named them, the setting into stands before their names.
func (c *component) withNewFields(kept record.Schema, fields []record.Field, list fieldList, into *string, options parse.Options) record.Schema {
	fields = slices.Clone(fields)
	for i := range fields {
		f, at := &fields[i], into
		if len(list) > 0 {
			if at = &list[i].Name; *into != "" {
				f.Name = *into + "." + f.Name
			}
		}
		if _, taken := kept.Find(f.Name); taken {
			c.complain(at, `its input has a field %q already; set "into" to a name that keeps the new fields apart`, f.Name)
		}
	}
	return kept.With(inZone(fields, options)...)
}

func (e *exploder) Execute(ctx context.Context, in record.Record, out *emitter) error {
	err := e.explode(in)
	if err == nil {
		for _, item := range e.items {
			out.Emit(item)
		}
	}
	clear(e.items)
	if e.items = e.items[:0]; err != nil {
		return reject(ctx, out, in, fmt.Errorf("field %q: %w", e.array.Name, err))
	}
	return nil
}

func (e *exploder) explode(in record.Record) error {
	items, err := parse.Items(in.Get(e.array.Slot))
	if err != nil {
		return err
	}
	layout := parse.Layout{Stored: in.Origin.Stored}
	for item := range items {
		place := int64(len(e.items))
		if place == maxItems {
			return fmt.Errorf("the array has more than %d items; write them as several records", maxItems)
		}
		r := e.slab.Widen(in, e.width)
		r.Origin.Piece, r.Values[e.width-1] = in.Origin.Piece<<pieceBits+place, record.OfInt(place)
		r.Origin.Stamp = in.Origin.Stamp.Child(len(e.items))
		values := r.Values[e.in.Width : e.width-1]
		if clear(values); e.object == nil {
			values[0] = record.OfJSON(item)
		} else if item != "null" {
			err = e.object(item, values)
		}
		if err == nil {
			err = e.converter.Convert(values, &layout)
		}
		if err != nil {
			return fmt.Errorf("item %d: %w", place, err)
		}
		e.items = append(e.items, r)
	}
	return nil
}

// itemsOf says what an explode bolt emits, for the job's shape.
func (t tracer) itemsOf(c *component, s *explodeSettings) string {
	array, _ := c.textField(&s.Field)
	return "items in " + t.input(c, array.Name).From
}

// exploded describes a field that the bolt adds, by what stays the same under another into.
func (t tracer) exploded(c *component, s *explodeSettings, f record.Field) string {
	part := ""
	if i := f.Slot - c.in.Width; f.Name == s.Index {
		part = "the place of the "
	} else if i < len(s.Fields) {
		part = s.Fields[i].Name + " of the "
	}
	return shortened(part + t.itemsOf(c, s))
}
