package tail

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"slices"
)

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
