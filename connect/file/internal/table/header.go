// Package table finds the headers of CSV files, and what their rows show of how values are written.
package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/internal/cell"
)

// SearchRows is how far down a header is looked for.
const SearchRows = 100

// ErrEmpty says that there are no rows at all.
var ErrEmpty = errors.New("the file has no rows")

// Search says what is known of a table, and wanted from it.
type Search struct {
	Delimiter byte // 0 to try the usual ones
	Quotes    string
	NoHeader  bool   // Columns are all that it has, in order
	Currency  string // as package number spells it, if the amounts' is known
	Columns   []string
	Kinds     map[string]Kind // by folded name
}

// Kind says what is wanted of a column.
type Kind uint8

// The kinds, which combine.
const (
	Wanted Kind = 1 << iota
	Optional
	Number
	Date
)

// Mark adds a kind to some columns.
func (s *Search) Mark(kind Kind, columns ...string) {
	if s.Kinds == nil {
		s.Kinds = map[string]Kind{}
	}
	for _, name := range columns {
		s.Kinds[cell.Fold(name)] |= kind
	}
}

// Header is a header row and where it is.
type Header struct {
	Layout
	Rows int // up to and including the header, counting blank ones

	line    int
	width   int     // of this row or of most rows below, whichever is wider
	fitting []int   // the lines of the rows below that are as wide
	fit     float64 // their share
}

func (h Header) hasRow(line int) bool {
	return len(h.Header) > 1 && h.fit > 0.5 && slices.Contains(h.fitting, line)
}

func numeric(fields []string) bool {
	return strings.Trim(strings.Join(fields, ""), "0123456789+-.") == ""
}

type row struct {
	text   string
	fields []string
	line   int
	err    error
}

// Find finds the header in the beginning of a file.
func (s *Search) Find(raw []byte, cs *charset.Charset, final bool) (Header, error) {
	delimiters := []byte(",;\t| ")
	if s.Delimiter != 0 {
		delimiters = []byte{s.Delimiter}
	}
	first := s.parse(raw, cs, delimiters[0], final)
	if at := slices.IndexFunc(first, func(r row) bool { return !strings.HasPrefix(r.text, "#") || announced(r.text) != nil }); at >= 0 && announced(first[at].text) != nil {
		return s.describeAnnounced(first, at)
	}
	var found []Header
	var nearest []row
	for i, delimiter := range delimiters {
		rows := first
		if lastResort := delimiter == ' '; i > 0 {
			if bytes.IndexByte(raw, delimiter) < 0 || lastResort && (len(found) > 0 || len(s.Columns) < 2) {
				continue
			}
			rows = s.parse(raw, cs, delimiter, final)
		}
		if s.NoHeader {
			if h := describe(append([]row{{fields: s.Columns, line: 1}}, rows...), 0, delimiter); len(h.fitting) > 0 && (i == 0 || len(s.Columns) > 1) {
				h.Rows, h.fitting = 0, h.fitting[:0]
				found = append(found, h)
			}
		} else if at := s.locate(rows); at >= 0 {
			found = append(found, describe(rows, at, delimiter))
		}
		if i == 0 || delimiter != ' ' {
			nearest = append(nearest, rows...)
		}
	}
	// A row of one table is not the header of another, as "1,5;2,5" might seem.
	found = slices.DeleteFunc(slices.Clone(found), func(h Header) bool {
		return slices.ContainsFunc(found, func(above Header) bool { return above.hasRow(h.line) })
	})
	top := slices.IndexFunc(first, func(r row) bool { return r.err != nil || cell.Filled(r.fields) > 0 })
	switch {
	case top < 0:
		return Header{}, ErrEmpty
	case len(found) == 0 && s.NoHeader:
		return Header{}, cmp.Or(first[top].err, fmt.Errorf("no row has %d fields; a file with no header needs all its columns named, in order", len(s.Columns)))
	case len(found) == 0 && len(s.Columns) > 0:
		return Header{}, s.explain(nearest)
	case first[top].err != nil && len(s.Columns) == 0 && !slices.ContainsFunc(found, func(h Header) bool { return h.Rows == top+1 }):
		return Header{}, fmt.Errorf("line %d: %w", first[top].line, first[top].err)
	case len(found) == 0: // one column
		return describe(first, top, delimiters[0]), nil
	}
	rank := func(a, b Header) int {
		return cmp.Or(cmp.Compare(min(len(b.Header), 2), min(len(a.Header), 2)), cmp.Compare(b.fit, a.fit), len(b.Header)-len(a.Header))
	}
	slices.SortStableFunc(found, rank)
	best := found[0]
	if len(found) > 1 && len(best.Header) > 1 && rank(best, found[1]) == 0 {
		return best, fmt.Errorf("line %d: both %q and %q could separate the columns; name the delimiter", best.line, best.Delimiter, found[1].Delimiter)
	}
	if len(s.Columns) == 0 && best.line > first[top].line && cell.Filled(first[top].fields) == 1 && (len(best.fitting) == 0 && best.Rows > top+2 || best.fit < 0.5 || numeric(best.Header)) {
		return describe(first, top, delimiters[0]), nil // one column, with a delimiter in a value
	}
	if len(s.Columns) == 0 && best.fit < 0.5 {
		return best, fmt.Errorf("line %d is not as wide as most rows below it, so it may be a title; name the columns that the header has", best.line)
	}
	best.Header = append(best.Header, make([]string, best.width-len(best.Header))...)
	return best, s.checkNames(best)
}

// Rules returns those by which the rows above a table, and its header, are counted.
func (s *Search) Rules(delimiter byte, size int) frame.Rules {
	return frame.Rules{Delimiter: delimiter, Quotes: s.Quotes, MaxSize: size, KeepBlank: true}
}

func (s *Search) parse(raw []byte, cs *charset.Charset, delimiter byte, final bool) (rows []row) {
	for _, record := range s.Rules(delimiter, len(raw)).Split(cs.Narrow(raw), frame.Start, final, SearchRows, nil).Records {
		r := row{line: int(record.Line) + 1}
		if r.text, r.err = cs.Decode(string(raw[int(record.Start)*cs.Width : int(record.End)*cs.Width])); r.err == nil {
			r.fields, r.err = cell.Dialect{Delimiter: delimiter, Quotes: s.Quotes}.Split(nil, r.text)
		}
		rows = append(rows, r)
	}
	return rows
}

// announced returns the names in a line such as "#Fields: date time cs-uri", or nil.
func announced(text string) []string {
	const word = "#fields"
	if len(text) <= len(word) || !strings.EqualFold(text[:len(word)], word) || !strings.Contains(": \t", text[len(word):][:1]) {
		return nil
	}
	names, separator := strings.TrimLeft(text[len(word):], ": \t"), byte(' ')
	if at := strings.IndexAny(names, ",;\t|"); at >= 0 {
		separator = names[at]
	}
	cells, _ := cell.Dialect{Delimiter: separator}.Split(nil, names)
	return cells
}

// describeAnnounced finds the delimiter in the rows, since the names may have another.
func (s *Search) describeAnnounced(rows []row, at int) (Header, error) {
	h := Header{Layout: Layout{Header: announced(rows[at].text), Comments: true}, Rows: at + 1, line: rows[at].line}
	if missing, _ := s.missing(h.Header); len(missing) > 0 {
		return h, fmt.Errorf("line %d names the columns, and not %.200q", h.line, missing)
	}
	err := ErrEmpty
	for _, r := range rows[at:] {
		if strings.HasPrefix(r.text, "#") || strings.TrimSpace(r.text) == "" {
			continue
		}
		for _, h.Delimiter = range []byte("\t ,;|") {
			cells, bad := cell.Dialect{Delimiter: h.Delimiter, Quotes: s.Quotes}.Split(nil, r.text)
			if s.Delimiter != 0 || bad == nil && len(cells) == len(h.Header) {
				h.Delimiter = cmp.Or(s.Delimiter, h.Delimiter)
				return h, s.checkNames(h)
			}
		}
		err = fmt.Errorf("line %d names %d columns, and no row has as many; name the delimiter", h.line, len(h.Header))
	}
	return h, err
}

// locate returns the index of the header, or -1.
func (s *Search) locate(rows []row) int {
	for i, r := range rows {
		switch {
		case r.err != nil:
		case len(s.Columns) > 0:
			if missing, present := s.missing(r.fields); len(missing) == 0 && present > 0 {
				return i
			}
		case cell.Filled(r.fields) >= 2:
			// A title is set off by an empty row, and is narrower than the table.
			below := rows[i+1:]
			next := slices.IndexFunc(below, func(r row) bool { return cell.Filled(r.fields) > 0 })
			if next < 1 || cell.Filled(below[next].fields) <= cell.Filled(r.fields) {
				return i
			}
		}
	}
	return -1
}

func describe(rows []row, at int, delimiter byte) Header {
	h := Header{Layout: Layout{Delimiter: delimiter, Header: rows[at].fields}, Rows: at + 1, line: rows[at].line, fit: 1}
	h.width, h.Header = len(h.Header), Named(h.Header)
	var below float64
	var widths []int
	for _, r := range rows[at+1:] {
		if cell.Filled(r.fields) > 0 {
			if below++; cell.Fits(r.fields, len(h.Header)) {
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

// missing returns the columns that a header must have and fields lack, and counts the wanted ones that they have.
func (s *Search) missing(fields []string) (missing []string, present int) {
	has := map[string]bool{}
	for _, field := range fields {
		if name := cell.Fold(field); s.Kinds[name]&Wanted != 0 {
			has[name] = true
		}
	}
	for _, column := range s.Columns {
		if name := cell.Fold(column); !has[name] && s.Kinds[name]&Optional == 0 {
			missing = append(missing, column)
		}
	}
	return missing, len(has)
}

// checkNames refuses a column that is wanted and is there twice.
func (s *Search) checkNames(h Header) error {
	seen := map[string]bool{}
	for _, name := range h.Header {
		folded := cell.Fold(name)
		if seen[folded] && folded != "" && (len(s.Columns) == 0 || s.Kinds[folded]&Wanted != 0) {
			return fmt.Errorf("line %d: the header has the column %q twice; rename one", h.line, name)
		}
		seen[folded] = true
	}
	return nil
}

// explain describes the row that came nearest to being the header.
func (s *Search) explain(rows []row) error {
	best, lacks, most := rows[0], s.Columns, 0
	for _, r := range rows {
		missing, present := s.missing(r.fields)
		if cmp.Or(present-most, cell.Filled(r.fields)-cell.Filled(best.fields), best.line-r.line) > 0 {
			if best, most = r, present; present > 0 {
				lacks = missing
			}
		}
	}
	for _, r := range rows {
		if r.err != nil && r.text == "" && (r.line <= best.line || best.fields == nil) {
			return fmt.Errorf("line %d: %w", r.line, r.err)
		}
	}
	hint := ""
	if most == 0 {
		hint = `; if the file has no header, say so ("header: false" in a job)`
	}
	return fmt.Errorf("no header has the columns %.200q; the nearest is line %d, which has %.200q%s", lacks, best.line, strings.Join(best.fields, ", "), hint)
}
