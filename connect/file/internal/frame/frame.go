// Package frame finds where records begin and end. It does no I/O, and gives
// the same records however the input is cut into windows.
package frame

import (
	"bytes"

	"github.com/gale/gale/internal/cell"
)

// State is what must be remembered between two windows. Its values are stored.
type State uint64

const (
	Start   State = iota // between records
	AfterCR              // the same, but a line feed would belong to the last break
	// The rest are places inside a record that is being skipped for its size.
	fieldStart
	inField
	inQuotes
	afterQuote
	afterField // in the spaces after a closing quote
	afterBackslash
	inLine // whose quotes mean nothing

	// level is added for each bracket that is open in a JSON record. A Joining has its own use for the levels.
	level State = 1 << 8
)

// Skipping reports whether the input so far ends inside an oversized record.
func (s State) Skipping() bool { return s >= fieldStart }

// Valid reports whether s is a state of this package.
func (s State) Valid() bool { return s%level <= inLine }

// Preview is how much of an oversized record is kept.
const Preview = 1024

// Record is a record's place in a window, without its line break.
type Record struct {
	Start, End int32
	Line       int32 // line breaks before it in the window
	Oversized  bool  // End is only that of a preview
}

// Rules say what a record is.
type Rules struct {
	LF        bool // only LF and CRLF end a line; otherwise CR does too
	Objects   bool // records are JSON values, which may span lines and stand in arrays
	MaxSize   int
	KeepBlank bool
	Joining   *Joining // nil unless lines are joined

	Delimiter byte   // of a table, whose quoted fields may hold line breaks; 0 for plain lines
	Quotes    string // as in package cell
	Numbers   []bool // for each column, whether it holds numbers; nil if the columns are not known
}

// Result is what Split found.
type Result struct {
	Records []Record
	Joined  []Joined // for each of them, with a Joining
	Used    int      // the next window starts here
	Lines   int      // line breaks in the part used
	State   State
	// Unended is the length of a last record, at Used, that only the end of input closed.
	Unended int
}

// Split appends up to limit records of text to records. If final, no input follows text.
func (r Rules) Split(text []byte, state State, final bool, limit int, records []Record) Result {
	res := Result{Records: records, State: state}
	if r.Joining != nil {
		return r.joined(text, res, final, limit)
	}
	if state%level == Start { // lines may have been joined until now
		res.State = Start
	}
	if r.Objects {
		return r.objects(text, res, final, limit)
	}
	quoting := r.Delimiter != 0 && r.Delimiter != ' ' && r.Quotes != cell.None
	if r.LF && !quoting && res.State == Start {
		r.usualLines(text, &res, limit)
	}
	ends := breaks{text: text, lf: -1, cr: -1}
	if r.LF {
		ends.cr = len(text)
	}
	for res.Used < len(text) && len(res.Records) < limit {
		start := res.Used
		if res.State == AfterCR {
			if res.State = Start; text[start] == '\n' {
				res.Used++
			}
			continue
		}
		s, skipping := span{end: ends.next(start), place: inLine}, res.State.Skipping()
		switch {
		case !quoting || res.State == inLine:
		case skipping:
			s = r.scan(text, start, res.State, r.Quotes == cell.Backslash, nil)
		case s.end == len(text) || bytes.IndexByte(text[start:s.end], '"') >= 0:
			s = r.row(text, start, s, final)
		}
		end := s.end
		for r.LF && end > max(start, s.end-2) && text[end-1] == '\r' { // converted twice, CRLF has two
			end--
		}
		record := Record{Start: int32(start), End: int32(end), Line: int32(res.Lines)}
		switch {
		case skipping:
		case end-start > r.MaxSize:
			record.End, record.Oversized = int32(min(end, start+Preview)), true
			res.Records = append(res.Records, record)
		case s.end == len(text):
			if final && end > start && (r.KeepBlank || !blank(text[start:end])) {
				res.Records, res.Unended = append(res.Records, record), end-start
			}
			return res
		case r.KeepBlank || !blank(text[start:end]):
			res.Records = append(res.Records, record)
		}
		res.Lines += s.breaks
		if s.end == len(text) {
			res.Used, res.State = s.end, s.place
			if !r.LF && text[s.end-1] == '\r' { // read it again, with the line feed that may follow
				res.Used, res.Lines = s.end-1, res.Lines-1
			}
			return res
		}
		res.Used, res.Lines, res.State = s.end+1, res.Lines+1, Start
		if text[s.end] == '\r' {
			res.State = AfterCR
		}
	}
	return res
}

// usualLines is the short cut through whole lines that end in LF alone, up to the first that needs a decision.
func (r *Rules) usualLines(text []byte, res *Result, limit int) {
	records, start, lines := res.Records, res.Used, res.Lines
	for ; len(records) < limit; lines++ {
		end := start + bytes.IndexByte(text[start:], '\n')
		if end < start || end-start > r.MaxSize || end > start && text[end-1] == '\r' {
			break
		}
		if r.KeepBlank || !blank(text[start:end]) {
			records = append(records, Record{Start: int32(start), End: int32(end), Line: int32(lines)})
		}
		start = end + 1
	}
	res.Records, res.Used, res.Lines = records, start, lines
}

// blank reports whether a line holds nothing but spaces, or the end-of-file mark of DOS.
func blank(line []byte) bool {
	for _, c := range line {
		if c != ' ' && c != '\t' && c != '\r' && c != 0x1A {
			return false
		}
	}
	return true
}

// breaks finds line breaks, searching each byte once for either kind.
type breaks struct {
	text   []byte
	lf, cr int
}

func (b *breaks) next(from int) int {
	if b.lf < from {
		b.lf = index(b.text, from, '\n')
	}
	if b.cr < from {
		b.cr = index(b.text, from, '\r')
	}
	return min(b.lf, b.cr)
}

func index(text []byte, from int, c byte) int {
	if i := bytes.IndexByte(text[from:], c); i >= 0 {
		return from + i
	}
	return len(text)
}
