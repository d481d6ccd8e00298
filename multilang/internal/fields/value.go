package fields

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/gale/gale/multilang/internal/wire"
)

// JSON would put U+FFFD in place of the bytes, without a word.
var errNotText = errors.New("the text is not UTF-8; convert it, or send it as bytes in base64")

func appendValue(to []byte, v any) ([]byte, error) {
	if s, ok := v.(string); ok {
		if !utf8.ValidString(s) {
			return nil, errNotText
		}
		return wire.AppendString(to, s), nil
	}
	text, err := json.Marshal(v)
	switch v.(type) {
	case float32, float64: // Python and Java would read a whole one as an integer
		if !bytes.ContainsAny(text, ".e") {
			text = append(text, ".0"...)
		}
	}
	return append(to, text...), err
}

// decodeValue takes valid JSON.
func decodeValue(text []byte, into any) error {
	if !utf8.Valid(text) {
		return errNotText
	}
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 {
		switch into := into.(type) {
		case *string:
			*into = string(text[1 : len(text)-1])
			return nil
		case *any:
			*into = string(text[1 : len(text)-1])
			return nil
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
