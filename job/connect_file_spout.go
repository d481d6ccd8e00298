package job

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

type fileSpoutSettings struct {
	Path          []settings.Path `job:"path,required,short" doc:"A file, a folder, a glob, or - for standard input; or a list of them."`
	Format        string          `job:"format" enum:"lines csv json" doc:"One of lines (the default, with the field line), csv with a header, and json with an object on each line."`
	Follow        bool            `job:"follow" doc:"Keeps reading as files grow, appear and rotate."`
	Positions     settings.Path   `job:"positions" doc:"At least once: a file that keeps the spout's place for the next run."`
	Encoding      string          `job:"encoding" doc:"Of files without a byte order mark, such as windows-1252. The default is utf-8, and binary takes any bytes."`
	MaxRecordSize settings.Size   `job:"max_record_size" doc:"A longer record is a dead letter. The default is 16MiB."`
	KeepBlank     bool            `job:"keep_blank_lines" doc:"Makes records of blank lines too."`
	Delimiter     string          `job:"delimiter" doc:"For csv: one of , ; | : ^ ~ # and tab. By default each file's header shows it."`
	reading
}

func addFileSpout(c *component, s *fileSpoutSettings) {
	paths, options := c.filePaths(s), c.fileOptions(s)
	if s.Format == "csv" {
		addCSVSpout(c, s, paths, options)
		return
	}
	c.refuse("is for the format csv", map[string]any{"delimiter": &s.Delimiter})
	c.reread = func(in file.Input) (any, error) { return file.Reread(in, file.Lines(), options...) }
	stream := addSpout(c, feed[file.Record[string], file.ID]{
		plain: file.Spout(paths, file.Lines(), options...), batches: file.Source(paths, file.Lines(), options...),
	})
	lines := convertedOutlet(stream, record.NewSchema(record.Field{Name: "line", Type: record.Text}), func(line file.Record[string]) record.Record {
		r := record.New(1, record.Origin{Name: line.File, Position: line.Line})
		r.Values[0] = record.OfText(line.Value)
		return r
	})
	switch {
	case s.Format != "json" && len(s.Fields) > 0:
		c.complain(&s.Fields, `fields needs "format: csv" or "format: json"; lines have the one field "line"`)
	case s.Format != "json":
		c.outlets[gale.DefaultStream] = lines
	case c.needFields(&s.reading, "keys"):
		c.outlets[gale.DefaultStream] = c.parseOutlet("parse", lines, typed(s.Fields, anyField), c.parseOptions(&s.notation), fromText(0, parse.JSON(namesOf(s.Fields))))
	}
}

func (c *component) filePaths(s *fileSpoutSettings) (paths []string) {
	for i, path := range s.Path {
		if path != standardStream {
			paths = append(paths, c.readFiles(c.Line(&s.Path[i]), string(path)))
			continue
		}
		paths = append(paths, standardStream)
		c.needsAtLeastOnce(&s.Path[i], "standard input cannot be read again after a failure; name a file")
		if c.job.info.ReadsStdin {
			c.complain(&s.Path[i], "standard input is read twice; let several bolts take one spout")
		}
		c.job.info.ReadsStdin = true
	}
	return paths
}

func (c *component) fileOptions(s *fileSpoutSettings) (options []file.Option) {
	if s.Follow {
		options = append(options, file.Follow())
	}
	if s.Positions != "" {
		if c.promisesExact() {
			c.complain(&s.Positions, "an exactly-once job keeps its place in its state; remove positions")
		}
		options = append(options, file.Positions(string(s.Positions)))
	}
	if s.Follow || s.Positions != "" {
		c.continues(!s.Follow)
	}
	if s.Encoding != "" {
		if _, err := htmlindex.Get(s.Encoding); err != nil && !slices.Contains([]string{"binary", "utf-32le", "utf-32be"}, strings.ToLower(s.Encoding)) {
			c.complain(&s.Encoding, "unknown encoding %.40q; want one like utf-8, windows-1252, gb18030, shift_jis or binary", s.Encoding)
		}
		options = append(options, file.Encoding(s.Encoding))
	}
	if s.MaxRecordSize > 0 {
		options = append(options, file.MaxRecordSize(int(s.MaxRecordSize)))
	}
	if s.KeepBlank {
		options = append(options, file.KeepBlankLines())
	}
	return options
}

func addCSVSpout(c *component, s *fileSpoutSettings, paths []string, options []file.Option) {
	if !c.needFields(&s.reading, "columns") {
		return
	}
	width := len(s.Fields)
	var cells record.Schema
	for _, name := range namesOf(s.Fields) {
		cells = cells.With(record.Field{Name: name, Type: record.Text})
	}
	cells.Width++ // for the delimiter
	toRecord := func(row file.Record[file.Row]) record.Record {
		r := record.New(width+1, record.Origin{Name: row.File, Position: row.Line})
		for i, cell := range row.Value.Fields {
			r.Values[i] = record.OfText(cell)
		}
		r.Values[width] = record.OfInt(int64(row.Value.Delimiter))
		return r
	}
	format := file.CSV[file.Row](file.Columns(cells.Names()...), file.Delimiter(c.delimiter(&s.Delimiter)))
	c.reread = func(in file.Input) (any, error) { return file.Reread(in, format, options...) }
	stream := addSpout(c, feed[file.Record[file.Row], file.ID]{
		plain: file.Spout(paths, format, options...), batches: file.Source(paths, format, options...),
		letter: func(value any) any {
			if row, ok := value.(file.Record[file.Row]); ok {
				return showRecord(cells)(toRecord(row))
			}
			return value
		},
	})
	c.outlets[gale.DefaultStream] = c.parseOutlet("parse", convertedOutlet(stream, cells, toRecord), typed(s.Fields, textField), c.parseOptions(&s.notation),
		func(in record.Record, values []record.Value, converter *parse.Converter) error {
			// Where the comma is the decimal mark, spreadsheets put something else between the cells.
			converter.DoubtPoint = in.Values[width].Number != ','
			for i := range values {
				values[i] = record.OfText(strings.TrimSpace(in.Values[i].Text))
			}
			nullEmptyCells(values, s.Fields)
			return nil
		})
}
