package job

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

type fileSinkSettings struct {
	Path         settings.Path `job:"path,required,short" doc:"The file, or - for standard output."`
	Format       string        `job:"format" enum:"json csv lines" doc:"One of json (an object on each line), csv, and lines (one field as it is). The default is csv for a .csv or .tsv file, and otherwise json."`
	Fields       []string      `job:"fields" doc:"The fields to write. The default is all."`
	Delimiter    string        `job:"delimiter" doc:"For csv: one of , ; | : ^ ~ # and tab."`
	KeepFormulas bool          `job:"keep_formulas" doc:"For csv: puts no apostrophe before a cell that a spreadsheet would run."`
}

func addFileSink(c *component, s *fileSinkSettings) {
	c.refusePartial()
	path, fields := string(s.Path), c.fields(s.Fields)
	if path == standardStream {
		if c.promisesExact() {
			c.needsAtLeastOnce(&s.Path, "a replay cannot take back what went to standard output; name a file")
		}
		c.job.info.WritesStdout = true
	} else {
		c.claimFile(c.Line(&s.Path), path, "the bolt "+c.name)
	}
	if c.raisedBy != nil {
		c.bolt.Parallelism = 1
	} else if c.exact && c.bolt.Parallelism > 1 {
		c.complain(&c.bolt.Parallelism, "one task writes a file exactly once; remove parallelism")
	}
	byExtension := map[string]rune{".csv": ',', ".tsv": '\t'}[strings.ToLower(filepath.Ext(path))]
	if s.Format == "csv" || s.Format == "" && byExtension != 0 {
		options := []file.CSVOption{file.Columns(record.Schema{Fields: fields}.Names()...), file.Delimiter(cmp.Or(c.delimiter(&s.Delimiter), byExtension))}
		if s.KeepFormulas {
			options = append(options, file.KeepFormulas())
		}
		writeFile(c, path, file.CSV[file.Row](options...), func(r record.Record) file.Row {
			cells := make([]string, len(fields))
			for i, f := range fields {
				cells[i] = r.Text(f.Slot)
			}
			return file.Row{Fields: cells}
		})
		return
	}
	c.refuse("is for the format csv", map[string]any{"delimiter": &s.Delimiter, "keep_formulas": &s.KeepFormulas})
	if s.Format != "lines" {
		writeFile(c, path, file.JSONLines[record.Named](), func(r record.Record) record.Named { return record.Named{Fields: fields, Record: r} })
		return
	}
	if len(fields) > 1 {
		c.complain(&s.Format, `the format lines writes one field; choose among %q with "fields"`, c.in.Names())
	}
	writeFile(c, path, file.Lines(), func(r record.Record) string { return r.Text(fields[0].Slot) })
}

func writeFile[T any](c *component, path string, format file.Format[T], convert func(record.Record) T) {
	where := "file " + path
	if path == standardStream {
		where = "standard output"
	}
	sink := file.Sink[T]
	if c.totals { // each run counts all the input again
		sink = file.ReplacingSink[T]
	}
	if c.oneOff && path != standardStream {
		path = c.stageFile(path)
	}
	addSink(c, gale.Convert(c.input(nil), convert), where, sink(path, format), file.Committer(path, format))
}
