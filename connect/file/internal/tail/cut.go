package tail

import (
	"slices"
	"time"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
)

// Block is a run of whole records from one file.
type Block struct {
	File    File   // as it stands after the block
	Name    string // of the file, for people
	Pipe    bool   // it cannot be read again
	From    Mark
	Text    string // the bytes from From on
	Records []frame.Record
	Joined  []frame.Joined // for each record, if lines are joined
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
	state := frame.Start
	if b.Joined != nil {
		state = b.Joined[i].Before
	}
	return b.From.after([]byte(b.Text[:b.Records[i].Start]), int(b.Records[i].Line), state)
}

// cut makes a block of the whole records in data, if there are any.
func (r *Reader) cut(e *entry, data []byte, final bool, limit int) (*Block, error) {
	if err := r.decoding(e); err != nil {
		return nil, err
	}
	if e.pipe {
		e.Modified = time.Now().UnixNano()
	}
	from, width := e.Mark, e.charset.Width
	if from.Unended.Length > 0 {
		limit = min(limit, len(data)) + 1
	}
	found, text, plain, err := r.split(e, data, final, limit)
	if err != nil {
		return nil, err
	}
	records, joined := found.Records, found.Joined
	if from.Unended.Length > 0 && len(records) > 0 {
		if int64(records[0].End) == from.Unended.Length {
			records, joined = records[1:], joined[min(len(joined), 1):]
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
	block := &Block{From: from, Records: slices.Clone(records), Joined: joined, Charset: e.charset}
	if len(records) > 0 {
		block.Text, block.Plain = text, plain
	}
	return block, nil
}
