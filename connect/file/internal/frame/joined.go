package frame

import "time"

// Joining makes records of several lines. A file may mix the lines of two streams, so
// a record's text can enclose lines of others. Records come in the order of their first
// lines, and the state counts the lines further on that have been given already.
type Joining struct {
	// Piece describes the line at a place in the window.
	Piece func(start, end int) Piece
	// ByStart says that a record goes on until a line starts another. Otherwise it ends with its last piece.
	ByStart bool
	// Quiet says that the window reaches the end of the input for now, and that this ends a record.
	Quiet bool
	// Unfinished says that no end of input ends a record in the middle of a line's pieces.
	Unfinished bool
	// Until, if not 0, is where in the window an earlier reading stopped, in the state After.
	// The records are then the same as in that one, although the input may have grown.
	Until int
	After State
}

// Piece is what a line means for a [Joining].
type Piece struct {
	Stream  int // 0, 1 or NoStream
	Partial bool
	Starts  bool
	Blank   bool
	Time    time.Time // if the streams have it
}

// NoStream is that of a line which is a record by itself.
const NoStream = 2

// Joined is what else there is to say of a record of several lines.
type Joined struct {
	Before State // at its first line
	Late   bool  // it is the rest of a record that the end of input had closed
}

const (
	// A stream that says nothing more must not hold up the other. Its record ends when
	// the other is maxPause later, or has written maxDetour bytes.
	maxPause  = 5 * time.Second
	maxDetour = 4 << 20
	// leastLongLine keeps a low limit on a record's size from hiding the stream of a line.
	leastLongLine = 128 << 10

	countBits  = 25 // enough for the lines of the longest record
	streamBits = countBits + 3
)

// stream is one stream's part of a State.
type stream struct {
	given    int  // how many of its next lines are in a record that has been given
	partial  bool // its last piece was
	skipping bool // its record is oversized
	closed   bool // its record may have more than was given
}

type streams [NoStream + 1]stream

func streamsOf(s State) (all streams) {
	for i := range NoStream {
		bits := s / level >> (i * streamBits)
		all[i] = stream{int(bits >> 3 % (1 << countBits)), bits&1 != 0, bits&2 != 0, bits&4 != 0}
	}
	return all
}

func (all *streams) state(place State) State {
	for i, s := range all[:NoStream] {
		bits := State(s.given) << 3
		for bit, set := range [...]bool{s.partial, s.skipping, s.closed} {
			if set {
				bits |= 1 << bit
			}
		}
		place += bits << (i * streamBits) * level
	}
	return place
}

// line is a line of the window.
type line struct {
	Piece
	start, end, next int
	broken           bool // it has its line break
}

type joiner struct {
	*Joining
	rules  Rules
	text   []byte
	final  bool
	peeked line // the last that gather looked at, which is usually needed next
}

// line returns the line at start, if enough of it is there.
func (j *joiner) line(start int) (l line, ok bool) {
	if j.peeked.next > 0 && j.peeked.start == start {
		return j.peeked, true
	}
	l, ok = j.bounds(start)
	longest := max(j.rules.MaxSize, leastLongLine)
	if ok = ok || l.end-start > longest; ok {
		l.Piece = j.Piece(start, start+min(l.end-start, longest))
	}
	return l, ok
}

func (j *joiner) bounds(start int) (l line, whole bool) {
	text, final := j.text, j.final
	if start < j.Until && j.Until <= len(text) {
		text, final = text[:j.Until], true
	}
	end := index(text, start, '\n')
	if !j.rules.LF {
		end = index(text[:end], start, '\r')
	}
	l = line{start: start, end: end, next: min(end+1, len(text)), broken: end < len(text)}
	if l.broken && text[end] == '\r' {
		if l.next < len(text) && text[l.next] == '\n' {
			l.next++
		} else if l.next == len(text) && !final { // a line feed may follow
			l.next, l.broken = end, false
		}
	}
	for l.end > max(start, end-2) && text[l.end-1] == '\r' {
		l.end--
	}
	return l, l.broken || final && start < len(text)
}

// continues reports whether a line belongs to the record before it in its stream.
func (j *joiner) continues(l line, partial bool) bool {
	return l.Stream != NoStream && (partial || j.ByStart && !l.Starts)
}

func (r Rules) joined(text []byte, res Result, final bool, limit int) Result {
	j := joiner{Joining: r.Joining, rules: r, text: text, final: final}
	all, place := streamsOf(res.State), Start
	if res.State%level > AfterCR {
		place = inLine
	}
	for res.Used < len(text) && (j.Until == 0 || res.Used < j.Until) {
		if place == inLine {
			l, _ := j.bounds(res.Used)
			if res.Used = l.next; !l.broken {
				break
			}
			res.Lines, place = res.Lines+1, Start
			continue
		}
		l, ok := j.line(res.Used)
		if !ok {
			break
		}
		s := &all[l.Stream]
		switch continues := j.continues(l, s.partial); {
		case s.given > 0:
			s.given--
		case s.skipping && continues:
		case l.Blank && !l.Partial && (j.ByStart || !r.KeepBlank || s.partial || l.Stream == NoStream):
			s.skipping, s.closed = false, s.closed && continues
		default:
			if ok = len(res.Records) < limit; !ok {
				break
			}
			var record Record
			var rest stream
			if record, rest, ok = j.gather(l); ok {
				record.Line = int32(res.Lines)
				res.Records, res.Joined = append(res.Records, record), append(res.Joined, Joined{all.state(Start), s.closed && continues})
				*s = rest
			}
		}
		if !ok {
			break
		}
		if res.Used, s.partial = l.next, l.Partial; l.broken {
			res.Lines++
		} else if l.end-l.start > max(r.MaxSize, leastLongLine) {
			place = inLine
		} else if l.Time.IsZero() && (s.closed || s.skipping) { // in plain text, what is appended goes on with this line
			s.partial = true
		}
	}
	res.State = all.state(place)
	return res
}

// gather finds the record that a line begins, and how that leaves its stream. It fails if more input must show.
func (j *joiner) gather(first line) (record Record, rest stream, ok bool) {
	record = Record{Start: int32(first.start), End: int32(first.end)}
	last, lines := first, 0 // of its stream, and how many follow the first
	size, blanks, detour := first.end-first.start, 0, 0
	allowed := -1 // lines, in a replay that has passed the place where the input ended
	for at := first.next; size <= j.rules.MaxSize; {
		if first.Stream == NoStream || !j.ByStart && !last.Partial {
			return record, rest, true
		}
		if after := streamsOf(j.After)[first.Stream]; j.Until > 0 && at >= j.Until && after.closed && allowed < 0 {
			allowed = lines + after.given
		}
		if lines == allowed || detour+blanks > maxDetour {
			rest.closed = true
			return record, rest, true
		}
		l, whole := j.line(at)
		if !whole {
			rest.closed = true
			return record, rest, at == len(j.text) && (j.final || j.Quiet) && (!last.Partial || !j.Unfinished)
		}
		j.peeked, at = l, l.next
		switch {
		case l.Stream != first.Stream:
			if detour += l.next - l.start; !last.Partial && l.Time.Sub(last.Time) > maxPause {
				return record, rest, true
			}
			continue
		case !j.continues(l, last.Partial):
			return record, rest, true
		case l.Blank && !l.Partial && !last.Partial: // it only counts if more follows
			lines, blanks = lines+1, blanks+l.next-l.start
		default:
			lines, size, blanks = lines+1, size+blanks+last.next-last.end+l.end-l.start, 0
			record.End, rest.given = int32(l.end), lines
			last = l
		}
	}
	record.End, record.Oversized = int32(min(first.end, first.start+Preview)), true
	return record, stream{skipping: true}, true
}
