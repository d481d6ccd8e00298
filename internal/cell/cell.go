// Package cell splits the rows of CSV into cells, for files and for messages alike.
package cell

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// How a quote is written inside a quoted cell. Where nobody says, it is doubled,
// and a row that cannot be read so is tried in the other ways.
const (
	Doubled   = "doubled"
	Backslash = "backslash"
	None      = "none" // no cell is quoted
)

// Delimiters are those that can be named.
const Delimiters = "\t ,;|:^~#\x01\x1f"

var (
	// ErrUnclosed is the error of a row that ends inside quotes.
	ErrUnclosed = errors.New(`a quoted field is not closed; close it, and write a quote inside it as ""`)
	errStray    = errors.New(`text follows a closing quote; write a quote inside a quoted field as ""`)

	undouble = strings.NewReplacer(`""`, `"`, "\r\n", "\n", "\r", "\n")
	unescape = strings.NewReplacer(`""`, `"`, "\r\n", "\n", "\r", "\n", `\"`, `"`, `\\`, `\`)
)

// Dialect says how rows are written.
type Dialect struct {
	Delimiter byte // a space stands for any run of them
	Quotes    string
	Width     int // 0 if it is not known
}

// Split returns the cells of one row, reusing the memory of cells. Spaces count
// only inside quotes, and a quote is special only at the start of a cell.
func (d Dialect) Split(cells []string, row string) ([]string, error) {
	cells, err := split(cells[:0], row, d.Delimiter, d.Quotes)
	if d.Quotes != "" || d.fits(cells, err) {
		return cells, err
	}
	if strings.Contains(row, `\"`) {
		if other, err := split(nil, row, d.Delimiter, Backslash); d.fits(other, err) {
			return other, nil
		}
	}
	if d.Delimiter == '\t' && !strings.Contains(row, "\n") { // much tab-separated text knows no quoting
		quoted := func(cell string) bool {
			return len(cell) > 1 && cell[0] == '"' && closingQuote(cell, false) == len(cell)-1
		}
		if other, err := split(nil, row, '\t', None); d.fits(other, err) && !slices.ContainsFunc(other, quoted) {
			return other, nil
		}
	}
	return cells, err
}

func (d Dialect) fits(cells []string, err error) bool {
	return err == nil && (d.Width == 0 || Fits(cells, d.Width))
}

func split(cells []string, row string, delimiter byte, quotes string) ([]string, error) {
	if delimiter == ' ' {
		row = strings.TrimSpace(row)
	}
	for {
		if row != "" && row[0] == ' ' {
			row = strings.TrimLeft(row, " ")
		}
		if row == "" || row[0] != '"' || quotes == None {
			end := strings.IndexByte(row, delimiter)
			if end < 0 {
				return append(cells, strings.TrimSpace(row)), nil
			}
			cells, row = append(cells, strings.TrimSpace(row[:end])), row[end+1:]
			continue
		}
		end := closingQuote(row, quotes == Backslash)
		if end < 0 {
			return cells, ErrUnclosed
		}
		cell := row[1:end]
		if quotes == Backslash {
			cell = unescape.Replace(cell)
		} else if strings.ContainsAny(cell, "\"\r") {
			cell = undouble.Replace(cell)
		}
		if cells, row = append(cells, cell), row[end+1:]; delimiter != ' ' {
			row = strings.TrimLeft(row, " ")
		}
		if row == "" {
			return cells, nil
		}
		if row[0] != delimiter {
			return cells, errStray
		}
		row = row[1:]
	}
}

func closingQuote(row string, backslash bool) int {
	for at := 1; at < len(row); at++ {
		switch {
		case row[at] == '\\' && backslash, row[at] == '"' && strings.HasPrefix(row[at:], `""`):
			at++
		case row[at] == '"':
			return at
		}
	}
	return -1
}

// Filled counts the cells that are not empty.
func Filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// Fits reports whether a row has width cells, not counting further empty ones.
func Fits(cells []string, width int) bool {
	return len(cells) >= width && Filled(cells[width:]) == 0
}

// Fold returns the form in which column names are compared: composed, lower case,
// and with one underscore for each run of spaces, hyphens and underscores between words.
func Fold(name string) string {
	return strings.Join(strings.Fields(separators.Replace(strings.ToLower(norm.NFC.String(name)))), "_")
}

var separators = strings.NewReplacer("_", " ", "-", " ")

// Notation is what a table's rows have shown of how it writes values. It is stored.
type Notation struct {
	DecimalMark string            `json:"decimal_mark,omitempty"` // as in package number, or Mixed
	DateOrder   string            `json:"date_order,omitempty"`   // dmy, mdy, number.Unclear or Mixed
	Currencies  map[string]string `json:"currencies,omitempty"`   // by folded column
}

// Mixed says that a table has shown both ways to write something.
const Mixed = "mixed"
