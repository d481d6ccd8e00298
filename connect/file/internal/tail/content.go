package tail

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"slices"
)

const toTheEnd = math.MaxInt64

// errChanged says that a file is not what it was at the last survey.
var errChanged = errors.New("the file changed while it was being read")

// content is an open file's bytes, decompressed. A plain file is read at any
// offset and buffers nothing; the others are streams, which only go forward.
type content struct {
	file *os.File

	stream  io.Reader
	source  *countingReader
	release func()
	packed  bool
	pipe    bool
	buffer  []byte // the stream's bytes from start on
	start   int64
	err     error // what follows buffer
}

type countingReader struct {
	io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

// openContent opens a regular file.
func openContent(path string) (*content, Identity, error) {
	file, err := openShared(path)
	if err != nil {
		return nil, Identity{}, err
	}
	c := &content{file: file}
	magic := make([]byte, magicSize)
	n, err := file.ReadAt(magic, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		c.close()
		return nil, Identity{}, err
	}
	if magic = magic[:n]; isGzip(magic) || isZstd(magic) {
		c.source = &countingReader{Reader: io.NewSectionReader(file, 0, math.MaxInt64)}
		c.unpack(c.source, magic)
	}
	return c, identify(file), nil
}

// reopen opens the file at path, which must still be the one with that identity.
func reopen(path string, id Identity) (*content, error) {
	c, now, err := openContent(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, errChanged
	}
	if err == nil && now != id {
		c.close()
		return nil, errChanged
	}
	return c, err
}

func (c *content) close() {
	if c.release != nil {
		c.release()
	}
	if c.file != nil {
		c.file.Close()
	}
}

// window returns up to size bytes from offset on, valid until the next call. It
// returns fewer only with an error, which is io.EOF at the end, or from a pipe
// once a line break has come after the first seen bytes.
func (c *content) window(offset int64, seen, size int, scratch *[]byte) ([]byte, error) {
	if c.source == nil {
		*scratch = slices.Grow((*scratch)[:0], size)[:size]
		n, err := c.file.ReadAt(*scratch, offset)
		return (*scratch)[:n], err
	}
	drop := min(offset-c.start, int64(len(c.buffer)))
	c.buffer, c.start = c.buffer[:copy(c.buffer, c.buffer[drop:])], c.start+drop
	if c.start < offset && c.err == nil {
		drop, c.err = io.CopyN(io.Discard, c.stream, offset-c.start)
		c.start += drop
	}
	c.buffer = slices.Grow(c.buffer, max(size-len(c.buffer), 0))
	for len(c.buffer) < size && c.err == nil {
		if c.pipe && bytes.ContainsAny(c.buffer[min(seen, len(c.buffer)):], "\r\n") {
			return c.buffer, nil
		}
		seen = max(seen, len(c.buffer))
		var n int
		n, c.err = c.stream.Read(c.buffer[len(c.buffer):size])
		c.buffer = c.buffer[:len(c.buffer)+n]
	}
	if len(c.buffer) > size {
		return c.buffer[:size], nil
	}
	return c.buffer, c.err
}

// at returns up to size bytes from offset on. An error will be met again by the reading.
func (c *content) at(offset int64, size int) []byte {
	data, _ := c.window(offset, 0, size, new([]byte))
	return slices.Clone(data)
}

// sum returns the mark after the first length bytes, or after all if there are fewer.
func (r *Reader) sum(c *content, length int64) (Mark, error) {
	var m Mark
	for m.Offset < length {
		r.progress()
		data, err := c.window(m.Offset, 0, int(min(length-m.Offset, blockSize)), &r.scratch)
		if m = m.after(data, 0, 0); err != nil && m.Offset < length {
			return m, err
		}
		if err := r.ctx.Err(); err != nil {
			return m, err
		}
	}
	return m, nil
}
