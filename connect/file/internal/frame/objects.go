package frame

import "bytes"

// objects splits JSON into the values that stand at the top, or in arrays there.
// It only counts brackets: the text of a record is checked when it is decoded.
func (r Rules) objects(text []byte, res Result, final bool, limit int) Result {
	for res.Used < len(text) && len(res.Records) < limit {
		start, skipping := res.Used, res.State.Skipping()
		if c := text[start]; !skipping && (c <= ' ' || c == ',' || c == '[' || c == ']') {
			if res.Used, res.State = start+1, Start; c == '\n' {
				res.Lines++
			}
			continue
		}
		if skipping {
			res.Used, res.State = value(text, start, res.State, false)
		} else {
			end, state := value(text[:start+min(len(text)-start-1, r.MaxSize)+1], start, inField, true)
			record := Record{Start: int32(start), End: int32(start + len(bytes.TrimRight(text[start:end], " \t\r\n"))), Line: int32(res.Lines)}
			switch {
			case end-start > r.MaxSize:
				record.End, record.Oversized = int32(min(end, start+Preview)), true
			case state != Start:
				if final {
					res.Records, res.Unended = append(res.Records, record), int(record.End)-start
				}
				return res
			}
			res.Records, res.Used, res.State = append(res.Records, record), end, state
		}
		res.Lines += bytes.Count(text[start:res.Used], []byte{'\n'})
	}
	return res
}

// value scans to the end of a value, where the state is Start. With mend, a
// record that was cut short ends before a line that begins another.
func value(text []byte, start int, state State, mend bool) (end int, _ State) {
	place, depth := state%level, state/level
	var arrays uint64 // a bit for each open bracket
	var last byte     // outside strings, and no space
	for end = start; end < len(text); end++ {
		c := text[end]
		switch {
		case c == '\n' || c == '\r': // which no string holds
			if place = inField; depth == 0 {
				return end, Start
			}
			continue
		case place == afterBackslash:
			place = inQuotes
		case place == inQuotes:
			switch c {
			case '"':
				place = inField
			case '\\':
				place = afterBackslash
			}
			continue
		case c <= ' ':
			continue
		case c == '"':
			place = inQuotes
		case c == '{' || c == '[':
			if mend && c == '{' && depth > 0 && depth < 64 && beginsRecord(text[start:end], last, arrays&1 == 1) {
				return end, Start
			}
			if depth, arrays = min(depth+1, 1<<23), arrays<<1; c == '[' {
				arrays |= 1
			}
		case depth == 0 && (c == ',' || c == ']'):
			return end, Start
		case c == '}' || c == ']':
			if depth <= 1 {
				return end + 1, Start
			}
			depth, arrays = depth-1, arrays>>1
		}
		last = c
	}
	return end, depth*level + place
}

// beginsRecord reports whether a brace after before starts a line where no value can stand.
func beginsRecord(before []byte, last byte, inArray bool) bool {
	indented := bytes.TrimRight(before, " \t")
	switch {
	case !bytes.HasSuffix(indented, []byte{'\n'}):
		return false
	case inArray:
		return last != '[' && last != ','
	}
	return last != ':' || len(indented) == len(before)
}
