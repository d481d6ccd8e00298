package tail

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/table"
)

const maxHeaderSize = 1 << 20

// Layout is what a file's beginning says about the rest. It never changes once made.
type Layout struct {
	Encoding  string   `json:"encoding"`
	Delimiter byte     `json:"delimiter,omitempty"`
	Header    []string `json:"header,omitempty"`
}

func (l *Layout) check() error {
	_, err := charset.Named(l.Encoding)
	return err
}

// Block is a run of whole records from one file.
type Block struct {
	File    File   // as it stands after the block
	Name    string // of the file, for people
	Pipe    bool   // it cannot be read again
	From    Mark
	Text    string // the bytes from From on
	Records []frame.Record
	Charset *charset.Charset
	Plain   bool  // no record needs decoding
	Weight  int64 // bytes on disk
	Order   int64 // records that the reader gave before it
	// Refusal is why its first record must be set aside, whatever it holds.
	Refusal error
}

// Raw returns the bytes of record i.
func (b *Block) Raw(i int) string { return b.Text[b.Records[i].Start:b.Records[i].End] }

// Line returns the line on which record i begins, from 1.
func (b *Block) Line(i int) int64 { return b.From.Lines + int64(b.Records[i].Line) + 1 }

// Before returns the mark from which record i would be the first one read.
func (b *Block) Before(i int) Mark {
	switch {
	case i == len(b.Records):
		return b.File.Mark
	case i == 0:
		return b.From
	}
	return b.From.after([]byte(b.Text[:b.Records[i].Start]), int(b.Records[i].Line), frame.Start)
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
	if len(data) == 0 || !final && len(data) < headSize && !bytes.ContainsAny(data, "\r\n") {
		return nil, nil
	}
	cs, used := charset.Detect(data, r.Charset)
	layout, rest := &Layout{Encoding: cs.Name}, frame.Result{}
	if r.Table != nil {
		header, err := r.Table.Find(data[used:], cs, final)
		if err != nil {
			return nil, r.lackHeader(e, err, data, final, atEnd)
		}
		layout.Delimiter, layout.Header = header.Delimiter, header.Names
		rules := frame.Rules{Delimiter: header.Delimiter, MaxSize: len(data), KeepBlank: true}
		if rest = rules.Split(cs.Narrow(data[used:]), frame.Start, final, header.Rows, nil); rest.Unended > 0 {
			e.counted = e.Size
			return nil, nil // the header may yet go on, and no record depends on it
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

// cut makes a block of the whole records in data, if there are any.
func (r *Reader) cut(e *entry, data []byte, final bool, limit int) (_ *Block, err error) {
	if e.charset == nil {
		if e.charset, err = charset.Named(e.Layout.Encoding); err != nil {
			return nil, err
		}
	}
	from, width := e.Mark, e.charset.Width
	narrow := e.charset.Narrow(data)
	if final && len(data)%width != 0 {
		narrow = append(narrow, 0x80) // half a character, which decoding will refuse
	}
	rules := frame.Rules{Delimiter: e.Layout.Delimiter, MaxSize: r.MaxSize / width, KeepBlank: r.KeepBlank}
	if from.Unended.Length > 0 {
		limit = min(limit, len(narrow)) + 1
	}
	found := rules.Split(narrow, from.State, final, limit, r.records[:0])
	r.records = found.Records
	records := found.Records
	for i := 0; width > 1 && i < len(records); i++ {
		records[i].Start, records[i].End = records[i].Start*int32(width), min(records[i].End*int32(width), int32(len(data)))
	}
	if from.Unended.Length > 0 && len(records) > 0 {
		if int64(records[0].End) == from.Unended.Length {
			records = records[1:]
		} else if err := r.continued(e); err != nil {
			return nil, err
		}
	}
	if found.Used == 0 && len(records) == 0 {
		return nil, nil
	}
	used := min(found.Used*width, len(data))
	end := min(used+found.Unended*width, len(data))
	e.advance(data[:used], found.Lines, found.State)
	if end > used {
		e.Mark.Unended = digest(data[used:end])
	}
	block := &Block{From: from, Records: slices.Clone(records), Charset: e.charset}
	if len(records) > 0 {
		block.Text = string(data[:records[len(records)-1].End])
		block.Plain = e.charset.Plain(block.Text)
	}
	return block, nil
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
