package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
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
	switch text = strings.TrimSpace(text); text {
	case "":
		return value, errNoRecord
	case "null": // which would pass for a record with every field zero
		return value, errors.New("the line is null, not a value")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case malformed || errors.Is(err, io.ErrUnexpectedEOF):
		return value, fmt.Errorf("not valid JSON: %w; each line must hold one whole value", err)
	case err == nil && decoder.InputOffset() < int64(len(text)):
		return value, errors.New("text follows the JSON value; each line must hold one value and nothing else")
	}
	return value, err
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
