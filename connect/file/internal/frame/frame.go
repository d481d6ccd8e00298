// Package frame finds where records begin and end. It does no I/O, and gives
// the same records however the input is cut into windows.
package frame

import "bytes"

// State is what must be remembered between two windows. Its values are stored.
type State uint8

const (
	Start   State = iota // between records
	AfterCR              // the same, but a line feed would belong to the last break
	// The rest are places inside a record that is being skipped for its size.
	fieldStart
	inField
	inQuotes
	afterQuote
	afterField // in the spaces after a closing quote
)

// Skipping reports whether the input so far ends inside an oversized record.
func (s State) Skipping() bool { return s >= fieldStart }

// Valid reports whether s is a state of this package.
func (s State) Valid() bool { return s <= afterField }

// Preview is how much of an oversized record is kept.
const Preview = 1024

// Record is a record's place in a window, without its line break.
type Record struct {
	Start, End int32
	Line       int32 // line breaks before it in the window
	Oversized  bool  // End is only that of a preview
}

// Rules say what a record is. Any of LF, CRLF and CR ends one.
type Rules struct {
	Delimiter byte // of a table, whose quoted fields may hold line breaks; 0 for plain lines
	MaxSize   int
	KeepBlank bool
}

// Result is what Split found.
type Result struct {
	Records []Record
	Used    int // the next window starts here
	Lines   int // line breaks in the part used
	State   State
	// Unended is the length of a last record, at Used, that only the end of input closed.
	Unended int
}

// Split appends up to limit records of text to records. If final, no input follows text.
func (r Rules) Split(text []byte, state State, final bool, limit int, records []Record) Result {
	res := Result{Records: records, State: state}
	ends := breaks{text: text, lf: -1, cr: -1}
	for res.Used < len(text) && len(res.Records) < limit {
		start := res.Used
		if res.State == AfterCR {
			if res.State = Start; text[start] == '\n' {
				res.Used++
			}
			continue
		}
		line := ends.next(start)
		end, inner, place := line, 0, inField
		skipping := res.State.Skipping()
		if r.Delimiter != 0 && (skipping || line == len(text) || bytes.IndexByte(text[start:line], '"') >= 0) {
			var stray bool
			end, inner, place, stray = r.row(text, start, max(res.State, fieldStart))
			unclosed := final && end == len(text) && place == inQuotes
			if (stray || unclosed) && !skipping && end-start <= r.MaxSize {
				end, inner = line, 0 // a quote typed by mistake must not swallow the rows below
			}
		}
		record := Record{Start: int32(start), End: int32(end), Line: int32(res.Lines)}
		switch {
		case skipping:
		case end-start > r.MaxSize:
			record.End, record.Oversized = int32(min(end, start+Preview)), true
			res.Records = append(res.Records, record)
		case end == len(text):
			if final && (r.KeepBlank || !blank(text[start:])) {
				res.Records, res.Unended = append(res.Records, record), end-start
			}
			return res
		case r.KeepBlank || !blank(text[start:end]):
			res.Records = append(res.Records, record)
		}
		res.Lines += inner
		if end == len(text) {
			res.Used, res.State = end, place
			if text[end-1] == '\r' { // read it again, with the line feed that may follow
				res.Used, res.Lines = end-1, res.Lines-1
			}
			return res
		}
		res.Used, res.Lines, res.State = end+1, res.Lines+1, Start
		if text[end] == '\r' {
			res.State = AfterCR
		}
	}
	return res
}

// row scans to the first line break outside quotes. It counts the breaks inside
// them, and reports whether text followed a closing quote.
func (r Rules) row(text []byte, at int, place State) (end, inner int, _ State, stray bool) {
	for end = at; end < len(text); end++ {
		switch c := text[end]; {
		case place == inQuotes:
			if c == '"' {
				place = afterQuote
			} else if c == '\r' || c == '\n' && (end == at || text[end-1] != '\r') {
				inner++
			}
		case c == '\n' || c == '\r':
			return end, inner, place, stray
		case c == r.Delimiter:
			place = fieldStart
		case place == inField:
		case c == '"' && place != afterField:
			place = inQuotes
		case c != ' ':
			stray = stray || place != fieldStart
			place = inField
		case place == afterQuote:
			place = afterField
		}
	}
	return end, inner, place, stray
}

// blank reports whether a line holds nothing but spaces, or the end-of-file mark of DOS.
func blank(line []byte) bool {
	for _, c := range line {
		if c != ' ' && c != '\t' && c != 0x1A {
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
