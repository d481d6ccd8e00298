package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Named is a record with the fields to write.
type Named struct {
	Fields []Field
	Record Record
}

// MarshalJSON writes an object, with every digit of its numbers.
func (n Named) MarshalJSON() ([]byte, error) {
	size := 2
	for _, f := range n.Fields {
		size += len(f.Name) + len(n.Record.Get(f.Slot).Text) + 32 // room for a time or a number
	}
	text := append(make([]byte, 0, size), '{')
	for i, f := range n.Fields {
		if i > 0 {
			text = append(text, ',')
		}
		var err error
		if text, err = n.Record.Get(f.Slot).AppendJSON(append(appendString(text, f.Name), ':')); err != nil {
			return nil, fmt.Errorf("field %q: %w", f.Name, err)
		}
	}
	return append(text, '}'), nil
}

// Letter returns the record as a dead letter holds it, with no byte lost: a lone
// text as it is, and otherwise JSON or, failing that, quoted text.
func (n Named) Letter() any {
	if len(n.Fields) == 1 && n.Fields[0].Type == Text {
		return n.Record.Text(n.Fields[0].Slot)
	}
	if text, err := n.MarshalJSON(); err == nil {
		return json.RawMessage(text)
	}
	pairs := make([]string, len(n.Fields))
	for i, f := range n.Fields {
		pairs[i] = fmt.Sprintf("%s=%q", f.Name, n.Record.Text(f.Slot))
	}
	return strings.Join(pairs, " ")
}

// AppendJSON adds the value as JSON. It refuses text that JSON would change.
func (v Value) AppendJSON(text []byte) ([]byte, error) {
	switch v.Type {
	case Null:
		return append(text, "null"...), nil
	case Int:
		return strconv.AppendInt(text, v.Number, 10), nil
	case Time:
		return append(v.Time().AppendFormat(append(text, '"'), time.RFC3339Nano), '"'), nil
	case Text:
		if !utf8.ValidString(v.Text) {
			return nil, fmt.Errorf("%.60q is not UTF-8, which JSON cannot hold; name the input's encoding", v.Text)
		}
		return appendString(text, v.Text), nil
	}
	return append(text, v.String()...), nil
}

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil) }

func appendString(text []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(append(append(text, '"'), s...), '"')
	}
	buffer := bytes.NewBuffer(text)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always has a JSON form
	return buffer.Bytes()[:buffer.Len()-1]
}

// OfJSON returns a valid JSON value as a field of type Any holds it.
func OfJSON[T ~string | ~[]byte](raw T) Value {
	switch text := string(raw); {
	case text == "" || text[0] == 'n':
		return Value{}
	case text[0] == '"' && strings.IndexByte(text, '\\') < 0:
		return OfText(text[1 : len(text)-1])
	case text[0] == '"':
		unquoted, _ := jsontext.AppendUnquote(nil, text) // half a surrogate pair becomes U+FFFD
		return OfText(string(unquoted))
	case strings.IndexByte(text, '\n') >= 0: // indented, which would not fit in a line
		var compact bytes.Buffer
		_ = json.Compact(&compact, []byte(text))
		return Value{Type: Any, Text: compact.String()}
	default:
		return Value{Type: Any, Text: text}
	}
}
