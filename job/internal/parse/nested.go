package parse

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gale/gale/job/internal/record"
)

var bracketedIndex = regexp.MustCompile(`\[([0-9]+)\]`)

// Dotted spells items[0].price as items.0.price.
func Dotted(path string) string { return bracketedIndex.ReplaceAllString(path, ".$1") }

// Nested reports whether a value is a JSON array or object.
func Nested(v record.Value) bool {
	return v.Type == record.Any && (strings.HasPrefix(v.Text, "[") || strings.HasPrefix(v.Text, "{"))
}

type partReader struct {
	decoder jsontext.Decoder
	buffer  bytes.Buffer
}

var partReaders = sync.Pool{New: func() any { return new(partReader) }}

// parts gives the JSON of each key and value of a valid object, or of each item of an array with no key.
func parts(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		r := partReaders.Get().(*partReader)
		defer partReaders.Put(r)
		r.buffer.Reset()
		r.buffer.WriteString(text)
		d := &r.decoder
		d.Reset(&r.buffer, jsonOptions...)
		next := func() string {
			value, _ := d.ReadValue() // none at the closing bracket
			return text[int(d.InputOffset())-len(value) : d.InputOffset()]
		}
		_, _ = d.ReadToken()
		for d.PeekKind() != ']' && d.PeekKind() != '}' {
			var key string
			if text[0] == '{' {
				key = next()
			}
			if value := next(); value == "" || !yield(key, value) {
				return
			}
		}
	}
}

// Count returns the number of items or keys of a [Nested] value.
func Count(v record.Value) (n int64) {
	for range parts(v.Text) {
		n++
	}
	return n
}

// Part returns what a value has under a key or at a place, which counts from 0, or
// from the end if it is negative. It is null if there is no such part.
func Part(v record.Value, name string) (part record.Value, _ error) {
	if !Nested(v) {
		return part, nil
	}
	if v.Text[0] == '{' {
		for key, value := range parts(v.Text) {
			if record.OfJSON(key).Text == name {
				part = record.OfJSON(value)
			}
		}
		return part, nil
	}
	place, err := strconv.ParseInt(name, 10, 64)
	if place < 0 {
		place += Count(v)
	}
	for _, item := range parts(v.Text) {
		if err != nil {
			return part, fmt.Errorf("%.40q is an array, which has no key %.40q; %s", v.Text, name, arrayHint)
		}
		if place--; place == -1 {
			return record.OfJSON(item), nil
		}
	}
	return part, nil
}

const arrayHint = "name an item by its place, as in items.0.price, or take each with an explode bolt"

// Items gives the JSON of each item of an array, which may also be written in a text. Null and a blank text have none.
func Items(v record.Value) (iter.Seq[string], error) {
	text := strings.TrimSpace(v.Text)
	switch {
	case text == "":
		text = "[]"
	case text[0] != '[':
		return nil, fmt.Errorf("%.40q is not a JSON array", text)
	case v.Type != record.Any && !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)):
		return nil, errors.New("the array is not valid JSON")
	}
	return func(yield func(string) bool) {
		for _, item := range parts(text) {
			if !yield(item) {
				return
			}
		}
	}, nil
}
