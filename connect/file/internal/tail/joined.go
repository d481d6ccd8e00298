package tail

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gale/gale/connect/file/internal/container"
	"github.com/gale/gale/connect/file/internal/frame"
)

// Only the next record shows that one of several lines is whole. A followed file's last
// one is delivered after settleTime. If it ends in a partial piece, it waits for pieceTime in any run that has a next.
const pieceTime = time.Minute

// ErrLate is the cause for lines that belong to a record which has been delivered.
var ErrLate = errors.New("this is the rest of the record above it, which had been read when it was written; replay the letter to make it a record of its own")

func (c *Config) joins() bool { return c.Start != nil || c.Container }

// joining returns the rules for the window data, or nil if each line is a record.
func (r *Reader) joining(e *entry, data []byte) (*frame.Joining, error) {
	if !r.joins() {
		return nil, nil
	}
	cs := e.charset
	j := &frame.Joining{ByStart: r.Start != nil, After: e.after}
	if e.until > 0 {
		j.Until = int(e.until-e.Mark.Offset) / cs.Width
	}
	// The bytes that were still must be all that there are.
	seenAll := e.seen != nil && e.seen.Size() == e.Mark.Offset+int64(len(data))
	j.Quiet = r.Follow && seenAll && e.still >= settleTime
	j.Unfinished = (r.Stored || r.Follow) && !e.pipe && !e.Packed && !e.left() && e.until == 0 &&
		(!seenAll || e.still < pieceTime && time.Since(e.seen.ModTime()) < pieceTime)
	describe := func(p frame.Piece, text string) frame.Piece {
		if r.Start != nil && !cs.Plain(text) {
			if decoded, err := cs.Decode(text); err == nil {
				text = decoded
			}
		}
		p.Blank, p.Starts = strings.Trim(text, " \t\r\x1a") == "", r.Start != nil && r.Start.MatchString(text)
		return p
	}
	j.Piece = func(start, end int) frame.Piece {
		text := string(data[start*cs.Width : min(end*cs.Width, len(data))])
		if !r.Container {
			return describe(frame.Piece{}, text)
		}
		p, err := container.Parse(text)
		if err != nil {
			return describe(frame.Piece{Stream: frame.NoStream}, text)
		}
		piece := frame.Piece{Partial: p.Partial, Time: p.Time}
		if p.Stream == "stderr" {
			piece.Stream = 1
		}
		return describe(piece, p.Text)
	}
	if r.Container && cs.Width > 1 {
		return nil, container.ErrEncoding
	}
	return j, nil
}

// noteStillness has a followed file read again when its last record has waited long enough.
func (s *survey) noteStillness(e *entry) {
	if !s.joins() || !s.Follow || e.Packed || e.seen == nil || !e.unread() {
		return
	}
	for _, wait := range []time.Duration{settleTime, pieceTime} {
		if e.still < wait && s.now.Sub(e.changed) >= wait {
			e.still, e.ready = wait, true
		}
	}
	s.unfinished = s.unfinished || e.still < settleTime
}

// reportLate lets a reader that may repeat itself deliver the rest of a record.
func (r *Reader) reportLate(b *Block) {
	for i := range b.Joined {
		if b.Joined[i].Late && !r.Exact {
			b.Joined[i].Late = false
			r.Report(fileError(b.Name, fmt.Errorf("line %d goes on with a record that had been read when it was written; the rest is a record of its own", b.Line(i))))
		}
	}
}

// Late reports whether record i is to be set aside with [ErrLate].
func (b *Block) Late(i int) bool { return i < len(b.Joined) && b.Joined[i].Late }
