// Package table splits the rows of CSV files and finds their headers.
package table

import (
	"errors"
	"strings"
)

var (
	errUnclosed = errors.New(`a quoted field is not closed; close it, and write a quote inside it as ""`)
	errStray    = errors.New(`text follows a closing quote; write a quote inside a quoted field as ""`)

	unescape = strings.NewReplacer(`""`, `"`, "\r\n", "\n", "\r", "\n")
)

// Fields appends the fields of one row to fields. Spaces count only inside
// quotes, and a quote is special only at the start of a field.
func Fields(fields []string, row string, delimiter byte) ([]string, error) {
	for {
		row = strings.TrimLeft(row, " ")
		if !strings.HasPrefix(row, `"`) {
			end := strings.IndexByte(row, delimiter)
			if end < 0 {
				return append(fields, strings.TrimSpace(row)), nil
			}
			fields, row = append(fields, strings.TrimSpace(row[:end])), row[end+1:]
			continue
		}
		end := closingQuote(row)
		if end < 0 {
			return fields, errUnclosed
		}
		field := row[1:end]
		if strings.ContainsAny(field, "\"\r") {
			field = unescape.Replace(field)
		}
		fields, row = append(fields, field), strings.TrimLeft(row[end+1:], " ")
		if row == "" {
			return fields, nil
		}
		if row[0] != delimiter {
			return fields, errStray
		}
		row = row[1:]
	}
}

func closingQuote(row string) int {
	for at := 1; ; at += 2 {
		next := strings.IndexByte(row[at:], '"')
		if next < 0 {
			return -1
		}
		if at += next; !strings.HasPrefix(row[at:], `""`) {
			return at
		}
	}
}

// Filled counts the fields that are not empty.
func Filled(fields []string) (n int) {
	for _, field := range fields {
		if field != "" {
			n++
		}
	}
	return n
}

// Fold returns the form in which column names are compared: lower case, with
// one underscore for each run of spaces, hyphens and underscores between words.
func Fold(name string) string {
	return strings.Join(strings.Fields(separators.Replace(strings.ToLower(name))), "_")
}

var separators = strings.NewReplacer("_", " ", "-", " ")
