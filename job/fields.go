package job

import (
	"strings"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

// fieldList has names, each with a type or none.
type fieldList = []settings.Pair[string]

// reading are the settings of whatever gives fields their types.
type reading struct {
	Fields fieldList `job:"fields,names" enum:"text int decimal bool time any text? int? decimal? bool? time? any?" doc:"The fields to read: a list of names, or names with types. A type that ends in ? allows null."`
	notation
}

// notation says how numbers and times are written.
type notation struct {
	DecimalMark string `job:"decimal_mark" enum:". ," doc:"What stands before a number's fraction. Without it, a number that could be read in two ways is a dead letter."`
	Currency    string `job:"currency" doc:"The one sign or code that amounts may have. The default is the first one seen."`
	TimeFormat  string `job:"time_format" doc:"One of unix, unix_ms, unix_us and unix_ns, or a Go layout. Without it the usual spellings are read."`
	DateOrder   string `job:"date_order" enum:"dmy mdy" doc:"Whether the day or the month comes first in a date such as 01/02/2026."`
	Timezone    string `job:"timezone" doc:"The zone of times that have none, such as UTC, Europe/Berlin or +01:00."`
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

func (c *component) parseOptions(r *notation) parse.Options {
	o := parse.Options{DecimalMark: r.DecimalMark, Currency: r.Currency, TimeFormat: r.TimeFormat, DateOrder: r.DateOrder}
	if _, unix := parse.UnixFormats[r.TimeFormat]; !unix && r.TimeFormat != "" && !strings.Contains(r.TimeFormat, "06") {
		c.complain(&r.TimeFormat, `time_format is unix, unix_ms, unix_us, unix_ns, or a Go layout with a year, such as "02.01.2006 15:04:05"`)
	}
	if r.Timezone != "" {
		var err error
		if o.Zone, err = parse.Zone(r.Timezone); err != nil {
			c.complain(&r.Timezone, "unknown timezone %.60q; want one like UTC, Europe/Berlin or +01:00", r.Timezone)
		}
	}
	return o
}
