package file

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/jszwec/csvutil"

	"github.com/gale/gale/connect/file/internal/table"
)

// CSVOption is a setting for [CSV].
type CSVOption func(*csvSettings)

type csvSettings struct {
	delimiter rune
	decimal   rune
	columns   []string
	formulas  bool
}

// Delimiter sets what separates the fields: '\t' for TSV. Otherwise a comma is
// written, and each file's comma, semicolon, tab or bar is found by its header.
func Delimiter(r rune) CSVOption { return func(s *csvSettings) { s.delimiter = r } }

// Columns names the columns that a header must have; for a struct the default is
// all its fields. For a map or a [Row], it also gives the columns to write, in order.
func Columns(names ...string) CSVOption {
	return func(s *csvSettings) { s.columns = slices.Clone(names) }
}

// DecimalMark says whether the numbers read into a struct's floating-point
// fields have a '.' or a ',' before the fraction. Without it they have a point,
// and one such as 1.234 is refused in a file with semicolons, where it may mean 1234.
func DecimalMark(r rune) CSVOption { return func(s *csvSettings) { s.decimal = r } }

// KeepFormulas writes fields as they are. Otherwise an apostrophe is put before
// one that a spreadsheet would run as a formula.
func KeepFormulas() CSVOption { return func(s *csvSettings) { s.formulas = true } }

// Row is a row of a table whose columns are known only at run time.
type Row struct {
	Fields    []string `json:"fields"` // one for each of the [Columns], in their order
	Delimiter rune     `json:"-"`      // of the file that it was read from
}

// CSV is the format of tables with a header, such as CSV and TSV. Fields may be
// quoted, and then hold line breaks. Titles above the header are passed over.
//
// T is a struct, with `csv:"name"` tags as in github.com/jszwec/csvutil, or [Row], or
// map[string]string. Names match whatever their letter case, and spaces, hyphens
// and underscores are alike. A map's keys are spelled as in [Columns], and the
// other columns' in lower case with underscores.
func CSV[T any](options ...CSVOption) Format[T] {
	var s csvSettings
	for _, option := range options {
		option(&s)
	}
	var fields []string
	var err error
	switch t := reflect.TypeFor[T](); {
	case s.delimiter != 0 && !strings.ContainsRune("\t,;|:^~#\x01\x1f", s.delimiter):
		err = fmt.Errorf("%q cannot be a delimiter; use a tab or one of , ; | : ^ ~ #", s.delimiter)
	case s.decimal != 0 && s.decimal != '.' && s.decimal != ',':
		err = fmt.Errorf("the decimal mark is %q, want '.' or ','", s.decimal)
	case t == reflect.TypeFor[Row]() && len(s.columns) == 0:
		err = errors.New("a Row needs its columns; name them with Columns")
	case t == reflect.TypeFor[Row](), t == reflect.TypeFor[map[string]string]():
		fields = s.columns
	case t.Kind() != reflect.Struct:
		err = fmt.Errorf("a CSV row cannot be a %v; use a struct or map[string]string", t)
	default:
		if fields, err = csvutil.Header(new(T), "csv"); err == nil && len(fields) == 0 {
			err = fmt.Errorf("%v has no exported fields to hold a CSV row", t)
		}
		if s.columns == nil {
			s.columns = fields
		}
	}
	return Format[T]{
		err:       err,
		table:     &table.Search{Delimiter: byte(s.delimiter), Columns: s.columns},
		newParser: func(header []string, delimiter byte) parser[T] { return newRowParser[T](s, fields, header, delimiter) },
		newWriter: func() (writer[T], error) { return newRowWriter[T](s, fields) },
	}
}

// rowSource hands csvutil one row at a time.
type rowSource struct{ fields []string }

func (r *rowSource) Read() ([]string, error) { return r.fields, nil }

// splitNumber finds what may be a decimal comma or a thousands separator outside quotes.
var splitNumber = regexp.MustCompile(`(^|,)[^,"0-9]{0,4}[0-9][0-9.]*,[0-9]`)

func newRowParser[T any](s csvSettings, wanted, header []string, delimiter byte) parser[T] {
	usualWidth, header := len(header), table.Named(header)
	keys := make([]string, len(header))
	for i, name := range header {
		keys[i] = table.Fold(name)
		if at := slices.IndexFunc(wanted, func(want string) bool { return table.Fold(want) == keys[i] }); at >= 0 {
			keys[i] = wanted[at]
		}
	}
	row := new(rowSource)
	convert := func() (value T, err error) {
		byName := make(map[string]string, len(keys))
		for i, key := range keys {
			if key != "" {
				byName[key] = row.fields[i]
			}
		}
		return any(byName).(T), nil
	}
	if t := reflect.TypeFor[T](); t == reflect.TypeFor[Row]() {
		convert = any(newRowConverter(wanted, header, row, delimiter)).(func() (T, error))
	} else if t.Kind() == reflect.Struct {
		convert = newStructConverter[T](s, keys, row, delimiter)
	}
	return func(text string) (value T, err error) {
		row.fields, err = table.Fields(row.fields[:0], text, delimiter)
		switch {
		case err != nil:
			return value, err
		case table.Filled(row.fields) == 0:
			return value, errNoRecord
		case !table.Fits(row.fields, len(header)):
			return value, fmt.Errorf("the row has %d fields and the header %d; a field that holds %q must be quoted", len(row.fields), len(header), delimiter)
		case len(row.fields) > usualWidth && delimiter == ',' && splitNumber.MatchString(text):
			// The comma has pushed an empty last cell out of the row, and cut the number short.
			return value, fmt.Errorf("the row has %d fields and the others %d; quote a number that holds a comma, or remove the comma at the end", len(row.fields), usualWidth)
		}
		row.fields = row.fields[:len(header)]
		if len(header) > 1 && slices.Equal(row.fields, header) { // where files were concatenated
			return value, errNoRecord
		}
		return convert()
	}
}

func newRowConverter(wanted, header []string, row *rowSource, delimiter byte) func() (Row, error) {
	places := make([]int, len(wanted))
	for i, want := range wanted {
		places[i] = slices.IndexFunc(header, func(name string) bool { return table.Fold(name) == table.Fold(want) })
	}
	return func() (Row, error) {
		fields := make([]string, len(places))
		for i, at := range places {
			if at < 0 {
				return Row{}, fmt.Errorf("the header has no column %q", wanted[i])
			}
			fields[i] = row.fields[at]
		}
		return Row{fields, rune(delimiter)}, nil
	}
}

var maybeThousands = regexp.MustCompile(`^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$`)

func newStructConverter[T any](s csvSettings, keys []string, row *rowSource, delimiter byte) func() (T, error) {
	decoder, setupErr := csvutil.NewDecoder(row, keys...)
	if setupErr != nil {
		return func() (value T, _ error) { return value, setupErr }
	}
	var doubt error
	decoder.Map = func(field, column string, zero any) string {
		switch t := reflect.TypeOf(zero); {
		case t == nil || t.Kind() != reflect.Float64 && t.Kind() != reflect.Float32:
		case s.decimal == ',' && strings.Contains(field, "."):
			doubt = fmt.Errorf("column %q: %.40q has a point, but the decimal mark is a comma; save numbers without grouping", column, field)
		case s.decimal == ',':
			return strings.Replace(field, ",", ".", 1)
		case s.decimal == 0 && (strings.Contains(field, ",") || delimiter == ';' && maybeThousands.MatchString(field)):
			doubt = fmt.Errorf("column %q: %.40q may have a decimal mark or grouped digits; name the decimal mark, and save numbers without grouping", column, field)
		}
		return field
	}
	return func() (value T, err error) {
		doubt = nil
		if err = decoder.Decode(&value); doubt != nil {
			return value, doubt
		}
		if bad, ok := errors.AsType[*csvutil.DecodeError](err); ok {
			if mismatch, ok := errors.AsType[*csvutil.UnmarshalTypeError](err); ok {
				return value, fmt.Errorf("column %q: %.40q is not a valid %v", bad.Field, mismatch.Value, mismatch.Type)
			}
			return value, fmt.Errorf("column %q: %w", bad.Field, bad.Err)
		}
		return value, err
	}
}
