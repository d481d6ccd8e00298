// Package nonfinite carries NaN and the infinities through encoding/json.
//
// JSON has no way to write them, but Python and Storm both write and read the bare
// words. So each is masked as an ordinary number while encoding/json has the text.
package nonfinite

import "slices"

// Spelling is how NaN, Infinity and -Infinity are written, in that order.
type Spelling [3]string

// Words is the spelling on the wire.
var Words = Spelling{"NaN", "Infinity", "-Infinity"}

// Respell returns JSON text with the values of one spelling in another, and how many there were.
func Respell(text []byte, from, to Spelling) (respelled []byte, n int) {
	respelled = make([]byte, 0, len(text))
	for len(text) > 0 {
		token := text[:tokenLength(text)]
		if i := slices.Index(from[:], string(token)); i >= 0 {
			respelled = append(respelled, to[i]...)
			n++
		} else {
			respelled = append(respelled, token...)
		}
		text = text[len(token):]
	}
	return respelled, n
}

// tokenLength measures the string, bare value or single other byte that starts text.
func tokenLength(text []byte) int {
	n := 1
	if text[0] == '"' {
		for ; n < len(text) && text[n] != '"'; n++ {
			if text[n] == '\\' {
				n++
			}
		}
		return min(n+1, len(text))
	}
	for isBare(text[0]) && n < len(text) && isBare(text[n]) {
		n++
	}
	return n
}

func isBare(c byte) bool {
	return c == '-' || c == '+' || c == '.' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}
