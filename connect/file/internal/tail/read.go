package tail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/table"
)

const (
	recentSize    = 256
	maxHeaderSize = 1 << 20
)

// read returns an entry's next block, or nil and clears ready.
func (r *Reader) read(e *entry, limit int) (*Block, error) {
	if err := r.use(e); err != nil {
		return nil, err
	}
	for seen, size := 0, blockSize; ; {
		data, err := r.window(e, seen, size)
		if left := e.until - e.Mark.Offset; e.until > 0 && e.Layout != nil && int64(len(data)) >= left {
			data, err = data[:left], io.EOF
		}
		atEnd := errors.Is(err, io.EOF)
		final := atEnd && (!r.Follow || e.settled || e.content.packed)
		if errors.Is(err, errChanged) {
			return nil, err
		}
		var block *Block
		var cutErr error
		if e.Layout == nil {
			block, cutErr = r.begin(e, data, final, atEnd)
		} else {
			block, cutErr = r.cut(e, data, final, limit)
		}
		switch {
		case cutErr != nil:
			return nil, cutErr
		case block != nil:
			return r.deliver(e, block), nil
		case err != nil:
			return r.finish(e, err)
		case len(data) == size:
			size += min(3*size, max(r.MaxSize+blockSize-size, blockSize))
		}
		seen = len(data)
	}
}

// window reads at the mark. The bytes before it are read in the same call, so
// that new content is never taken for the continuation of the old.
func (r *Reader) window(e *entry, seen, size int) ([]byte, error) {
	if cap(r.scratch) > 8*size {
		r.scratch = nil
	}
	if e.content.source != nil {
		return e.content.window(e.Mark.Offset, seen, size, nil)
	}
	back := len(e.recent)
	data, err := e.content.window(e.Mark.Offset-int64(back), 0, back+size, &r.scratch)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(data, e.recent) || !e.Mark.Unended.begins(data[back:]) {
		return nil, errChanged
	}
	if e.Mark.Offset == int64(back) {
		if !e.Head.begins(data) {
			return nil, errChanged
		}
		e.Head = digest(data[:min(len(data), headSize)])
	}
	return data[back:], err
}

// finish deals with the end of what a file has.
func (r *Reader) finish(e *entry, err error) (*Block, error) {
	e.ready = false
	switch {
	case errors.Is(err, io.EOF):
		if !e.Packed && (r.Follow || e.counted >= e.Size) || e.Mark.End {
			return nil, nil
		}
		block := &Block{From: e.Mark, Charset: e.charset}
		e.Mark.End = e.Packed
		return r.deliver(e, block), nil
	case !e.content.packed || r.ctx.Err() != nil:
		return nil, err
	case r.Follow && errors.Is(err, io.ErrUnexpectedEOF):
		if e.settled {
			r.Report(fileError(e.name, fmt.Errorf("the compressed data breaks off after line %d; waiting for the rest", e.Mark.Lines)))
		}
		return nil, nil
	}
	return nil, fmt.Errorf("the compressed data is damaged or cut short after line %d: %w", e.Mark.Lines, err)
}

func (r *Reader) deliver(e *entry, b *Block) *Block {
	read := e.Mark.reach()
	if e.content.source != nil {
		read = e.content.source.count
	}
	if !e.ready {
		read = e.Size
	}
	b.Weight = max(read-e.counted, 0)
	r.unread -= min(b.Weight, max(e.Size-e.counted, 0))
	e.counted += b.Weight
	e.Size = max(e.Size, e.counted)
	b.File, b.Name, b.Pipe = e.File, e.name, e.pipe
	return b
}

func (e *entry) advance(used []byte, lines int, state frame.State) {
	e.Mark = e.Mark.after(used, lines, state)
	used = used[max(len(used)-recentSize, 0):]
	kept := e.recent[max(len(e.recent)+len(used)-recentSize, 0):]
	e.recent = append(append(e.recent[:0], kept...), used...)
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

// continued deals with a last line that was delivered without a line break, and has grown since.
func (r *Reader) continued(e *entry) error {
	const what = "line %d had no line break when it was read, and has been continued since; "
	if r.Exact && e.generation() > 0 { // nobody can mend a rotated log in time
		return fmt.Errorf(what+"its first %d bytes are already committed, so put a line break after them, or start over with new state",
			e.Mark.Lines+1, e.Mark.Unended.Length)
	}
	r.Report(fileError(e.name, fmt.Errorf(what+"it is delivered again, whole", e.Mark.Lines+1)))
	return nil
}
