package tail

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/gale/gale/connect/file/internal/frame"
)

// ErrDamaged matches the refusal of a compressed file that fails its checks.
var ErrDamaged = errors.New("the compressed data is damaged or cut short")

var errTrailing = errors.New("the compressed data is followed by other bytes, which are not read")

const magicSize = 4

func isGzip(magic []byte) bool { return bytes.HasPrefix(magic, []byte("\x1f\x8b")) }

// isZstd also accepts a skippable frame, with which parallel compressors begin.
func isZstd(magic []byte) bool {
	return string(magic) == "\x28\xb5\x2f\xfd" || len(magic) == magicSize && magic[0]&0xF0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18"
}

func (c *content) unpack(from io.Reader, magic []byte) {
	in := bufio.NewReader(from)
	c.packed = true
	if isGzip(magic) {
		c.stream = &gzipMembers{in: in, ended: true}
		return
	}
	decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
	c.stream, c.err = zstdFrames{decoder, in}, err
	if err == nil {
		c.release = decoder.Close
	}
}

// gzipMembers unpacks one member after another, and knows how much their checksums have covered.
type gzipMembers struct {
	in            *bufio.Reader
	member        gzip.Reader
	ended         bool
	read, checked int64
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	if g.ended {
		if magic, _ := g.in.Peek(1); string(magic) != "\x1f" {
			return 0, padding(g.in)
		}
		if err := g.member.Reset(g.in); err != nil {
			return 0, err
		}
		g.member.Multistream(false)
	}
	n, err := g.member.Read(p)
	g.read += int64(n)
	if g.ended = errors.Is(err, io.EOF); g.ended {
		g.checked, err = g.read, nil
	}
	return n, err
}

type zstdFrames struct {
	decoder *zstd.Decoder
	in      *bufio.Reader
}

func (z zstdFrames) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	if errors.Is(err, zstd.ErrMagicMismatch) {
		err = padding(z.in)
	}
	return n, err
}

// padding returns io.EOF if only zeros are left, as tapes and block devices add them.
func padding(in *bufio.Reader) error {
	for {
		if b, err := in.ReadByte(); err != nil {
			return err
		} else if b != 0 {
			return errTrailing
		}
	}
}

// archive is what unpacking a whole file has shown. A checksum comes after the
// data, so that is the only way to deliver no garbled line.
type archive struct {
	sound int64 // bytes that passed their checks
	flaw  error // what follows them, if not the end
}

func (a *archive) damaged() bool { return a.flaw != nil && !errors.Is(a.flaw, errTrailing) }

func (r *Reader) checkArchive(e *entry) (*archive, error) {
	c, err := reopen(e.Path, e.Identity)
	if err != nil {
		return nil, err
	}
	defer c.close()
	end, err := r.sum(c, toTheEnd)
	if r.ctx.Err() != nil || isSystemError(err) {
		return nil, err
	}
	a := &archive{sound: end.Offset}
	if !errors.Is(err, io.EOF) {
		a.flaw = err
	}
	if a.damaged() {
		a.sound = 0
		if members, ok := c.stream.(*gzipMembers); ok {
			a.sound = members.checked
		}
	}
	return a, nil
}

// finishArchive deals with the end of what is sound in a compressed file.
func (r *Reader) finishArchive(e *entry) *Block {
	a, block := e.archive, &Block{From: e.Mark, Charset: r.Charset}
	switch {
	case e.Mark.End, r.Follow && !e.settled && errors.Is(a.flaw, io.ErrUnexpectedEOF): // it may still be written
		return nil
	case a.damaged() && !e.Mark.Damaged:
		block.Records = make([]frame.Record, 1) // an empty one, to carry the refusal
		block.Refusal = fmt.Errorf("%w (%w), so the file is set aside from this line on; put a whole copy in its place", ErrDamaged, a.flaw)
	case a.flaw != nil && !a.damaged():
		r.Report(fileError(e.name, a.flaw))
	}
	e.Mark.End, e.Mark.Damaged = true, a.damaged()
	return r.deliver(e, block)
}
