package parse

import (
	"math/bits"
	"strings"

	"github.com/gale/gale/job/internal/record"
)

// flatKeys is the short cut for the usual record: an object in one line, with nothing
// nested and no escape. It refuses nothing itself: all else is left to the decoder.
type flatKeys struct {
	fields map[string]int
	sieve  uint64
}

// newFlatKeys returns nil unless the paths are distinct keys at the top.
func newFlatKeys(paths []string) *flatKeys {
	k := &flatKeys{fields: make(map[string]int, len(paths))}
	for i, path := range paths {
		if _, twice := k.fields[path]; twice || strings.ContainsAny(path, ".[") {
			return nil
		}
		k.fields[path], k.sieve = i, k.sieve|sieveBit([]byte(path))
	}
	return k
}

// read reports whether UTF-8 text that begins with a brace is such an object.
// If not, it has set only values that the decoder sets again.
func (k *flatKeys) read(text string, values []record.Value) bool {
	for at := 1; ; at++ {
		if at = skipSpaces(text, at); byteAt(text, at) != '"' {
			return false
		}
		end := plainEnd(text, at+1)
		if byteAt(text, end) != '"' {
			return false
		}
		key := text[at+1 : end]
		if at = skipSpaces(text, end+1); byteAt(text, at) != ':' {
			return false
		}
		if at = skipSpaces(text, at+1); byteAt(text, at) == '"' {
			if end = plainEnd(text, at+1); byteAt(text, end) != '"' {
				return false
			}
			end++
		} else if end = bareEnd(text, at); end == at {
			return false
		}
		if k.sieve&sieveBit([]byte(key)) != 0 {
			if i, wanted := k.fields[key]; wanted {
				values[i] = record.OfJSON(text[at:end])
			}
		}
		if at = skipSpaces(text, end); byteAt(text, at) != ',' {
			return text[at:] == "}"
		}
	}
}

// byteAt is 0 beyond the end.
func byteAt(text string, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipSpaces(text string, at int) int {
	for byteAt(text, at) == ' ' {
		at++
	}
	return at
}

// plainEnd finds the next quote, backslash or control character, eight bytes at a time.
func plainEnd(text string, at int) int {
	const ones = 0x0101010101010101
	for ; at+8 <= len(text); at += 8 {
		s := text[at : at+8]
		x := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
		// Only such a byte borrows, so the lowest of the bits is exact.
		if found := ((x - ' '*ones) | ((x ^ '"'*ones) - ones) | ((x ^ '\\'*ones) - ones)) &^ x & (0x80 * ones); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(text) && text[at] >= ' ' && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

// bareEnd returns the end of a word of JSON, or of a number up to its exponent; start if there is neither.
func bareEnd(text string, start int) int {
	at := start
	if byteAt(text, at) == '-' {
		at++
	}
	end := digitsEnd(text, at)
	switch {
	case end == at:
		for _, word := range [...]string{"null", "true", "false"} {
			if strings.HasPrefix(text[start:], word) {
				return start + len(word)
			}
		}
		return start
	case text[at] == '0':
		end = at + 1
	}
	if byteAt(text, end) == '.' && digitsEnd(text, end+1) > end+1 {
		return digitsEnd(text, end+1)
	}
	return end
}

func digitsEnd(text string, at int) int {
	for byteAt(text, at)-'0' <= 9 {
		at++
	}
	return at
}
