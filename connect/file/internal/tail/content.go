package tail

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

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

const magicSize = 4

func isGzip(magic []byte) bool { return bytes.HasPrefix(magic, []byte("\x1f\x8b")) }

// isZstd also accepts a skippable frame, with which parallel compressors begin.
func isZstd(magic []byte) bool {
	return string(magic) == "\x28\xb5\x2f\xfd" || len(magic) == magicSize && magic[0]&0xF0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18"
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

// openPipe waits for the first bytes of standard input or of a named pipe.
func openPipe(ctx context.Context, path string) *content {
	pipe := &pipeReader{ctx: ctx, path: path}
	c := &content{pipe: true, source: &countingReader{Reader: pipe}}
	in := bufio.NewReader(c.source)
	_, err := in.Peek(1)
	magic, _ := in.Peek(min(in.Buffered(), magicSize))
	if err == nil && !bytes.ContainsAny(magic, "\r\n") {
		magic, _ = in.Peek(magicSize)
	}
	if c.stream, c.err = in, err; isGzip(magic) || isZstd(magic) {
		c.unpack(in, magic)
	}
	return c
}

func (c *content) unpack(from io.Reader, magic []byte) {
	c.packed, c.stream = true, from
	if isGzip(magic) {
		c.stream, c.err = gzip.NewReader(from)
		return
	}
	decoder, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	if c.err = err; err == nil {
		c.stream, c.release = decoder, decoder.Close
	}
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

// sum returns the mark after the first length bytes, or after all if there are fewer.
func (c *content) sum(ctx context.Context, length int64, scratch *[]byte) (Mark, error) {
	var m Mark
	for m.Offset < length {
		data, err := c.window(m.Offset, 0, int(min(length-m.Offset, blockSize)), scratch)
		if m = m.after(data, 0, 0); err != nil && m.Offset < length {
			return m, err
		}
		if ctx.Err() != nil {
			return m, ctx.Err()
		}
	}
	return m, nil
}

// pipeReader reads standard input or a named pipe until a context ends. Such a
// read cannot be interrupted everywhere, so the last one is left to finish alone.
type pipeReader struct {
	ctx    context.Context
	path   string
	file   *os.File
	buffer []byte
}

func (p *pipeReader) Read(into []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	p.buffer = slices.Grow(p.buffer[:0], len(into))[:len(into)]
	var n int
	done := make(chan error, 1)
	go func() {
		err := p.open()
		if err == nil {
			n, err = p.file.Read(p.buffer)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return copy(into, p.buffer[:n]), err
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func (p *pipeReader) open() (err error) {
	switch {
	case p.file != nil:
	case p.path == Stdin:
		p.file = os.Stdin
	default:
		if p.file, err = os.Open(p.path); err == nil {
			context.AfterFunc(p.ctx, func() { p.file.Close() })
		}
	}
	return err
}
