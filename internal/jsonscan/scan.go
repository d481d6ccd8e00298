package jsonscan

import (
	"strings"
	"unicode/utf8"

	"github.com/gale/gale/internal/swar"
)

// Kind says how a value is written.
type Kind uint8

// The kinds.
const (
	Plain   Kind = iota // a string with no escape
	Escaped             // any other string
	Number
	Bool
	Null
	Object
	Array
)

const (
	maxDepth = 64
	failed   = -1 // in place of an offset
)

// Items shows found each item of a valid array, and reports whether it has taken them all.
func Items(array string, found func(kind Kind, raw string) bool) bool {
	return arrayEnd(array, 0, 0, found) != failed
}

// spelling says how a key is written.
type spelling uint8

const (
	ascii spelling = iota
	beyondASCII
	escaped
)

// leadEnd goes from an object's start or the end of a value to the next value, or else past the closing brace.
func leadEnd(text string, at int, first bool) (key string, _ spelling, end int, closed bool) {
	switch at = skipSpace(text, at); {
	case first && byteAt(text, at) == '{':
		if at = skipSpace(text, at+1); byteAt(text, at) == '}' {
			return "", ascii, at + 1, true
		}
	case !first && byteAt(text, at) == ',':
		at = skipSpace(text, at+1)
	case !first && byteAt(text, at) == '}':
		return "", ascii, at + 1, true
	default:
		return "", ascii, failed, false
	}
	if byteAt(text, at) != '"' {
		return "", ascii, failed, false
	}
	end, spelled := plainEnd(text, at+1)+1, ascii
	if byteAt(text, end-1) != '"' {
		var kind Kind
		if end, kind = stringEnd(text, end-1); end == failed {
			return "", ascii, failed, false
		}
		if spelled = beyondASCII; kind == Escaped {
			spelled = escaped
		}
	}
	if key, end = text[at+1:end-1], skipSpace(text, end); byteAt(text, end) != ':' {
		return "", ascii, failed, false
	}
	return key, spelled, skipSpace(text, end+1), false
}

func objectEnd(text string, at, depth int) int {
	for first := true; at != failed; first = false {
		_, _, end, closed := leadEnd(text, at, first)
		if closed || end == failed {
			return end
		}
		at, _ = valueEnd(text, end, depth)
	}
	return failed
}

func arrayEnd(text string, at, depth int, found func(Kind, string) bool) int {
	if at = skipSpace(text, at+1); byteAt(text, at) == ']' {
		return at + 1
	}
	for {
		end, kind := valueEnd(text, at, depth)
		if end == failed || found != nil && !found(kind, text[at:end]) {
			return failed
		}
		switch at = skipSpace(text, end); byteAt(text, at) {
		case ',':
			at = skipSpace(text, at+1)
		case ']':
			return at + 1
		default:
			return failed
		}
	}
}

func valueEnd(text string, at, depth int) (int, Kind) {
	switch c := byteAt(text, at); {
	case c-'0' <= 9 || c == '-':
		return numberEnd(text, at), Number
	case c == '"':
		return stringEnd(text, at+1)
	case c == '{' && depth < maxDepth:
		return objectEnd(text, at, depth+1), Object
	case c == '[' && depth < maxDepth:
		return arrayEnd(text, at, depth+1, nil), Array
	case strings.HasPrefix(text[at:], "null"):
		return at + len("null"), Null
	case strings.HasPrefix(text[at:], "true"):
		return at + len("true"), Bool
	case strings.HasPrefix(text[at:], "false"):
		return at + len("false"), Bool
	}
	return failed, Null
}

// stringEnd goes from inside a string to just after it.
func stringEnd(text string, at int) (int, Kind) {
	for kind := Plain; ; {
		at = plainEnd(text, at)
		for byteAt(text, at) >= utf8.RuneSelf {
			_, size := utf8.DecodeRuneInString(text[at:])
			if at += size; size == 1 {
				return failed, kind
			}
		}
		switch c := byteAt(text, at); {
		case c == '"':
			return at + 1, kind
		case c < ' ':
			return failed, kind
		case c != '\\':
		case strings.IndexByte(`"\/bfnrt`, byteAt(text, at+1)) >= 0:
			at, kind = at+2, Escaped
		case byteAt(text, at+1) == 'u' && isHex(text, at+2) && isHex(text, at+3) && isHex(text, at+4) && isHex(text, at+5):
			at, kind = at+6, Escaped
		default:
			return failed, kind
		}
	}
}

func isHex(text string, at int) bool {
	c := byteAt(text, at)
	return c-'0' <= 9 || (c|0x20)-'a' <= 'f'-'a'
}

// specials has its lowest bit in the first quote, backslash, control character or byte beyond ASCII.
func specials(x uint64) uint64 {
	// Flipping one bit puts the quote next to the control characters. Only the bytes looked for borrow.
	return (((x ^ 2*swar.Ones) - '!'*swar.Ones) | ((x ^ '\\'*swar.Ones) - swar.Ones)) & swar.Tops
}

// plainEnd finds the next of the specials.
func plainEnd(text string, at int) int {
	for ; at+8 <= len(text); at += 8 {
		if marks := specials(swar.Word(text[at : at+8])); marks != 0 {
			return at + swar.First(marks)
		}
	}
	for at < len(text) && text[at]-' ' < utf8.RuneSelf-' ' && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

func numberEnd(text string, at int) int {
	if text[at] == '-' {
		at++
	}
	end := digitsEnd(text, at)
	if end == at || text[at] == '0' && end > at+1 {
		return failed
	}
	if byteAt(text, end) == '.' {
		if at, end = end+1, digitsEnd(text, end+1); end == at {
			return failed
		}
	}
	if byteAt(text, end)|0x20 == 'e' {
		if at = end + 1; byteAt(text, at) == '+' || byteAt(text, at) == '-' {
			at++
		}
		if end = digitsEnd(text, at); end == at {
			return failed
		}
	}
	return end
}

func digitsEnd(text string, at int) int {
	for uint(at) < uint(len(text)) && text[at]-'0' <= 9 {
		at++
	}
	return at
}

func skipSpace(text string, at int) int {
	for uint(at) < uint(len(text)) && text[at] <= ' ' && 1<<(text[at]&63)&uint64(1<<' '|1<<'\t'|1<<'\n'|1<<'\r') != 0 {
		at++
	}
	return at
}

// byteAt is 0 beyond the end.
func byteAt(text string, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}
