package file

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/table"
	"github.com/gale/gale/connect/file/internal/tail"
)

// Record is a value with the place that it was read from.
//
// Its strings may share memory with the 64 KiB of the file around them. Use
// [strings.Clone] on a part that is kept for long, such as a key in a map.
type Record[T any] struct {
	Value T      `json:"value"`
	File  string `json:"file"`
	Line  int64  `json:"line"` // on which the record begins, from 1
	// Order grows with the order of the input, file after file and line after line.
	// It can be compared within one run, whichever tasks emit the records.
	Order int64 `json:"-" gale:"local"`
	// Modified is when the file was last written, in Unix nanoseconds. It dates a line that has no year.
	Modified int64 `json:"-" gale:"local"`
}

// Place returns its file and line, as in "app.log:12".
func (r Record[T]) Place() string { return fmt.Sprintf("%s:%d", r.File, r.Line) }

func newRecord[T any](value T, b *tail.Block, i int) Record[T] {
	return Record[T]{Value: value, File: b.Name, Line: b.Line(i), Order: b.Order + int64(i), Modified: b.File.Modified}
}

// place is newRecord for one that has its value, and need not be copied.
func (r *Record[T]) place(b *tail.Block, i int) {
	r.File, r.Line, r.Order, r.Modified = b.Name, b.Line(i), b.Order+int64(i), b.File.Modified
}

// RecordError is the cause given for a record that cannot be read. The dead
// letter's value is the record's text as a string, undecoded if it is not valid.
type RecordError struct {
	File string
	Line int64
	Err  error
	// Input is for [Reread].
	Input Input
}

func (e *RecordError) Error() string { return fmt.Sprintf("file: %s:%d: %v", e.File, e.Line, e.Err) }

// Unwrap returns what is wrong with the record.
func (e *RecordError) Unwrap() error { return e.Err }

// Format says how the text of a file becomes values, and values text. Get one from [Lines],
// [JSONLines], [JSONText], [CSV], [ContainerLog], [Letters] or [Convert].
type Format[T any] struct {
	framing
	// One of these four is set.
	parse        parser[T]
	newParser    func(table.Layout) parser[T]
	unwrap       func(raw string, cs *charset.Charset) (T, error) // of a container's log
	newConverter func(maxSize int) converter[T]

	// concurrent says that decoding is worth several goroutines, and calls no code that may expect one.
	concurrent bool
	held       int // as for Convert
	newWriter  func() (writer[T], error)
	err        error
}

// framing says what a record is.
type framing struct {
	table     *table.Search
	json      bool // an object, which may span lines
	container bool
}

// writer converts values to text, on one goroutine.
type writer[T any] struct {
	header    []string // of a table
	delimiter byte
	// append adds one record with its line break, or on error nothing.
	append func(text []byte, value T) ([]byte, error)
}

// parser converts the records of one file, on one goroutine.
type parser[T any] func(text string) (T, error)

// errNoRecord is how a parser passes over text that is not meant as a record.
var errNoRecord = errors.New("not a record")

// Lines is the format in which each line is a string, without its line break.
func Lines() Format[string] {
	return Format[string]{
		parse:     func(text string) (string, error) { return text, nil },
		newWriter: func() (writer[string], error) { return writer[string]{append: appendLine}, nil },
	}
}

func appendLine(text []byte, line string) ([]byte, error) {
	if strings.ContainsAny(line, "\r\n") {
		return text, errors.New("the value has a line break, so it would be read back as two; write JSON Lines or CSV")
	}
	return append(append(text, line...), '\n'), nil
}

func (f Format[T]) check() error {
	if f.parse == nil && f.newParser == nil && f.unwrap == nil && f.newConverter == nil && f.err == nil {
		return errors.New("no format; use Lines, JSONLines, CSV or Letters")
	}
	return f.err
}

func (f Format[T]) writer() (w writer[T], err error) {
	if err = f.check(); err == nil {
		w, err = f.newWriter()
	}
	if err != nil {
		return w, fmt.Errorf("file: %w", err)
	}
	return w, nil
}

// decoder makes values of the records in blocks.
type decoder[T any] struct {
	format  Format[T]
	maxSize int
	layout  *tail.Layout
	parse   parser[T]
	converter[T]
	usual bool // the block's records are text for parse as they stand
}

// start must be called before a block's records are decoded.
func (d *decoder[T]) start(b *tail.Block) {
	d.usual = b.Plain && b.Refusal == nil && b.Joined == nil && d.format.unwrap == nil
	if layout := b.File.Layout; d.format.newConverter != nil {
		if d.convert == nil {
			d.converter = d.format.newConverter(d.maxSize)
		}
		d.startInner(b)
	} else if layout != d.layout && layout != nil && d.format.unwrap == nil {
		if d.layout, d.parse = layout, d.format.parse; d.parse == nil {
			d.parse = d.format.newParser(layout.Layout)
		}
	}
}

func (d *decoder[T]) decode(b *tail.Block, i int) (value T, err error) {
	switch r := &b.Records[i]; {
	case d.convert != nil:
		return d.convert(b, i)
	case d.usual && !r.Oversized:
		return d.parse(b.Text[r.Start:r.End])
	}
	return d.decodeInFull(b, i)
}

func (d *decoder[T]) decodeInFull(b *tail.Block, i int) (value T, err error) {
	if i == 0 && b.Refusal != nil {
		return value, b.Refusal
	}
	text := b.Raw(i)
	if b.Records[i].Oversized {
		hint := ""
		if d.format.table != nil {
			hint = "look for a quote that is not closed, or "
		}
		return value, fmt.Errorf("the record is longer than %d bytes; %sraise the limit on a record's size", d.maxSize, hint)
	}
	if b.Late(i) {
		return value, tail.ErrLate
	}
	if d.format.unwrap != nil {
		return d.format.unwrap(text, b.Charset)
	}
	if !b.Plain {
		if text, err = b.Charset.Decode(text); err != nil {
			return value, err
		}
	}
	if b.Joined != nil {
		text = lineBreaks.Replace(text)
	}
	return d.parse(text)
}

var lineBreaks = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n")

// rejection returns the value and cause of the dead letter for record i.
func rejection(b *tail.Block, i int, err error) (string, error) {
	text := b.Raw(i)
	if decoded, err := b.Charset.Decode(text); err == nil {
		text = decoded
	}
	return text, &RecordError{b.Name, b.Line(i), err, inputOf(b, i)}
}

func origin(b *tail.Block, i int) string { return fmt.Sprintf("%s:%d", b.Name, b.Line(i)) }
