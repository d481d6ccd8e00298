// Package wire reads and writes the frames of Storm's multilang protocol: a JSON
// value on any number of lines, and then the line "end". The format is Storm's,
// and carries no version.
package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Reader splits a stream into frames.
type Reader struct {
	in    *bufio.Reader
	limit int
	frame []byte
}

const (
	bufferSize = 64 << 10
	keptSize   = 1 << 20 // a larger buffer is not reused
	endLine    = "end\r\n"
)

// NewReader returns a reader that refuses frames of more than limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, bufferSize), limit: limit}
}

// Idle reports whether all that has arrived so far has been read.
func (r *Reader) Idle() bool { return r.in.Buffered() == 0 }

// Next returns the text of the next frame, which is valid until the call after.
// It starts with '{' or '['. Between frames the stream may end with [io.EOF].
func (r *Reader) Next() ([]byte, error) {
	if r.frame = r.frame[:0]; cap(r.frame) > keptSize {
		r.frame = nil
	}
	for midLine := false; ; {
		line, err := r.in.ReadSlice('\n')
		if len(r.frame) == 0 {
			line = bytes.TrimLeft(bytes.TrimPrefix(line, []byte("\uFEFF")), " \t\r\n")
			// Refused at once: the writer of a stray line may never send an "end".
			if len(line) > 0 && line[0] != '{' && line[0] != '[' {
				return nil, fmt.Errorf("%s is no multilang frame; send other output to stderr", Excerpt(line))
			}
		} else if !midLine && string(bytes.TrimRight(line, "\r\n")) == "end" {
			if r.frame = bytes.TrimRight(r.frame, "\r\n"); len(r.frame) > r.limit {
				return nil, r.tooLarge()
			}
			return r.frame, nil
		}
		if r.frame = append(r.frame, line...); len(r.frame)-len(endLine) > r.limit {
			return nil, r.tooLarge()
		}
		switch midLine = errors.Is(err, bufio.ErrBufferFull); {
		case err == nil || midLine:
		case errors.Is(err, io.EOF) && len(r.frame) > 0:
			return nil, fmt.Errorf("%w in the frame %s", io.ErrUnexpectedEOF, Excerpt(r.frame))
		default:
			return nil, err
		}
	}
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("the frame %s has more than %d bytes; send less at once, or raise multilang.MaxFrameSize", Excerpt(r.frame), r.limit)
}

// Excerpt quotes the start of some text for an error message.
func Excerpt(text []byte) string {
	const most = 120
	if text = bytes.TrimSpace(text); len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}
