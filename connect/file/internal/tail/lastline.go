package tail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/internal/backoff"
)

// A file that is read once may end without a line break because it is finished,
// or because it is being written. Its bytes do not say which; its writer does.
const (
	// stillTime is how long such a file must have been left alone.
	stillTime = time.Second
	// maxWaits is how often it may grow meanwhile before its last line is left for a later run.
	maxWaits = 3
)

// ErrContinued matches the refusal of a line whose first part was delivered as a record.
var ErrContinued = errors.New("the line has been continued since it was read")

// awaitLastLine is given the rest of a file. It reports whether that has grown and must be fetched again.
func (r *Reader) awaitLastLine(e *entry, rest []byte) bool {
	if r.Follow || r.Unfinished || !r.Stored || e.pipe || e.Packed || e.until > 0 || e.waits >= maxWaits || int64(len(rest)) == e.Mark.Unended.Length || endsLine(rest) && r.Start == nil {
		return false
	}
	file := e.content.file
	info, err := file.Stat()
	if err == nil {
		if age := time.Since(info.ModTime()); age.Abs() < stillTime {
			_ = backoff.Sleep(r.ctx, min(stillTime-age, stillTime))
		}
		// In this order, a writer that finishes in between is seen to have done so.
		open := !endsLine(rest) && hasWriter(file)
		if info, err = file.Stat(); err == nil && info.Size() != e.Mark.Offset+int64(len(rest)) {
			e.waits++
			return true
		}
		if !open && r.ctx.Err() == nil {
			return false
		}
	}
	e.waits = maxWaits
	return false
}

// HasWriter reports whether some process is known to have a file open for writing.
func HasWriter(path string) bool {
	file, err := openShared(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return hasWriter(file)
}

func endsLine(text []byte) bool {
	text = bytes.TrimRight(text, "\x00") // of a wide encoding
	return bytes.HasSuffix(text, []byte("\n")) || bytes.HasSuffix(text, []byte("\r"))
}

// continued deals with a last line that was delivered without a line break, and has grown since.
func (r *Reader) continued(e *entry) error {
	if !r.Exact {
		r.Report(fileError(e.name, fmt.Errorf("line %d had no line break when it was read, and has been continued since; it is delivered again, whole", e.Mark.Lines+1)))
		return nil
	}
	r.refusal = fmt.Errorf("%w: its first %d bytes were taken for the whole of it, and are committed; "+
		"rebuild the results from the input, and follow a file that is still being written", ErrContinued, e.Mark.Unended.Length)
	return nil
}

func (r *Reader) refuseContinued(b *Block) {
	if r.refusal == nil {
		return
	}
	// Half of a JSON object cannot have counted.
	if first := b.Text[:min(int(b.From.Unended.Length), len(b.Text))]; len(b.Records) > 0 && (!r.JSON || json.Valid([]byte(first))) {
		b.Refusal = r.refusal
	}
	r.refusal = nil
}
