package job

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

type fileSpoutSettings struct {
	Path          []settings.Path `job:"path,required,short" doc:"A file, a folder, a glob, or - for standard input; or a list of them."`
	Format        string          `job:"format" enum:"lines csv json container" doc:"One of lines (the default, with the field line), csv with a header, json with objects (one on each line, indented, or in an array), and container for the logs of Docker and Kubernetes."`
	RecordStart   string          `job:"record_start,pattern" doc:"A regular expression for the first line of a record. Other lines, such as those of a stack trace, go on with the record above."`
	Follow        bool            `job:"follow" doc:"Keeps reading as files grow, appear and rotate."`
	Positions     settings.Path   `job:"positions" doc:"At least once: a file that keeps the spout's place for the next run."`
	Encoding      string          `job:"encoding" doc:"Of files without a byte order mark, such as windows-1252. The default is utf-8, and binary takes any bytes."`
	MaxRecordSize settings.Size   `job:"max_record_size" doc:"A longer record is a dead letter. The default is 16MiB."`
	KeepBlank     bool            `job:"keep_blank_lines" doc:"Makes records of blank lines too."`
	Header        *bool           `job:"header" doc:"For csv: false if the files have no header. Then fields names all their columns, in order."`
	KeepTotals    bool            `job:"keep_totals" doc:"For csv: reads a row such as Total,40.00 like any other."`
	csvDialect
	reading
}

// usualFields stands for the number that a parse bolt adds, which is not known when its spout is added.
const usualFields = 10

func addFileSpout(c *component, s *fileSpoutSettings) {
	paths, options := c.filePaths(s), c.fileOptions(s)
	if s.Format == "csv" {
		addCSVSpout(c, s, paths, options)
		return
	}
	c.refuse("is for the format csv", map[string]any{"delimiter": &s.Delimiter, "quotes": &s.Quotes, "header": &s.Header, "keep_totals": &s.KeepTotals})
	if s.Format == "container" {
		addContainerSpout(c, s, paths, options)
		return
	}
	format, fields := file.Lines(), 0
	if s.Format == "json" {
		format, fields = file.JSONText(), len(s.Fields)
	} else if c.soleParser() != nil {
		fields = usualFields
	}
	lines := addLineSpout(c, format, fields, paths, options)
	switch {
	case s.Format != "json" && len(s.Fields) > 0:
		c.complain(&s.Fields, `fields needs "format: csv" or "format: json"; lines have the one field "line"`)
	case s.Format != "json":
		c.outlets[gale.DefaultStream] = lines
	case c.needFields(&s.reading, "keys"):
		c.outlets[gale.DefaultStream] = c.parseOutlet("parse", lines, typed(s.Fields, anyField), c.parseOptions(&s.notation), fromText(0, parse.JSON(namesOf(s.Fields))))
	}
}

func originOf[T any](c *component, r file.Record[T]) record.Origin {
	return record.Origin{Name: c.nameOf(r.File), Position: r.Line, Order: r.Order, Stored: r.Modified}
}

func (c *component) nameOf(path string) string {
	if path == c.spool {
		return "stdin"
	}
	return path
}

func (c *component) filePaths(s *fileSpoutSettings) (paths []string) {
	for i, path := range s.Path {
		if path != standardStream {
			paths = append(paths, c.readFiles(c.Line(&s.Path[i]), string(path)))
			continue
		}
		if c.oneOff {
			paths = append(paths, c.spoolStdin())
		} else {
			paths = append(paths, standardStream)
			c.needsAtLeastOnce(&s.Path[i], "standard input cannot be read again after a failure; name a file")
		}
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
	if s.MaxRecordSize > 0 {
		options = append(options, file.MaxRecordSize(int(s.MaxRecordSize)))
	}
	if s.KeepBlank {
		options = append(options, file.KeepBlankLines())
	}
	return slices.Concat(options, c.encoding(&s.Encoding), c.recordStart(s))
}

func (c *component) encoding(name *string) []file.Option {
	if *name == "" {
		return nil
	}
	if _, err := htmlindex.Get(*name); err != nil && !slices.Contains([]string{"binary", "utf-32le", "utf-32be"}, strings.ToLower(*name)) {
		c.complain(name, "unknown encoding %.40q; want one like utf-8, windows-1252, gb18030, shift_jis or binary", *name)
	}
	return []file.Option{file.Encoding(*name)}
}

func addCSVSpout(c *component, s *fileSpoutSettings, paths []string, options []file.Option) {
	if !c.needFields(&s.reading, "columns") {
		return
	}
	fields, width := typed(s.Fields, textField), len(s.Fields)
	cells := untypedSchema(s.Fields, textField)
	cells.Width++ // for the file's notation
	rows := preparedOutlet(c, fileRecords[file.Row]{
		format: file.CSV[file.Row](append(c.csvOptions(s, fields), file.Columns(cells.Names()...))...), schema: cells,
		fill: func(slots []record.Value, row file.Row) {
			for i, text := range row.Fields {
				slots[i] = record.OfText(text)
			}
			slots[width] = record.OfText(row.Notation)
		},
		letter: func(_ preparedRecord, r record.Record) any { return showRecord(cells)(r) },
	}, width, paths, options)
	reading := c.parseOptions(&s.notation)
	reading.Written = true
	var notations notationCache
	c.outlets[gale.DefaultStream] = c.parseOutlet("parse", rows, fields, reading,
		func(in record.Record, values []record.Value, layout *parse.Layout) error {
			layout.Notation = notations.decode(in.Values[width].Text)
			for i := range values {
				values[i] = parse.Cell(in.Values[i].Text)
			}
			nullEmptyCells(values, s.Fields)
			return nil
		})
}

func (c *component) csvOptions(s *fileSpoutSettings, fields []record.Field) []file.CSVOption {
	options := []file.CSVOption{file.Delimiter(c.readDelimiter(&s.csvDialect)), file.Quotes(s.Quotes), file.Currency(s.Currency)}
	if s.Header != nil && !*s.Header {
		options = append(options, file.NoHeader())
	}
	if s.KeepTotals {
		options = append(options, file.KeepTotals())
	}
	for _, f := range fields {
		if f.Optional {
			options = append(options, file.OptionalColumns(f.Name))
		}
		if f.Type.Numeric() {
			options = append(options, file.NumberColumns(f.Name))
		} else if f.Type == record.Time {
			options = append(options, file.DateColumns(f.Name))
		}
	}
	return options
}

// notationCache spares a block's rows the decoding of the notation that they share.
type notationCache struct {
	last atomic.Pointer[decodedNotation]
}

type decodedNotation struct {
	text string
	cell.Notation
}

func (c *notationCache) decode(text string) cell.Notation {
	n := c.last.Load()
	if n == nil || n.text != text {
		n = &decodedNotation{text: text}
		_ = json.Unmarshal([]byte(text), &n.Notation) // without one, what is ambiguous is refused
		c.last.Store(n)
	}
	return n.Notation
}
