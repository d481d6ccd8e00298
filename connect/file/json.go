package file

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/gale/gale/connect/file/internal/table"
	"github.com/gale/gale/internal/exactjson"
)

// JSONLines is the format in which each line is a JSON value, converted by the rules of
// encoding/json. A number that goes into an interface is a [json.Number], so no
// digit is lost. If T is a struct or a map, the objects that are read may also be
// indented, or stand in an array.
//
// Records are decoded on all cores, unless T or a part of it has its own way to be unmarshaled.
func JSONLines[T any]() Format[T] {
	kind := reflect.TypeFor[T]().Kind()
	_, custom := any(new(T)).(json.Unmarshaler)
	return Format[T]{
		framing:   framing{json: (kind == reflect.Struct || kind == reflect.Map) && !custom},
		newParser: newJSONParser[T], concurrent: !exactjson.CallsMethods(reflect.TypeFor[T]()),
		newWriter: func() (writer[T], error) { return writer[T]{append: appendJSON[T]}, nil },
	}
}

// JSONText is [JSONLines] for a program that decodes the objects itself. Each
// record is the text of one, which is not checked.
func JSONText() Format[string] {
	format := Lines()
	format.json = true
	return format
}

func newJSONParser[T any](table.Layout) parser[T] {
	decode := exactjson.NewDecoder[T]()
	return func(text string) (T, error) { return parseJSON(text, decode) }
}

func parseJSON[T any](text string, decode func(string) (T, error)) (value T, _ error) {
	if strings.TrimSpace(text) == "" {
		return value, errNoRecord
	}
	return decode(text)
}

func appendJSON[T any](text []byte, value T) ([]byte, error) {
	buffer := bytes.NewBuffer(text)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return text, err
	}
	return buffer.Bytes(), nil
}
