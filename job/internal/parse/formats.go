package parse

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gale/gale/job/internal/record"
)

// Format finds the fields in a text, and puts them in values for a [Converter].
// It is safe for concurrent use.
type Format func(text string, values []record.Value) error

// ErrNoRecord is how a Format passes over a blank line or a header.
var ErrNoRecord = errors.New("not a record")

// JSON reads an object. A path is a key, or the keys of nested objects joined by dots.
func JSON(paths []string) Format {
	return func(text string, values []record.Value) error {
		if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
			return ErrNoRecord
		}
		if text[0] != '{' {
			return fmt.Errorf("%.40q is not a JSON object; each record must be one whole object", text)
		}
		if !utf8.ValidString(text) { // which decoding would replace without a word
			return errors.New("not valid JSON: the text is not UTF-8; name the input's encoding")
		}
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			return fmt.Errorf("not valid JSON: %w; each record must be one whole object", err)
		}
		for i, path := range paths {
			values[i] = record.OfJSON(member(object, path))
		}
		return nil
	}
}

func member(object map[string]json.RawMessage, path string) json.RawMessage {
	if raw, ok := object[path]; ok {
		return raw
	}
	first, rest, nested := strings.Cut(path, ".")
	var inner map[string]json.RawMessage
	if !nested || json.Unmarshal(object[first], &inner) != nil {
		return nil
	}
	return member(inner, rest)
}

// CSV reads one row with the given columns, in order.
func CSV(columns []string, delimiter rune) Format {
	return func(text string, values []record.Value) error {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.TrimLeadingSpace = delimiter, delimiter != '\t'
		rows, err := reader.ReadAll()
		switch {
		case strings.TrimSpace(text) == "":
			return ErrNoRecord
		case err != nil:
			return fmt.Errorf("not a CSV row: %w", err)
		case len(rows) != 1:
			return fmt.Errorf("the text has %d CSV rows, want one", len(rows))
		case len(rows[0]) != len(columns):
			return fmt.Errorf("the row has %d fields between %q, want %d; check the delimiter, and quote a field that holds it", len(rows[0]), delimiter, len(columns))
		}
		cells := rows[0]
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
			values[i] = record.OfText(cells[i])
		}
		if slices.EqualFunc(cells, columns, strings.EqualFold) {
			return ErrNoRecord
		}
		if len(cells) > 1 && !slices.ContainsFunc(columns, func(column string) bool {
			return !slices.ContainsFunc(cells, func(cell string) bool { return strings.EqualFold(cell, column) })
		}) {
			return fmt.Errorf("this header has the columns in another order than fields, %q", columns)
		}
		return nil
	}
}

// Regexp reads the named groups of the first match. A group that takes no part is null.
func Regexp(pattern *regexp.Regexp, groups []string) Format {
	names := pattern.SubexpNames()
	return func(text string, values []record.Value) error {
		match := pattern.FindStringSubmatchIndex(text)
		if match == nil {
			return fmt.Errorf("%.60q does not match the pattern", text)
		}
		for at, name := range names {
			if i := slices.Index(groups, name); i >= 0 && match[2*at] >= 0 {
				values[i] = record.OfText(text[match[2*at]:match[2*at+1]])
			}
		}
		return nil
	}
}
