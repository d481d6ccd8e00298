package tail

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/table"
)

const (
	maxHeaderSize = 1 << 20
	// lookAhead is how far below a row its layout is looked for. Any window that
	// begins at most headSize before the row has that much, whatever the batch's size.
	lookAhead = blockSize - headSize
)

// Layout says how a file's records are read, from some record on. One goroutine
// decides it, in the file's order, before records are shared among tasks. It never
// changes once made: a row that shows more, such as a second header, gets a new one.
type Layout struct {
	Encoding string `json:"encoding"`
	Named    bool   `json:"named,omitempty"`   // the encoding is a setting, which may change
	LF       bool   `json:"lf,omitempty"`      // a CR by itself ends no line
	Objects  bool   `json:"objects,omitempty"` // the JSON is indented, or in an array
	table.Layout
}

func (l *Layout) check() error {
	_, err := charset.Named(l.Encoding)
	return err
}

var (
	// A line that opens an array or an indented object. Only the first may also be one that was cut short.
	opensJSON      = regexp.MustCompile(`^\s*(?:[\[{]\s*$|\[\s*(?:\{|\]\s*$))`)
	firstOpensJSON = regexp.MustCompile(`^\s*\{.*[,\[{]\s*$`)
)

// isObject spares the usual line a match against opensJSON.
func isObject(line string) bool {
	return len(line) > 1 && line[0] == '{' && (line[1] == '"' || line[len(line)-1] == '}')
}

// begin reads what comes before the records: a byte order mark, titles and a header.
func (r *Reader) begin(e *entry, data []byte, final, atEnd bool) (*Block, error) {
	from := e.Mark
	// A writer that does not append leaves a hole when its file is truncated.
	if hole := len(data) - len(bytes.TrimLeft(data, "\x00")); hole >= 4 || hole > 0 && e.Mark.Offset > 0 {
		e.advance(data[:hole], 0, frame.Start)
		return &Block{From: from}, nil
	}
	if err := refuseForeign(data); err != nil {
		return nil, err
	}
	cs, used := charset.Detect(data, r.Charset)
	text := cs.Narrow(data[used:])
	head, whole := text, final || len(data) >= blockSize
	if r.JSON {
		head = bytes.TrimLeft(text, " \t\r\n")
	}
	first, _, hasLF := bytes.Cut(head, []byte{'\n'})
	if len(data) == 0 || !hasLF && !whole && (r.Table == nil || bytes.IndexByte(text, '\r') < 0) {
		return nil, nil
	}
	layout, rest := &Layout{Encoding: cs.Name, Named: used == 0, LF: hasLF || bytes.IndexByte(text, '\r') < 0}, frame.Result{}
	layout.Objects = r.JSON && (opensJSON.Match(first) || firstOpensJSON.Match(first))
	if r.Table != nil {
		header, err := r.Table.Find(data[used:], cs, final)
		if err != nil {
			return nil, r.lackHeader(e, err, data, final, atEnd)
		}
		rules := r.Table.Rules(header.Delimiter, len(data))
		row := rules.Split(text, frame.Start, final, max(header.Rows, 1), nil)
		if header.Rows > 0 && (row.Unended > 0 || row.State == frame.AfterCR && row.Used == len(text) && !whole) {
			e.counted = e.Size
			return nil, nil // the header or its line break may yet go on, and no record depends on it
		}
		// A table ends its rows as its first, whatever the breaks inside its cells.
		layout.LF = row.State != frame.AfterCR || bytes.HasPrefix(bytes.TrimLeft(text[row.Used:], "\r"), []byte{'\n'})
		if layout.Layout = header.Layout; header.Rows > 0 {
			rest = row
		}
		if layout.Currencies, err = r.knownCurrencies(); err != nil {
			return nil, err
		}
	}
	e.Layout, e.charset = layout, cs
	e.advance(data[:used+rest.Used*cs.Width], rest.Lines, rest.State)
	return &Block{From: from, Charset: cs}, nil
}

// lackHeader returns nil if more data may still bring the header.
func (r *Reader) lackHeader(e *entry, err error, data []byte, final, atEnd bool) error {
	switch empty := errors.Is(err, table.ErrEmpty); {
	case len(data) >= maxHeaderSize || bytes.Count(data, []byte("\n")) >= table.SearchRows:
		return err
	case empty:
		return nil
	case final:
		return err
	case atEnd && !e.warned:
		e.warned = true
		r.Report(fileError(e.name, fmt.Errorf("waiting for a header: %w", err)))
	}
	return nil
}

// decoding gives an entry its charset: that of its byte order mark, or else the one now named.
func (r *Reader) decoding(e *entry) (err error) {
	if e.charset == nil || e.charset.Name != e.Layout.Encoding {
		if e.charset, err = charset.Named(e.Layout.Encoding); err != nil {
			return err
		}
	}
	if !e.Layout.Named || e.charset.Name == r.Charset.Name {
		return nil
	}
	if e.charset.Width != r.Charset.Width {
		return fmt.Errorf("it was begun as %s, and cannot go on as %s; start over", e.charset.Name, r.Charset.Name)
	}
	layout := *e.Layout
	layout.Encoding, e.Layout, e.charset = r.Charset.Name, &layout, r.Charset
	return nil
}

// split finds up to limit records in data that have one layout, and gives that to
// the entry. The text reaches to the end of the last, and is plain if it needs no decoding.
func (r *Reader) split(e *entry, data []byte, final bool, limit int) (found frame.Result, text string, plain bool, err error) {
	for settled := 0; ; settled = 1 {
		rules := frame.Rules{LF: e.Layout.LF, Objects: e.Layout.Objects, MaxSize: r.MaxSize / e.charset.Width, KeepBlank: r.KeepBlank}
		if rules.Joining, err = r.joining(e, data); err != nil {
			return found, "", false, err
		}
		var t *table.Table
		if r.Table != nil {
			if _, err := r.knownCurrencies(); err != nil {
				return found, "", false, err
			}
			t = r.Table.Open(e.Layout.Layout)
			rules.Delimiter, rules.Quotes, rules.Numbers = t.Delimiter, r.Table.Quotes, t.Numbers
		}
		found = find(rules, e.charset, data, e.Mark.State, final, limit, r.records[:0])
		if r.records = found.Records; len(r.records) == 0 {
			return found, "", true, nil
		}
		end := r.records[len(r.records)-1].End
		for i := range found.Joined { // a record may enclose later ones
			end = max(end, r.records[i].End)
		}
		text = string(data[:end])
		plain = e.charset.Plain(text)
		if t == nil && (!r.JSON || e.Layout.Objects) {
			return found, text, plain, nil
		}
		i, row := settled, ""
		for ; i < len(r.records); i++ {
			if row = text[r.records[i].Start:r.records[i].End]; !plain {
				row, _ = e.charset.Decode(row)
			}
			if t == nil && !isObject(row) && opensJSON.MatchString(row) {
				break
			}
			if t != nil && !r.records[i].Oversized {
				if _, changed := t.Learn(row, nil, r.currencies); changed {
					break
				}
			}
		}
		if i == len(r.records) {
			return found, text, plain, nil
		}
		next := r.records[i]
		if i > 0 || next.Start > headSize { // that record begins the next block
			return frame.Result{Records: r.records[:i], Used: int(next.Start) / e.charset.Width, Lines: int(next.Line)}, text[:next.Start], plain, nil
		}
		layout := *e.Layout
		if layout.Objects = t == nil; t != nil {
			below := r.ahead[next.Start:min(len(r.ahead), int(next.Start)+lookAhead)]
			layout.Layout, _ = t.Learn(row, func(yield func(string) bool) {
				for _, record := range find(rules, e.charset, below, frame.Start, final && len(below) < lookAhead, math.MaxInt, nil).Records {
					if row, _ := e.charset.Decode(string(below[record.Start:record.End])); !record.Oversized && !yield(row) {
						return
					}
				}
			}, r.currencies)
			if len(layout.Currencies) > len(r.currencies) {
				r.currencies = layout.Currencies
			}
		}
		e.Layout = &layout
	}
}

// find is [frame.Rules.Split] for any encoding. It gives the records' places in bytes.
func find(rules frame.Rules, cs *charset.Charset, data []byte, state frame.State, final bool, limit int, records []frame.Record) frame.Result {
	narrow, width := cs.Narrow(data), int32(cs.Width)
	if final && len(data)%cs.Width != 0 {
		narrow = append(narrow, 0x80) // half a character, which decoding will refuse
	}
	found := rules.Split(narrow, state, final, limit, records)
	for i := 0; width > 1 && i < len(found.Records); i++ {
		record := &found.Records[i]
		record.Start, record.End = record.Start*width, min(record.End*width, int32(len(data)))
	}
	return found
}

// refuseForeign names the formats that people take for text files or for ones that can be unpacked here.
func refuseForeign(head []byte) error {
	for _, known := range []struct {
		at          int
		magic, name string
	}{
		{0, "PK\x03\x04", "a zip archive or a spreadsheet"},
		{0, "\xd0\xcf\x11\xe0", "an Office document"},
		{0, "SQLite format 3\x00", "a SQLite database"},
		{0, "\xfd7zXZ\x00", "compressed with xz"},
		{4, "1AY&SY", "compressed with bzip2"},
		{0, "\x04\x22\x4d\x18", "compressed with lz4"},
		{257, "ustar\x00", "a tar archive"},
		{257, "ustar  \x00", "a tar archive"},
	} {
		if len(head) > known.at && bytes.HasPrefix(head[known.at:], []byte(known.magic)) {
			return fmt.Errorf("the file is %s; leave it out, or save it as text, which may be compressed with gzip or zstd", known.name)
		}
	}
	return nil
}
