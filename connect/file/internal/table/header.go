package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
)

// SearchRows is how far down a header is looked for.
const SearchRows = 100

// ErrEmpty says that there are no rows at all.
var ErrEmpty = errors.New("the file has no rows")

// Search says what is known of a header.
type Search struct {
	Delimiter byte     // 0 to try the usual ones
	Columns   []string // that it must have
}

// Header is a header row and where it is.
type Header struct {
	Delimiter byte
	Names     []string // from Find, with an empty one for each further field that the rows usually have
	Rows      int      // up to and including the header, counting blank ones

	line    int
	width   int     // of this row or of most rows below, whichever is wider
	fitting []int   // the lines of the rows below that are as wide
	fit     float64 // their share
}

func (h Header) hasRow(line int) bool {
	return len(h.Names) > 1 && h.fit > 0.5 && slices.Contains(h.fitting, line)
}

func numeric(fields []string) bool {
	return strings.Trim(strings.Join(fields, ""), "0123456789+-.") == ""
}

type row struct {
	fields []string
	line   int
	err    error
}

// Find finds the header in the beginning of a file.
func (s Search) Find(raw []byte, cs *charset.Charset, final bool) (Header, error) {
	delimiters := []byte(",;\t|")
	if s.Delimiter != 0 {
		delimiters = []byte{s.Delimiter}
	}
	var found []Header
	var nearest, first []row
	for _, delimiter := range delimiters {
		rows := parse(raw, cs, delimiter, final)
		if first == nil {
			first = rows
		}
		nearest = append(nearest, rows...)
		if at := s.locate(rows); at >= 0 {
			found = append(found, describe(rows, at, delimiter))
		}
	}
	// A row of one table is not the header of another, as "1,5;2,5" might seem.
	found = slices.DeleteFunc(slices.Clone(found), func(h Header) bool {
		return slices.ContainsFunc(found, func(above Header) bool { return above.hasRow(h.line) })
	})
	top := slices.IndexFunc(first, func(r row) bool { return r.err != nil || Filled(r.fields) > 0 })
	switch {
	case top < 0:
		return Header{}, ErrEmpty
	case len(found) == 0 && len(s.Columns) > 0:
		return Header{}, s.explain(nearest)
	case first[top].err != nil && len(s.Columns) == 0 && !slices.ContainsFunc(found, func(h Header) bool { return h.Rows == top+1 }):
		return Header{}, fmt.Errorf("line %d: %w", first[top].line, first[top].err)
	case len(found) == 0: // one column
		return describe(first, top, delimiters[0]), nil
	}
	rank := func(a, b Header) int {
		return cmp.Or(cmp.Compare(min(len(b.Names), 2), min(len(a.Names), 2)), cmp.Compare(b.fit, a.fit), len(b.Names)-len(a.Names))
	}
	slices.SortStableFunc(found, rank)
	best := found[0]
	if len(found) > 1 && len(best.Names) > 1 && rank(best, found[1]) == 0 {
		return best, fmt.Errorf("line %d: both %q and %q could separate the columns; name the delimiter", best.line, best.Delimiter, found[1].Delimiter)
	}
	if len(s.Columns) == 0 && best.line > first[top].line && Filled(first[top].fields) == 1 && (len(best.fitting) == 0 && best.Rows > top+2 || best.fit < 0.5 || numeric(best.Names)) {
		return describe(first, top, delimiters[0]), nil // one column, with a delimiter in a value
	}
	if len(s.Columns) == 0 && best.fit < 0.5 {
		return best, fmt.Errorf("line %d is not as wide as most rows below it, so it may be a title; name the columns that the header has", best.line)
	}
	best.Names = append(best.Names, make([]string, best.width-len(best.Names))...)
	return best, s.checkNames(best)
}

func parse(raw []byte, cs *charset.Charset, delimiter byte, final bool) (rows []row) {
	rules := frame.Rules{Delimiter: delimiter, MaxSize: len(raw), KeepBlank: true}
	for _, record := range rules.Split(cs.Narrow(raw), frame.Start, final, SearchRows, nil).Records {
		r := row{line: int(record.Line) + 1}
		text, err := cs.Decode(string(raw[int(record.Start)*cs.Width : int(record.End)*cs.Width]))
		if r.err = err; err == nil {
			r.fields, r.err = Fields(nil, text, delimiter)
		}
		rows = append(rows, r)
	}
	return rows
}

// locate returns the index of the header, or -1.
func (s Search) locate(rows []row) int {
	for i, r := range rows {
		switch {
		case r.err != nil:
		case len(s.Columns) > 0:
			if len(s.missing(r.fields)) == 0 {
				return i
			}
		case Filled(r.fields) >= 2:
			// A title is set off by an empty row, and is narrower than the table.
			below := rows[i+1:]
			next := slices.IndexFunc(below, func(r row) bool { return Filled(r.fields) > 0 })
			if next < 1 || Filled(below[next].fields) <= Filled(r.fields) {
				return i
			}
		}
	}
	return -1
}

func describe(rows []row, at int, delimiter byte) Header {
	h := Header{Delimiter: delimiter, Names: rows[at].fields, Rows: at + 1, line: rows[at].line, fit: 1}
	h.width, h.Names = len(h.Names), Named(h.Names)
	var below float64
	var widths []int
	for _, r := range rows[at+1:] {
		if Filled(r.fields) > 0 {
			if below++; Fits(r.fields, len(h.Names)) {
				h.fitting, widths = append(h.fitting, r.line), append(widths, len(r.fields))
			}
		}
	}
	if below > 0 {
		h.fit = float64(len(h.fitting)) / below
	}
	if slices.Sort(widths); len(widths) > 0 {
		h.width = max(h.width, widths[(len(widths)-1)/2])
	}
	return h
}

// Named returns a header without the empty names at its end.
func Named(header []string) []string {
	for len(header) > 1 && header[len(header)-1] == "" {
		header = header[:len(header)-1]
	}
	return slices.Clip(header)
}

// Fits reports whether a row has width fields, not counting further empty ones.
func Fits(fields []string, width int) bool {
	return len(fields) >= width && Filled(fields[width:]) == 0
}

func (s Search) missing(fields []string) (missing []string) {
	for _, column := range s.Columns {
		if want := Fold(column); !slices.ContainsFunc(fields, func(field string) bool { return Fold(field) == want }) {
			missing = append(missing, column)
		}
	}
	return missing
}

// checkNames refuses a column that is wanted and is there twice.
func (s Search) checkNames(h Header) error {
	seen := map[string]bool{}
	for _, name := range h.Names {
		folded := Fold(name)
		wanted := len(s.Columns) == 0 || len(s.missing([]string{name})) < len(s.Columns)
		if seen[folded] && folded != "" && wanted {
			return fmt.Errorf("line %d: the header has the column %q twice; rename one", h.line, name)
		}
		seen[folded] = true
	}
	return nil
}

// explain describes the row that came nearest to being the header.
func (s Search) explain(rows []row) error {
	best := slices.MinFunc(rows, func(a, b row) int {
		return cmp.Or(len(s.missing(a.fields))-len(s.missing(b.fields)), Filled(b.fields)-Filled(a.fields), a.line-b.line)
	})
	for _, r := range rows {
		if r.err != nil && r.fields == nil && (r.line <= best.line || best.fields == nil) && !errors.Is(r.err, errUnclosed) {
			return fmt.Errorf("line %d: %w", r.line, r.err)
		}
	}
	return fmt.Errorf("no header has the columns %q; the nearest is line %d, which has %.200q", s.missing(best.fields), best.line, strings.Join(best.fields, ", "))
}
