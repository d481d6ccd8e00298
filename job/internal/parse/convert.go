// Package parse turns text into typed values. It remembers nothing from one record
// to the next. What could be read in two ways is refused, with the setting that decides it.
package parse

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/internal/number"
	"github.com/gale/gale/job/internal/record"
)

// Options is what a job says of its numbers and times.
type Options struct {
	// Written takes numbers as people write them. Otherwise they must be plain.
	Written     bool
	DecimalMark string
	Currency    string // as package number spells it
	TimeFormat  string
	DateOrder   string
	Zone        *time.Location
	LastDate    time.Time // the latest that a time with no year may have, as a wall clock in UTC
}

// Layout is what a record's source says of them. The job's options outrank it.
type Layout struct {
	cell.Notation
	Stored int64 // when the record was last written, in Unix nanoseconds; 0 if that is not known
}

// Converter gives values their fields' types. It is safe for concurrent use.
type Converter struct {
	options Options
	fields  []record.Field
	keys    []string // folded names
	usual   []usual
}

// NewConverter returns a converter to fields.
func NewConverter(fields []record.Field, options Options) *Converter {
	c := &Converter{options: options, fields: fields}
	for _, f := range fields {
		c.keys, c.usual = append(c.keys, cell.Fold(f.Name)), append(c.usual, options.usualFor(f.Type))
	}
	return c
}

// Convert changes values, one for each field, in place.
func (c *Converter) Convert(values []record.Value, layout *Layout) error {
	for i, usual := range c.usual {
		v, to := &values[i], c.fields[i].Type
		if v.Type == to {
			continue
		}
		if n, ok := usual.read(v.Text); ok && v.Type.Textual() {
			v.Type, v.Number, v.Text = to, n, ""
		} else if err := c.convert(values, i, layout); err != nil {
			return err
		}
	}
	return nil
}

func (c *Converter) convert(values []record.Value, i int, layout *Layout) (err error) {
	f, v := &c.fields[i], values[i]
	absent := v.Type == record.Text && f.Type != record.Text && f.Type != record.Any && standsForNull(v.Text)
	if absent {
		values[i] = record.Value{}
	} else if values[i], err = c.options.convert(v, f.Type, layout, c.keys[i]); err != nil {
		return fmt.Errorf("field %q: %w", f.Name, err)
	}
	switch {
	case f.Optional || !values[i].IsNull():
		return nil
	case absent:
		return fmt.Errorf(`field %q is %q, which is no %v; if it may be null, give it the type "%[3]v?"`, f.Name, v.Text, f.Type)
	}
	return fmt.Errorf(`field %q is missing or empty; check its name, and if only some records lack it, give it the type "%v?"`, f.Name, f.Type)
}

// standsForNull knows how databases, statistics programs and servers write that there is no value.
func standsForNull(text string) bool {
	switch strings.TrimSpace(text) {
	case "NULL", "Null", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", `\N`, "-":
		return true
	}
	return false
}

// To converts one value. A number must be plain.
func To(v record.Value, to record.Type) (record.Value, error) {
	return new(Options).convert(v, to, new(Layout), "")
}

func (o *Options) convert(v record.Value, to record.Type, layout *Layout, key string) (result record.Value, err error) {
	switch {
	case v.IsNull() || v.Type == to || to == record.Any:
		return v, nil
	case to == record.Text:
		return record.OfText(v.String()), nil
	}
	text := strings.TrimSpace(v.String())
	switch {
	case text == "":
	case to == record.Time:
		var t time.Time
		t, err = o.time(text, layout)
		result = record.OfTime(t)
	case to == record.Bool:
		result, err = truth(text)
	case o.Currency != "" && layout.Currencies[key] != "" && !number.Agree(layout.Currencies[key], o.Currency):
		// A dead letter that is tried again must not join the totals of another currency.
		err = fmt.Errorf("is from input whose amounts were read as %s, and currency is now %s; set it back, or start over", layout.Currencies[key], o.Currency)
	case o.Written && v.Type == record.Text && !number.Digits(text): // JSON has one way to write a number
		notation := number.Notation{Mark: cmp.Or(o.DecimalMark, layout.DecimalMark), Fixed: o.DecimalMark != "", Currency: cmp.Or(o.Currency, layout.Currencies[key])}
		var plain string
		if plain, err = notation.Read(text, to == record.Int); err == nil {
			result, err = plainNumber(plain, to)
		}
	default:
		if result, err = plainNumber(text, to); errors.Is(err, number.ErrNotNumber) && v.Type == record.Text {
			if _, _, written := number.Inspect(text); written {
				err = errors.New("is not a plain number; if this input writes numbers as people do, set decimal_mark, and currency if it has one")
			}
		}
	}
	if err != nil {
		return record.Value{}, fmt.Errorf("%.60q %w", text, err)
	}
	return result, nil
}

func plainNumber(text string, to record.Type) (record.Value, error) {
	whole, fraction, found := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	switch usual := number.Digits(whole) && (!found || number.Digits(fraction)); {
	case usual && to == record.Int && !found:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return record.OfInt(n), nil
		}
	case usual && to == record.Decimal && len(text) <= record.MaxDigits && (whole[0] != '0' || whole == "0" && text[0] != '-'):
		return record.Value{Type: record.Decimal, Text: text}, nil // as OfDecimal would write it
	}
	if !number.Plain(text) {
		return record.Value{}, number.ErrNotNumber
	}
	d, _ := decimal.NewFromString(text) // it takes all that is plain
	v, err := record.OfDecimal(d)
	switch {
	case err != nil:
		return v, fmt.Errorf("is too long: %w", err)
	case to == record.Decimal:
		return v, nil
	case !d.IsInteger():
		return v, errors.New("is not a whole number; use the type decimal, or round it")
	case !d.BigInt().IsInt64():
		return v, errors.New("overflows an integer of 64 bits; use the type decimal")
	}
	return record.OfInt(d.IntPart()), nil
}

func truth(text string) (record.Value, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "t", "1":
		return record.OfBool(true), nil
	case "false", "no", "n", "f", "0":
		return record.OfBool(false), nil
	}
	return record.Value{}, errors.New("is neither true nor false")
}
