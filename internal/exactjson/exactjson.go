// Package exactjson reads one JSON value, and refuses what encoding/json would
// change in silence.
package exactjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// Decode reads text, which may start with a byte order mark. A number that goes
// into an interface is a [json.Number], so no digit is lost.
func Decode[T any](text string) (T, error) {
	p := planOf(reflect.TypeFor[T]())
	if p != nil {
		f, value := fillers.Get().(*filler), new(T)
		ok := f.record(reflect.ValueOf(value).Elem(), p, strings.TrimSpace(text))
		if fillers.Put(f); ok {
			return *value, nil
		}
	}
	return decodeInFull[T](text)
}

var fillers = sync.Pool{New: func() any { return new(filler) }}

// NewDecoder returns a quicker [Decode] for one goroutine.
func NewDecoder[T any]() func(text string) (T, error) {
	p := planOf(reflect.TypeFor[T]())
	if p == nil || CallsMethods(reflect.TypeFor[T]()) { // a method may keep its receiver
		return Decode[T]
	}
	var f filler
	value := new(T)
	to := reflect.ValueOf(value).Elem()
	return func(text string) (zero T, _ error) {
		if *value = zero; f.record(to, p, strings.TrimSpace(text)) {
			return *value, nil
		}
		return decodeInFull[T](text)
	}
}

func newDecoder(text string) *json.Decoder {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder
}

func decodeInFull[T any](text string) (value T, err error) {
	switch text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")); {
	case !utf8.ValidString(text):
		return value, errors.New("the JSON is not UTF-8; convert it first")
	case text == "":
		return value, errors.New("the JSON is empty; a record must hold a value")
	case text == "null": // which would pass for a record with every field zero
		return value, errors.New("the JSON is null; a record must hold a value")
	}
	decoder := newDecoder(text)
	err = decoder.Decode(&value)
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case malformed || errors.Is(err, io.ErrUnexpectedEOF):
		return value, fmt.Errorf("not valid JSON: %w; a record must hold one whole value", err)
	case err == nil && decoder.InputOffset() < int64(len(text)):
		return value, errors.New("text follows the JSON value; a record must hold one value and nothing else")
	}
	return value, err
}
