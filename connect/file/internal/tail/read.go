package tail

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gale/gale/connect/file/internal/frame"
)

const recentSize = 256

// read returns an entry's next block, or nil and clears ready.
func (r *Reader) read(e *entry, limit int) (*Block, error) {
	if err := r.use(e); err != nil {
		return nil, err
	}
	for seen, size := 0, blockSize; ; {
		data, err := r.window(e, seen, size)
		r.ahead = data
		if left := e.until - e.Mark.Offset; e.until > 0 && e.Layout != nil && !r.joins() && int64(len(data)) >= left {
			data, err = data[:left], io.EOF
		}
		if errors.Is(err, errChanged) {
			return nil, err
		}
		if errors.Is(err, errTrailing) { // of a pipe
			r.Report(fileError(e.name, err))
			e.content.err, err = io.EOF, io.EOF
		}
		atEnd := errors.Is(err, io.EOF)
		if atEnd && r.awaitLastLine(e, data) {
			continue
		}
		final := atEnd && r.complete(e)
		var block *Block
		var cutErr error
		if e.Layout == nil {
			hole := e.Mark.Offset
			if block, cutErr = r.begin(e, data, final, atEnd); e.Layout != nil && hole > 0 {
				r.checkHole(e, hole)
			}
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

// complete reports whether the end of what a file has now is the end of its last record.
func (r *Reader) complete(e *entry) bool {
	switch {
	case e.Packed:
		return !e.archive.damaged() || e.until > 0 && e.until < e.archive.sound
	case r.Follow:
		return e.settled
	case r.Unfinished:
		return e.rotated()
	}
	return e.waits < maxWaits
}

// finish deals with the end of what a file has.
func (r *Reader) finish(e *entry, err error) (*Block, error) {
	e.ready = false
	switch {
	case !errors.Is(err, io.EOF):
		if e.content.packed && r.ctx.Err() == nil {
			err = fmt.Errorf("%w after line %d: %w", ErrDamaged, e.Mark.Lines, err)
		}
		return nil, err
	case e.Packed:
		return r.finishArchive(e), nil
	case e.waits >= maxWaits || r.joins() && !r.Follow && !r.Unfinished && !e.pipe && e.unread():
		r.Logger.Warn("a file is still being written, so its last line is left for the next run", "path", e.name, "line", e.Mark.Lines+1)
	}
	if r.Follow || e.counted >= e.Size {
		return nil, nil
	}
	return r.deliver(e, &Block{From: e.Mark, Charset: e.charset}), nil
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
	e.sample(b)
	b.File, b.Name, b.Pipe, b.Order = e.File, e.name, e.pipe, r.Order
	r.Order += int64(len(b.Records))
	r.refuseContinued(b)
	r.reportLate(b)
	r.note(e)
	return b
}

func (e *entry) advance(used []byte, lines int, state frame.State) {
	e.Mark = e.Mark.after(used, lines, state)
	used = used[max(len(used)-recentSize, 0):]
	kept := e.recent[max(len(e.recent)+len(used)-recentSize, 0):]
	e.recent = append(append(e.recent[:0], kept...), used...)
}
