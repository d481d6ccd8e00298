package parse

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/internal/swar"
	"github.com/gale/gale/job/internal/record"
)

// Format finds the fields in a text, and puts them in values for a [Converter].
// It is safe for concurrent use.
type Format func(text string, values []record.Value) error

// ErrNoRecord is how a Format passes over a blank line or a header.
var ErrNoRecord = errors.New("not a record")

// Cell returns a cell of CSV as a value. An accent is one letter with its base, however it was typed.
func Cell(text string) record.Value {
	if text = strings.TrimSpace(text); !isASCII(text) {
		text = norm.NFC.String(text)
	}
	return record.OfText(text)
}

func isASCII(text string) bool {
	var all uint64
	for ; len(text) >= 8; text = text[8:] {
		all |= swar.Word(text)
	}
	for i := range len(text) {
		all |= uint64(text[i])
	}
	return all&swar.Tops == 0
}

var commaInNumber = regexp.MustCompile(`[0-9],[0-9]`)

// CSV reads one row with the given columns, in order. With no delimiter, it is a comma.
func CSV(columns []string, delimiter byte, quotes string) Format {
	dialect := cell.Dialect{Delimiter: cmp.Or(delimiter, ','), Quotes: quotes, Width: len(columns)}
	places := map[string]int{}
	for i, name := range columns {
		places[cell.Fold(name)] = i
	}
	return func(text string, values []record.Value) error {
		if text = strings.Trim(strings.TrimPrefix(text, "\ufeff"), " \r\n"); strings.TrimSpace(text) == "" {
			return ErrNoRecord
		}
		cells, err := dialect.Split(make([]string, 0, len(columns)), text)
		switch {
		case err != nil:
			return err
		case breaksOutsideQuotes(text):
			return errors.New("the text has several CSV rows, want one; split it into lines first")
		case len(cells) != len(columns):
			return fmt.Errorf("the row has %d fields between %q, want %d; check the delimiter, and quote a field that holds it", len(cells), dialect.Delimiter, len(columns))
		case delimiter == 0 && strings.ContainsAny(text, ";\t|") && commaInNumber.MatchString(text):
			for _, other := range []byte(";\t|") {
				if rival, err := (cell.Dialect{Delimiter: other, Quotes: cell.Doubled}).Split(nil, text); err == nil && len(rival) == len(columns) && len(rival) > 1 {
					return fmt.Errorf("both ',' and %q could separate the fields; set delimiter", other)
				}
			}
		}
		names, inOrder := 0, true
		for i, c := range cells {
			if values[i] = Cell(c); names == i {
				if at, ok := places[cell.Fold(c)]; ok {
					names, inOrder = names+1, inOrder && at == i
				}
			}
		}
		switch {
		case names < len(cells):
			return nil
		case inOrder:
			return ErrNoRecord
		}
		return fmt.Errorf("this header has the columns in another order than fields, %q; a file spout with the format csv reads them by name", columns)
	}
}

func breaksOutsideQuotes(text string) bool {
	quoted := false
	for i := range len(text) {
		if quoted = quoted != (text[i] == '"'); text[i] == '\n' && !quoted {
			return true
		}
	}
	return false
}

// Regexp reads the named groups of the first match. A group that takes no part is null.
func Regexp(pattern *regexp.Regexp, groups []string) Format {
	var places []int
	for _, name := range pattern.SubexpNames() {
		places = append(places, slices.Index(groups, name))
	}
	return func(text string, values []record.Value) error {
		match := pattern.FindStringSubmatchIndex(text)
		if match == nil {
			return fmt.Errorf("%.60q does not match the pattern", text)
		}
		for at, i := range places {
			if i >= 0 && match[2*at] >= 0 {
				values[i] = record.OfText(text[match[2*at]:match[2*at+1]])
			}
		}
		return nil
	}
}
