package job

import (
	"strings"
	"time"

	"github.com/gale/gale/internal/number"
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
	DecimalMark string `job:"decimal_mark" enum:". ," doc:"What stands before a number's fraction. Without it, a number that could be read in two ways is a dead letter, unless its CSV file decides. With it, JSON and Redis may write numbers as people do."`
	Currency    string `job:"currency" doc:"The one sign or code that amounts may have. Without it, a CSV spout takes the first one that it ever read, and others take none."`
	TimeFormat  string `job:"time_format" doc:"One of unix, unix_ms, unix_us, unix_ns and spreadsheet, or a Go layout. Without it the usual spellings are read."`
	DateOrder   string `job:"date_order" enum:"dmy mdy" doc:"Whether the day or the month comes first in a date such as 01/02/2026."`
	Timezone    string `job:"timezone" doc:"The zone of times that have none, such as UTC, Europe/Berlin or +01:00."`
	LastDate    string `job:"last_date" doc:"A time with no year lies in the twelve months up to this date. The default is when its file or message was written."`
}

// typed returns the fields of a list. Those with no type are like untyped.
func typed(list fieldList, untyped record.Field) []record.Field {
	fields := make([]record.Field, len(list))
	for i, entry := range list {
		fields[i] = untyped
		name, optional := strings.CutSuffix(entry.Value, "?")
		for t, known := range record.TypeNames {
			if name == known {
				fields[i] = record.Field{Type: record.Type(t), Optional: optional || record.Type(t) == record.Any}
			}
		}
		fields[i].Name = entry.Name
	}
	return fields
}

func namesOf(list fieldList) []string { return record.Schema{Fields: typed(list, textField)}.Names() }

// untypedSchema returns the schema of a list's values before they get their types.
func untypedSchema(list fieldList, model record.Field) record.Schema {
	fields := make([]record.Field, len(list))
	for i, entry := range list {
		fields[i], fields[i].Name = model, entry.Name
	}
	return record.NewSchema(fields...)
}

// storedAt returns a message's time for [record.Origin], unless it is a mere counter or was left out.
func storedAt(t time.Time) int64 {
	if year := t.Year(); year < 2000 || year > 2200 {
		return 0
	}
	return t.UnixNano()
}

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
	o := parse.Options{
		Written: r.DecimalMark+r.Currency != "", DecimalMark: r.DecimalMark, Currency: number.Currency(r.Currency),
		TimeFormat: r.TimeFormat, DateOrder: r.DateOrder,
	}
	if r.TimeFormat != "" && !parse.ValidTimeFormat(r.TimeFormat) {
		c.complain(&r.TimeFormat, `time_format is unix, unix_ms, unix_us, unix_ns, spreadsheet, or a Go layout such as "02.01.2006 15:04:05"`)
	}
	var err error
	if r.LastDate != "" {
		if o.LastDate, err = time.Parse(time.DateOnly, r.LastDate); err != nil {
			c.complain(&r.LastDate, "last_date is %.40q, want a date like 2026-01-31", r.LastDate)
		}
	}
	if r.Timezone != "" {
		if o.Zone, err = parse.Zone(r.Timezone); err != nil {
			c.complain(&r.Timezone, "unknown timezone %.60q; want one like UTC, Europe/Berlin or +01:00", r.Timezone)
		}
	}
	return o
}
