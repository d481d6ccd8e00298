package file

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jszwec/csvutil"

	"github.com/gale/gale/connect/file/internal/table"
	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/internal/number"
)

// CSVOption is a setting for [CSV].
type CSVOption func(*csvSettings)

type csvSettings struct {
	search    table.Search
	delimiter rune
	decimal   rune
	formulas  bool
	totals    bool
}

// Delimiter sets what separates the fields: '\t' for TSV, or ' ' for any run of
// spaces. Otherwise a comma is written, and each file's is found by its header.
func Delimiter(r rune) CSVOption { return func(s *csvSettings) { s.delimiter = r } }

// Columns names the columns that a header must have; for a struct the default is
// all its fields. For a map or a [Row], it also gives the columns to write, in order.
func Columns(names ...string) CSVOption {
	return func(s *csvSettings) { s.search.Columns = slices.Clone(names) }
}

// OptionalColumns names those of the [Columns] that a file may lack.
func OptionalColumns(names ...string) CSVOption { return marking(table.Optional, names) }

// NumberColumns names the columns of a [Row] that hold numbers, which show a
// file's decimal mark and currency. A struct's are known by their types.
func NumberColumns(names ...string) CSVOption { return marking(table.Number, names) }

// DateColumns names the columns of a [Row] that hold dates, which show whether a file puts the day first.
func DateColumns(names ...string) CSVOption { return marking(table.Date, names) }

func marking(kind table.Kind, names []string) CSVOption {
	return func(s *csvSettings) { s.search.Mark(kind, names...) }
}

// NoHeader reads files that have no header, and just the [Columns], in their order.
func NoHeader() CSVOption { return func(s *csvSettings) { s.search.NoHeader = true } }

// Quotes says how the files that are read write a quote inside a quoted field:
// "doubled" or after a "backslash"; or "none", if they quote no field. Then no
// other way is tried, and lines inside quotes are never taken for rows.
func Quotes(style string) CSVOption { return func(s *csvSettings) { s.search.Quotes = style } }

// DecimalMark says whether the numbers read into a struct have a '.' or a ','
// before the fraction. Without it, one such as 1,234 is refused unless its file's other numbers decide.
func DecimalMark(r rune) CSVOption { return func(s *csvSettings) { s.decimal = r } }

// Currency names the one currency that amounts may be in, by sign or code.
// Otherwise it is the first that a column shows, in any of the files.
func Currency(name string) CSVOption {
	return func(s *csvSettings) { s.search.Currency = number.Currency(name) }
}

// KeepTotals reads a row such as "Total,40.00" like any other. Otherwise it is a dead letter.
func KeepTotals() CSVOption { return func(s *csvSettings) { s.totals = true } }

// KeepFormulas writes fields as they are. Otherwise an apostrophe is put before
// one that a spreadsheet would run as a formula.
func KeepFormulas() CSVOption { return func(s *csvSettings) { s.formulas = true } }

// Row is a row of a table whose columns are known only at run time.
type Row struct {
	Fields    []string `json:"fields"` // one for each of the [Columns], in their order
	Delimiter rune     `json:"-"`      // of the file that it was read from
	// Notation is a JSON object with what the file's [NumberColumns] and [DateColumns]
	// have shown: "decimal_mark", "date_order", and "currencies" by column.
	Notation string `json:"-" gale:"local"`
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
	search := &s.search
	fields := search.Columns
	var err error
	switch t := reflect.TypeFor[T](); {
	case s.delimiter != 0 && !strings.ContainsRune(cell.Delimiters, s.delimiter):
		err = fmt.Errorf("%q cannot be a delimiter; use a tab, a space or one of , ; | : ^ ~ #", s.delimiter)
	case s.decimal != 0 && s.decimal != '.' && s.decimal != ',':
		err = fmt.Errorf("the decimal mark is %q, want '.' or ','", s.decimal)
	case !slices.Contains([]string{"", cell.Doubled, cell.Backslash, cell.None}, search.Quotes):
		err = fmt.Errorf(`the quotes are %q, want "doubled", "backslash" or "none"`, search.Quotes)
	case len(fields) == 0 && (t == reflect.TypeFor[Row]() || search.NoHeader && t.Kind() != reflect.Struct):
		err = errors.New("a Row, or a file with no header, needs its columns; name them with Columns")
	case t == reflect.TypeFor[Row](), t == reflect.TypeFor[map[string]string]():
	case t.Kind() != reflect.Struct:
		err = fmt.Errorf("a CSV row cannot be a %v; use a struct or map[string]string", t)
	default:
		if fields, err = csvutil.Header(new(T), "csv"); err == nil && len(fields) == 0 {
			err = fmt.Errorf("%v has no exported fields to hold a CSV row", t)
		}
		if search.Columns == nil {
			search.Columns = fields
		}
		for _, f := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(f.Tag.Get("csv"), ","); holdsNumber(f.Type) {
				search.Mark(table.Number, cmp.Or(name, f.Name))
			}
		}
	}
	search.Delimiter = byte(s.delimiter)
	search.Mark(table.Wanted, search.Columns...)
	return Format[T]{
		err: err, concurrent: !readsItself(reflect.TypeFor[T](), map[reflect.Type]bool{}),
		framing:   framing{table: search},
		newParser: func(layout table.Layout) parser[T] { return newRowParser[T](&s, fields, search.Open(layout)) },
		newWriter: func() (writer[T], error) { return newRowWriter[T](s, fields) },
	}
}

// readsItself reports whether csvutil may call a method of the type or of a part, other than that of a time.
func readsItself(t reflect.Type, seen map[reflect.Type]bool) bool {
	switch p := reflect.PointerTo(t); {
	case seen[t] || t == reflect.TypeFor[time.Time]():
		return false
	case p.Implements(reflect.TypeFor[csvutil.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return true
	}
	if seen[t] = true; t.Kind() == reflect.Pointer {
		return readsItself(t.Elem(), seen)
	}
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return readsItself(f.Type, seen) })
}

// holdsNumber leaves out a type with methods, which may have its own way to be read.
func holdsNumber(t reflect.Type) bool {
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t != nil && t.Kind() >= reflect.Int && t.Kind() <= reflect.Float64 && reflect.PointerTo(t).NumMethod() == 0
}

// splitNumber finds what may be a decimal comma or a thousands separator outside quotes.
var splitNumber = regexp.MustCompile(`(^|,)[^,"0-9]{0,4}[0-9][0-9.]*,[0-9]`)

func newRowParser[T any](s *csvSettings, wanted []string, t *table.Table) parser[T] {
	// A header below the first may lack a column, or have one twice.
	places, misfit := make(map[string]int, len(t.Keys)), error(nil)
	for i, key := range t.Keys {
		if _, twice := places[key]; twice && s.search.Kinds[key]&table.Wanted != 0 {
			misfit = fmt.Errorf("the header above the row has the column %q twice; rename one", t.Header[i])
		}
		places[key] = i
	}
	for _, name := range s.search.Columns {
		if _, ok := places[cell.Fold(name)]; !ok && s.search.Kinds[cell.Fold(name)]&table.Optional == 0 {
			misfit = fmt.Errorf("the header above the row has no column %q", name)
		}
	}
	keys, order := slices.Clone(t.Keys), make([]int, len(wanted))
	for i, name := range wanted {
		at, ok := places[cell.Fold(name)]
		if order[i] = -1; ok {
			keys[at], order[i] = name, at
		}
	}
	var convert func(cells []string) (T, error)
	switch any(*new(T)).(type) {
	case Row:
		convert = any(newRowConverter(order, t)).(func([]string) (T, error))
	case map[string]string:
		convert = func(cells []string) (T, error) {
			byName := make(map[string]string, len(keys))
			for i, key := range keys {
				if key != "" {
					byName[key] = cells[i]
				}
			}
			return any(byName).(T), nil
		}
	default:
		convert = newStructConverter[T](s, keys, t)
	}
	return func(text string) (value T, err error) {
		cells, header, err := t.Split(text)
		switch {
		case err != nil:
			return value, err
		case header || cell.Filled(cells) == 0:
			return value, errNoRecord
		case misfit != nil:
			return value, misfit
		case !s.totals && table.Totals(cells):
			return value, errors.New("this is a row of totals, which would count the rows above it twice; if it is a record, set keep_totals (in Go, KeepTotals)")
		case !cell.Fits(cells, len(keys)):
			return value, fmt.Errorf("the row has %d fields and the header %d; a field that holds %q must be quoted", len(cells), len(keys), t.Delimiter)
		case len(cells) > len(t.Header) && t.Delimiter == ',' && splitNumber.MatchString(text):
			// The comma has pushed an empty last cell out of the row, and cut the number short.
			return value, fmt.Errorf("the row has %d fields and the others %d; quote a number that holds a comma, or remove the comma at the end", len(cells), len(t.Header))
		}
		return convert(cells[:len(keys)])
	}
}

func newRowConverter(order []int, t *table.Table) func([]string) (Row, error) {
	encoded, _ := json.Marshal(t.Notation) // it holds only strings
	notation := string(encoded)
	var spare []string
	return func(cells []string) (Row, error) {
		if len(spare) < len(order) {
			spare = make([]string, max(len(order), 512))
		}
		fields := spare[:len(order):len(order)]
		spare = spare[len(order):]
		for i, at := range order {
			if at >= 0 {
				fields[i] = cells[at]
			}
		}
		return Row{fields, rune(t.Delimiter), notation}, nil
	}
}

// rowSource hands csvutil one row at a time.
type rowSource struct{ fields []string }

func (r *rowSource) Read() ([]string, error) { return r.fields, nil }

func newStructConverter[T any](s *csvSettings, keys []string, t *table.Table) func([]string) (T, error) {
	row := new(rowSource)
	decoder, setupErr := csvutil.NewDecoder(row, keys...)
	if setupErr != nil {
		return func([]string) (value T, _ error) { return value, setupErr }
	}
	notations := map[string]number.Notation{}
	for i, key := range keys {
		n := number.Notation{Mark: t.DecimalMark, Currency: cmp.Or(s.search.Currency, t.Currencies[t.Keys[i]])}
		if s.decimal != 0 {
			n.Mark, n.Fixed = string(s.decimal), true
		}
		notations[key] = n
	}
	var refusal error
	decoder.Map = func(field, column string, zero any) string {
		kind := reflect.TypeOf(zero)
		if number.Digits(field) || !holdsNumber(kind) {
			return field
		}
		plain, err := notations[column].Read(field, kind.Kind() < reflect.Float32)
		if err != nil && !errors.Is(err, number.ErrNotNumber) { // csvutil knows NaN, and refuses the rest
			refusal = fmt.Errorf("column %q: %.40q %w", column, field, err)
		}
		return cmp.Or(plain, field)
	}
	return func(cells []string) (value T, err error) {
		row.fields, refusal = cells, nil
		if err = decoder.Decode(&value); refusal != nil {
			return value, refusal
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
