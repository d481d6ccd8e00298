package job

import (
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/job/internal/record"
)

// addLineSpout adds a spout whose records are one text each.
func addLineSpout(c *component, format file.Format[string], fields int, paths []string, options []file.Option) *outlet {
	schema := record.NewSchema(record.Field{Name: "line", Type: record.Text})
	if fields > 0 || c.timing != nil {
		return preparedOutlet(c, fileRecords[string]{
			format: format, schema: schema,
			fill: func(slots []record.Value, line string) { slots[0].Type, slots[0].Text = record.Text, line },
			letter: func(m preparedRecord, r record.Record) any {
				return file.Record[string]{Value: r.Text(0), File: m.File, Line: m.Line}
			},
		}, fields, paths, options)
	}
	c.reread = func(in file.Input) (any, error) { return file.Reread(in, format, options...) }
	source := feed[file.Record[string], file.ID]{plain: file.Spout(paths, format, options...), batches: file.Source(paths, format, options...)}
	return spoutOutlet(c, source, schema, func(line file.Record[string]) record.Record {
		r := record.New(1, originOf(c, line))
		r.Values[0] = record.OfText(line.Value)
		return r
	})
}

// recordStart returns the option that makes records of several lines, if the spout has them.
func (c *component) recordStart(s *fileSpoutSettings) []file.Option {
	if s.RecordStart == "" {
		return nil
	}
	c.refuse("does not go with record_start, which keeps the blank lines inside a record", map[string]any{"keep_blank_lines": &s.KeepBlank})
	pattern := c.pattern(&s.RecordStart)
	if s.Format == "csv" || s.Format == "json" {
		c.complain(&s.RecordStart, "record_start is for the formats lines and container; %s shows by itself where a record starts", s.Format)
	} else if pattern != nil && pattern.MatchString("") && pattern.MatchString("\tat x") && pattern.MatchString("2026") {
		c.complain(&s.RecordStart, `record_start matches every line; want a pattern for the first line of a record, such as '^\d{4}-'`)
	}
	return []file.Option{file.RecordStart(pattern)}
}

var containerFields = record.NewSchema(
	record.Field{Name: "line", Type: record.Text}, record.Field{Name: "stream", Type: record.Text}, record.Field{Name: "time", Type: record.Time})

func addContainerSpout(c *component, s *fileSpoutSettings, paths []string, options []file.Option) {
	c.refuse(`does not go with the format container, which gives line, stream and time; read line with a parse bolt`, map[string]any{"fields": &s.Fields})
	format := file.ContainerLog()
	c.reread = func(in file.Input) (any, error) { return file.Reread(in, format, options...) }
	toRecord := func(line file.Record[file.ContainerLine]) record.Record {
		r := record.New(containerFields.Width, originOf(c, line))
		r.Values[0], r.Values[1], r.Values[2] = record.OfText(line.Value.Text), record.OfText(line.Value.Stream), record.OfTime(line.Value.Time)
		return r
	}
	source := feed[file.Record[file.ContainerLine], file.ID]{plain: file.Spout(paths, format, options...), batches: file.Source(paths, format, options...)}
	c.outlets[gale.DefaultStream] = spoutOutlet(c, source, containerFields, toRecord)
}

// recordsIn says what a file spout takes for one record, for the job's shape, unless that is the usual.
func recordsIn(s *fileSpoutSettings) string {
	if s.RecordStart == "" {
		return ""
	}
	return fmt.Sprintf("the records that start at %q", s.RecordStart)
}
