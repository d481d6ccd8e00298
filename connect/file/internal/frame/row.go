package frame

import (
	"bytes"

	"github.com/gale/gale/internal/cell"
)

// span is how far a record reaches.
type span struct {
	end    int   // its line break, or the end of the text
	breaks int   // inside it
	place  State // at the end
	stray  bool  // its quotes cannot be meant as they stand
}

// row finds the end of a row that has a quote, given its first line. A quote typed
// by mistake must not swallow the rows below, so such a row ends with that line.
func (r Rules) row(text []byte, start int, line span, final bool) span {
	bounded := text[:start+min(len(text)-start-1, r.MaxSize)+1]
	for backslash := r.Quotes == cell.Backslash; ; backslash = true {
		judge := judge{Rules: &r, line: start}
		s := r.scan(bounded, start, fieldStart, backslash, &judge)
		switch {
		case s.stray:
		case s.end-start > r.MaxSize:
			if judge.rows == 0 && (!backslash || r.Quotes != "") {
				return r.scan(text, start, fieldStart, backslash, nil)
			}
		case s.end == len(text) && !final:
			return s
		case s.place != inQuotes && s.place != afterBackslash && (s.breaks == 0 || judge.closes(text, s.end)):
			return s
		}
		if backslash || r.Quotes != "" || !bytes.Contains(text[start:s.end], []byte(`\"`)) {
			return line
		}
	}
}

// scan goes to the first line break outside quotes. With a judge it stops at a stray quote.
func (r Rules) scan(text []byte, start int, place State, backslash bool, j *judge) (s span) {
	for s.end = start; s.end < len(text) && !s.stray; s.end++ {
		c := text[s.end]
		isBreak := c == '\n' || c == '\r' && !r.LF
		switch {
		case place == inQuotes || place == afterBackslash:
			switch {
			case isBreak:
				if place = inQuotes; r.LF || c == '\r' || s.end == start || text[s.end-1] != '\r' {
					s.breaks++
				}
				s.stray = j != nil && j.swallows(text, j.opened, s.end, s.end)
			case place == afterBackslash:
				place = inQuotes
			case c == '"':
				place = afterQuote
			case c == '\\' && backslash:
				place = afterBackslash
			}
		case isBreak:
			s.place = place
			return s
		case c == r.Delimiter:
			if place = fieldStart; j != nil {
				j.field++
			}
		case place == inField:
		case c == '"' && place != afterField:
			if place == fieldStart && j != nil {
				j.opened, s.stray = s.end, s.breaks > 0 && r.Numbers != nil && j.field > len(r.Numbers)
			}
			place = inQuotes
		case c != ' ' && c != '\r':
			s.stray, place = j != nil && place != fieldStart, inField
		case place == afterQuote:
			place = afterField
		}
	}
	s.place = place
	return s
}

// judge tells rows that a stray quote has swallowed from the lines of a quoted
// text. It weighs what stands inside the quotes, in lines that would each be a
// whole row. It only looks back, so a file that grows is judged as a whole one is.
type judge struct {
	*Rules
	line, opened int // where this line, and the last quoted field, began
	field        int
	rows         int // lines that would be rows
	run, weight  int // of the last such lines, without a gap
}

// What speaks for a row. Prose has a space after its commas, and no tabs.
const (
	lineWeight      = 1
	delimiterWeight = 100
	numberWeight    = 200
	enough          = 600
	tabWeight       = enough
)

// swallows takes the line that ends at end, whose quotes hold text[from:to], and reports whether they hold rows.
func (j *judge) swallows(text []byte, from, to, end int) bool {
	start := j.line
	if j.line = end + 1; j.Quotes != "" || j.Numbers == nil || blank(text[start:end]) {
		return false
	}
	weight := j.weigh(text[start:end], from-start, to-start)
	if weight == 0 {
		j.run, j.weight = 0, 0
		return false
	}
	j.rows, j.run, j.weight = j.rows+1, j.run+1, j.weight+weight
	return j.run > 1 && j.weight >= enough
}

// closes takes the last of several lines, and reports whether they are one row.
func (j *judge) closes(text []byte, end int) bool {
	last := bytes.TrimRight(text[j.line:end], " \r")
	fits := j.field+1 == len(j.Numbers) || j.field >= len(j.Numbers) && bytes.HasSuffix(last, []byte{j.Delimiter})
	return !j.swallows(text, -1, index(text[:end], j.line, '"'), end) && (fits || j.run < 2)
}

// weigh returns 0 if a line is no row, and otherwise how much line[from:to] looks like one.
func (j *judge) weigh(line []byte, from, to int) int {
	weight, at := lineWeight, 0
	for _, numeric := range j.Numbers {
		if at > len(line) {
			return 0
		}
		end := index(line, at, j.Delimiter)
		value := bytes.Trim(line[at:end], " \r\"")
		switch digits := numeric && bytes.ContainsAny(value, "0123456789"); {
		case numeric && !digits && len(value) > len("NULL"):
			return 0
		case digits && at > from && end <= to && len(bytes.Trim(value, "0123456789+-.,")) == 0:
			weight += numberWeight
		}
		switch at = end + 1; {
		case end <= from || end >= to:
		case j.Delimiter == '\t':
			weight += tabWeight
		case at < len(line) && line[at] != ' ':
			weight += delimiterWeight
		}
	}
	if at < len(line) && len(bytes.Trim(line[at:], string([]byte{j.Delimiter, ' ', '\r'}))) > 0 {
		return 0
	}
	return weight
}
