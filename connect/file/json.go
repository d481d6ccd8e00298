package file

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/gale/gale/internal/exactjson"
)

// JSONLines is the format in which each line is a JSON value, converted by
// encoding/json. A number that goes into an interface is a [json.Number], so no
// digit is lost.
func JSONLines[T any]() Format[T] {
	return Format[T]{
		newParser: func([]string, byte) parser[T] { return parseJSON[T] },
		newWriter: func() (writer[T], error) { return writer[T]{append: appendJSON[T]}, nil },
	}
}

func parseJSON[T any](text string) (value T, err error) {
	if strings.TrimSpace(text) == "" {
		return value, errNoRecord
	}
	return exactjson.Decode[T](text)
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
