package job

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale/internal/number"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
)

type parseSettings struct {
	Format  string `job:"format,required,short" enum:"json csv regex common combined" doc:"One of json, csv, regex, and the access log formats common and combined."`
	Field   string `job:"field" doc:"The text to parse. It may be left out if the input has one field."`
	Pattern string `job:"pattern,pattern" doc:"For regex: a regular expression whose named groups are the fields."`
	csvDialect
	reading
}

// csvDialect says how rows of CSV are written.
type csvDialect struct {
	Delimiter string `job:"delimiter" doc:"For csv: one of , ; | : ^ ~ # tab and space. By default a file's header shows it, and a parse bolt takes a comma."`
	Quotes    string `job:"quotes" enum:"doubled backslash none" doc:"For csv: how a quote is written inside a quoted field, or none if no field is quoted. By default each row shows it."`
}

func (c *component) readDelimiter(s *csvDialect) rune {
	if s.Delimiter == "space" || s.Delimiter == " " {
		return ' '
	}
	return c.delimiter(&s.Delimiter)
}

func addParse(c *component, s *parseSettings) {
	c.refusePartial()
	if s.Format != "regex" {
		c.refuse("is for the format regex", map[string]any{"pattern": &s.Pattern})
	}
	if s.Format != "csv" {
		c.refuse("is for the format csv", map[string]any{"delimiter": &s.Delimiter, "quotes": &s.Quotes})
	}
	source, _ := c.textField(&s.Field)
	options := c.parseOptions(&s.notation)
	var fields []record.Field
	var extract extractor
	switch s.Format {
	case "json":
		c.needFields(&s.reading, "keys")
		fields, extract = typed(s.Fields, anyField), fromText(source.Slot, parse.JSON(namesOf(s.Fields)))
	case "csv":
		c.needFields(&s.reading, "columns, all and in order,")
		delimiter := c.readDelimiter(&s.csvDialect)
		row := parse.CSV(namesOf(s.Fields), byte(delimiter), s.Quotes)
		fields, extract = typed(s.Fields, textField), func(in record.Record, values []record.Value, layout *parse.Layout) error {
			// Where the comma is the decimal mark, spreadsheets put something else between the cells.
			if delimiter == 0 || delimiter == ',' {
				layout.DecimalMark = number.Assumed
			}
			err := row(in.Text(source.Slot), values)
			nullEmptyCells(values, s.Fields)
			return err
		}
		options.Written = true
	case "regex":
		var format parse.Format
		fields, format = c.regexFormat(s)
		extract = func(in record.Record, values []record.Value, layout *parse.Layout) error {
			layout.DecimalMark = number.Assumed
			return format(in.Text(source.Slot), values)
		}
		options.Written = true
	default:
		combined := s.Format == "combined"
		fields = parse.AccessLogFields(combined)
		for i, f := range s.Fields {
			if _, own := (record.Schema{Fields: fields}).Find(f.Name); own {
				c.complain(&s.Fields[i].Name, `an access log has its own field %q; "fields" names the further ones at the end of a line`, f.Name)
			}
		}
		fields = append(fields, typed(s.Fields, record.Field{Type: record.Text, Optional: true})...)
		extract = fromText(source.Slot, parse.AccessLog(combined, namesOf(s.Fields)))
	}
	if len(fields) > 0 {
		out, newBolt := newParser(c.in, c.in.Without(source.Name).WithoutRoles(), fields, options, extract)
		if c.spreadsState() && source.Slot != record.PieceSlot {
			newBolt = forgetting(newBolt, source.Slot)
		}
		if len(c.inputs) == 1 && c.inputs[0].source.soleParser() == c {
			c.publishTransform(c.inputs[0].addParser(c.name, newBolt, c.parallelism()), out, stepOf(newBolt))
		} else {
			addTransform(c, out, newBolt)
		}
	}
}

func (c *component) regexFormat(s *parseSettings) ([]record.Field, parse.Format) {
	pattern := c.pattern(&s.Pattern)
	if pattern == nil {
		return nil, nil
	}
	var groups record.Schema
	for _, name := range pattern.SubexpNames() {
		if name != "" {
			groups = groups.With(record.Field{Name: name, Type: record.Text, Optional: true})
		}
	}
	names := groups.Names()
	if len(names) == 0 {
		c.complain(&s.Pattern, `it needs a "pattern" with named groups, such as (?P<user>\w+)`)
		return nil, nil
	}
	for i, f := range typed(s.Fields, textField) {
		if at := slices.Index(names, f.Name); at >= 0 {
			groups.Fields[at] = f
		} else {
			c.complain(&s.Fields[i].Name, "the pattern has no group %q; %s", f.Name, suggest.Hint(f.Name, names))
		}
	}
	return groups.Fields, parse.Regexp(pattern, names)
}

func (c *component) pattern(source *string) *regexp.Regexp {
	pattern, err := regexp.Compile(*source)
	if err != nil {
		c.complain(source, "%v", err)
	}
	return pattern
}

// delimiter is 0 if none is given.
func (c *component) delimiter(text *string) rune {
	switch {
	case *text == "tab" || *text == `\t`:
		return '\t'
	case len(*text) == 1 && strings.Contains("\t,;|:^~#", *text):
		return rune((*text)[0])
	case *text != "":
		c.complain(text, "the delimiter is %.20q, want tab or one of , ; | : ^ ~ #", *text)
	}
	return 0
}
