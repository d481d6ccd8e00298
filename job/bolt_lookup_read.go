package job

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/job/internal/lookup"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
)

type tableOpener = func(context.Context) (lookup.Source, io.Closer, error)

// tableReader makes one version's content of its rows.
type tableReader struct {
	*lookupTable
	converter *parse.Converter
	content   lookup.Content
	last      []string // the key of the last row, if that had one
}

func (t *lookupTable) newReader(options parse.Options) *tableReader {
	return &tableReader{lookupTable: t, converter: parse.NewConverter(t.columns, options), content: lookup.Content{Rows: map[string]lookup.Row{}}}
}

// add takes a value for each column.
func (r *tableReader) add(values []record.Value, layout *parse.Layout, place int64) error {
	unit := "row"
	if r.last = r.last[:0]; r.cells {
		unit = "line"
	}
	if err := r.converter.Convert(values, layout); err != nil {
		return fmt.Errorf("%s %d: %w", unit, place, err)
	}
	width := len(values) - len(r.keys)
	var key []byte
	for _, part := range values[width:] {
		var usable bool
		if key, usable = r.appendKey(key, part); !usable {
			return nil
		}
	}
	if first, doubled := r.content.Rows[string(key)]; doubled {
		return fmt.Errorf(`%s %d has %s, and so has %[1]s %[4]d; keep one of them, or add a column to "on"`,
			unit, place, r.describeKey(func(i int) record.Value { return values[width+i] }), first.Place)
	}
	r.last = append(r.last, string(key))
	r.content.Rows[r.last[0]] = lookup.Row{Values: values[:width], Place: place}
	return nil
}

func (c *component) fileTable(s *lookupSettings, t *lookupTable, options parse.Options) tableOpener {
	c.refuse("is for a table", map[string]any{"database": &s.Database})
	path, width := string(s.File), len(s.Fields)
	t.name, t.cells, options.Written = path, true, true
	if path == standardStream {
		c.complain(&s.File, "standard input cannot be read again when it changes; name a file")
	} else if writer, written := c.writes[absolute(path)]; written {
		c.complain(&s.File, "%s writes %s, so what is found would depend on timing; let another job write it", writer, path)
	}
	c.readFiles(c.Line(&s.File), path)
	// Each column is asked for once, and none may be missing: a misspelled one would be null for good.
	var asked []record.Field
	places := make([]int, len(t.columns))
	for i, column := range t.columns {
		if places[i] = slices.IndexFunc(asked, func(f record.Field) bool { return cell.Fold(f.Name) == cell.Fold(column.Name) }); places[i] < 0 {
			column.Optional, places[i] = false, len(asked)
			asked = append(asked, column)
		}
	}
	csv := c.csvOptions(&fileSpoutSettings{csvDialect: s.csvDialect, reading: s.reading, KeepTotals: true}, asked)
	format := file.CSV[file.Row](append(csv, file.Columns(record.Schema{Fields: asked}.Names()...))...)
	encoding := c.encoding(&s.Encoding)
	var notations notationCache
	read := func(ctx context.Context) (*lookup.Content, error) {
		r := t.newReader(options)
		end, err := file.ReadAll(ctx, path, format, func(row file.Record[file.Row]) error {
			values := make([]record.Value, len(places))
			for i, at := range places {
				values[i] = parse.Cell(row.Value.Fields[at])
			}
			nullEmptyCells(values[:width], s.Fields)
			return r.add(values, &parse.Layout{Notation: notations.decode(row.Value.Notation), Stored: row.Modified}, row.Line)
		}, encoding...)
		if r.content.Open = end.Open; err != nil && !end.Open {
			return nil, err
		} else if end.Unbroken {
			r.content.Doubtful = r.last
		}
		return &r.content, err
	}
	return func(context.Context) (lookup.Source, io.Closer, error) { return lookup.File(path, read), nil, nil }
}

func (c *component) queriedTable(s *lookupSettings, t *lookupTable, options parse.Options) tableOpener {
	c.refuse("is for a file", map[string]any{"encoding": &s.Encoding, "delimiter": &s.Delimiter, "quotes": &s.Quotes})
	db := &database{address: s.Database}
	if state := c.stateDatabase(); s.Database == "" && state != nil {
		db.address = state.address
	} else if s.Database == "" {
		c.complain(&s.Table, `it needs "database": a SQLite file or a PostgreSQL URL`)
	} else if s.Database.Remote() && !postgresAddress.MatchString(string(s.Database)) {
		c.complain(&s.Database, "a database is a URL that begins with postgres://, or the path of a SQLite file; if this is one, begin it with ./")
	}
	t.name = fmt.Sprintf("the table %s in %v", s.Table, db)
	for _, other := range c.all {
		if sink, ok := other.own.(*sqlSettings); ok && strings.EqualFold(sink.Table, s.Table) {
			if state := c.stateDatabase(); sink.Database == "" && state != nil && state.address == db.address || absolute(string(sink.Database)) == absolute(string(db.address)) {
				c.complain(&s.Table, "the bolt %q writes this table, so what is found would depend on timing; use a join, or let another job write it", other.name)
			}
		}
	}
	return func(ctx context.Context) (lookup.Source, io.Closer, error) {
		if _, err := os.Stat(string(db.address)); err != nil && !db.address.Remote() {
			return nil, nil, err
		}
		opened, err := db.open(ctx, readOnly)
		return lookup.Query(func(ctx context.Context) (*lookup.Content, error) {
			var r *tableReader
			err := opened.ReadTable(ctx, s.Table, func(names []string) (func([]any) error, error) {
				r = t.newReader(options)
				return r.rowsOf(names)
			})
			if err != nil {
				return nil, err
			}
			return &r.content, nil
		}), opened, err
	}
}

// rowsOf returns the function that adds the rows of a SQL table with these columns.
func (r *tableReader) rowsOf(names []string) (func([]any) error, error) {
	places := make([]int, len(r.columns))
	for i, column := range r.columns {
		if places[i] = slices.Index(names, column.Name); places[i] < 0 {
			places[i] = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, column.Name) })
		}
		if places[i] < 0 {
			return nil, fmt.Errorf("it has no column %q; %s", column.Name, suggest.Hint(column.Name, names))
		}
	}
	var count int64
	return func(row []any) error {
		values := make([]record.Value, len(places))
		for i, at := range places {
			values[i] = valueOfSQL(row[at])
		}
		count++
		return r.add(values, new(parse.Layout), count)
	}, nil
}

// valueOfSQL returns what a driver gives as a value that has no type yet.
func valueOfSQL(v any) record.Value {
	switch v := v.(type) {
	case nil:
		return record.Value{}
	case int64, bool:
		return record.OfJSON(fmt.Sprint(v))
	case float64:
		return record.OfText(strconv.FormatFloat(v, 'f', -1, 64))
	case time.Time:
		return record.OfText(v.UTC().Format(time.RFC3339Nano))
	case []byte:
		return record.OfText(string(v))
	}
	return record.OfText(fmt.Sprint(v))
}
