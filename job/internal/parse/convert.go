// Package parse turns text into typed values. What could be read in two ways is
// refused, with the setting that decides it.
package parse

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/job/internal/record"
)

// Options says how numbers and times are written.
type Options struct {
	DecimalMark string
	Currency    string
	TimeFormat  string
	DateOrder   string
	Zone        *time.Location
}

// Converter gives the values of one task their fields' types.
type Converter struct {
	// DoubtPoint says that the input may come from where 1.234 is a thousand and more.
	DoubtPoint bool

	options Options
	fields  []record.Field
	numbers []numbers
}

// NewConverter returns a converter to fields.
func NewConverter(fields []record.Field, options Options) *Converter {
	c := &Converter{options: options, fields: fields, numbers: make([]numbers, len(fields))}
	for i := range c.numbers {
		c.numbers[i] = numbers{mark: options.DecimalMark, currency: options.Currency}
	}
	return c
}

// NextFile forgets how the last file wrote its numbers.
func (c *Converter) NextFile() {
	for i := range c.numbers {
		c.numbers[i].sawComma, c.numbers[i].tookPoint = false, false
	}
}

// Convert changes values, one for each field, in place.
func (c *Converter) Convert(values []record.Value) error {
	for i, f := range c.fields {
		v, err := c.options.convert(values[i], f.Type, &c.numbers[i], c.DoubtPoint)
		if err != nil {
			return fmt.Errorf("field %q: %w", f.Name, err)
		}
		if v.IsNull() && !f.Optional {
			return fmt.Errorf(`field %q is missing or empty; if it may be, give it the type "%v?"`, f.Name, f.Type)
		}
		values[i] = v
	}
	return nil
}

// To converts one value, whose decimal mark is a point.
func To(v record.Value, to record.Type) (record.Value, error) {
	return new(Options).convert(v, to, nil, false)
}

func (o *Options) convert(v record.Value, to record.Type, n *numbers, doubtPoint bool) (result record.Value, err error) {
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
		t, err = o.time(text)
		result = record.OfTime(t)
	case to == record.Bool:
		result, err = truth(text)
	default:
		if v.Type != record.Text {
			n = nil // JSON has one way to write a number
		}
		result, err = number(text, to, n, doubtPoint)
	}
	if err != nil {
		return record.Value{}, fmt.Errorf("%.60q %w", text, err)
	}
	return result, nil
}

func number(text string, to record.Type, n *numbers, doubtPoint bool) (record.Value, error) {
	if to == record.Int {
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return record.OfInt(whole), nil
		}
	}
	var d decimal.Decimal
	var err error
	if n == nil {
		d, err = strictNumber(text)
	} else {
		d, err = n.read(text, doubtPoint || to == record.Int) // 1.000 is more likely a thousand than one
	}
	if err != nil {
		return record.Value{}, err
	}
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
