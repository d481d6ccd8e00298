// Package record is what the tuples of a job are made of. Names and types are
// settled when the job is loaded, so a record holds bare values in slots.
package record

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// Type is the type of a field or a value.
type Type uint8

// The types. Their numbers are part of the form in which records cross Kafka.
const (
	Null Type = iota
	Text
	Int
	Decimal
	Bool
	Time
	// Any is a field that takes whatever JSON has. Its strings are Text, and its other values Any.
	Any
)

// TypeNames has the name of each Type.
var TypeNames = []string{"null", "text", "int", "decimal", "bool", "time", "any"}

func (t Type) String() string { return TypeNames[t] }

// Numeric reports whether t is Int or Decimal.
func (t Type) Numeric() bool { return t == Int || t == Decimal }

// Textual reports whether the values of t can stand as text.
func (t Type) Textual() bool { return t == Text || t == Any }

// Value is a value of any type, unboxed. The zero Value is null.
type Value struct {
	Text   string // Text, a Decimal's digits, or Any's JSON
	Number int64  // Int, Bool, or a Time's microseconds
	Type   Type
}

// MaxDigits is the most digits that a Decimal has on either side of its point.
const MaxDigits = 1000

var (
	// ErrOverflow is the error of an Int that leaves its range.
	ErrOverflow = errors.New("integer overflow: the result does not fit in 64 bits; use the type decimal")
	errDigits   = fmt.Errorf("decimal overflow: the number has more than %d digits on one side of the point", MaxDigits)
)

// OfText returns a Text.
func OfText(s string) Value { return Value{Type: Text, Text: s} }

// OfInt returns an Int.
func OfInt(n int64) Value { return Value{Type: Int, Number: n} }

// OfBool returns a Bool.
func OfBool(b bool) Value {
	if b {
		return Value{Type: Bool, Number: 1}
	}
	return Value{Type: Bool}
}

// OfTime returns a Time, cut to the microsecond.
func OfTime(t time.Time) Value { return Value{Type: Time, Number: t.UnixMicro()} }

// OfDecimal returns a Decimal that keeps the trailing zeros of d.
func OfDecimal(d decimal.Decimal) (Value, error) {
	exponent := int(d.Exponent())
	if exponent < -MaxDigits || exponent+d.NumDigits() > MaxDigits {
		return Value{}, errDigits
	}
	return Value{Type: Decimal, Text: d.StringFixed(max(0, -d.Exponent()))}, nil
}

// IsNull reports whether there is no value.
func (v Value) IsNull() bool { return v.Type == Null }

// Decimal returns an Int or a Decimal as a decimal.
func (v Value) Decimal() decimal.Decimal {
	if v.Type != Decimal {
		return decimal.NewFromInt(v.Number)
	}
	d, _ := decimal.NewFromString(v.Text) // it was written by OfDecimal
	return d
}

// Time returns a Time, in UTC.
func (v Value) Time() time.Time { return time.UnixMicro(v.Number).UTC() }

// ShownIn returns a Time to the second, as a zone shows it. The zone may be nil, for UTC.
func (v Value) ShownIn(zone *time.Location) string {
	t := v.Time().In(cmp.Or(zone, time.UTC))
	if _, offset := t.Zone(); offset%60 != 0 { // as local mean times had, and RFC 3339 cannot say
		t = t.UTC()
	}
	return t.Format(time.RFC3339)
}

// String returns any value as text, and null as none.
func (v Value) String() string {
	switch v.Type {
	case Int:
		return strconv.FormatInt(v.Number, 10)
	case Bool:
		return strconv.FormatBool(v.Number != 0)
	case Time:
		return v.Time().Format(time.RFC3339Nano)
	}
	return v.Text
}

// Canonical is String, but the same for equal decimals such as 1.5 and 1.50.
func (v Value) Canonical() string {
	if v.Type == Decimal && strings.Contains(v.Text, ".") {
		return strings.TrimSuffix(strings.TrimRight(v.Text, "0"), ".")
	}
	return v.String()
}

// Compare orders two values of one type, or two numbers.
func Compare(a, b Value) int {
	switch {
	case a.Type == Decimal || b.Type == Decimal:
		return a.Decimal().Cmp(b.Decimal())
	case a.Type.Textual():
		return strings.Compare(a.Text, b.Text)
	}
	return cmp.Compare(a.Number, b.Number)
}

// AddInts adds two integers.
func AddInts(a, b int64) (int64, error) {
	if sum := a + b; (sum > a) == (b > 0) {
		return sum, nil
	}
	return 0, ErrOverflow
}
