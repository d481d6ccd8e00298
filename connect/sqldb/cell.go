package sqldb

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/internal/dialect"
)

// cell is a value of any kind, unboxed. Its field says which part is in use.
type cell struct {
	number  int64  // an Int, a Bool, a Float's bits or a Time's microseconds
	text    string // Text or Bytes
	decimal decimal.Decimal
	null    bool
}

const (
	noTime     = math.MinInt64
	timeLayout = "2006-01-02T15:04:05.000000Z" // of fixed width, so that it sorts as text

	maxDecimalDigits = 1000
	// maxRowBytes stays under both databases' limit of 1 GB, even with a second copy of the row.
	maxRowBytes = 256 << 20
)

func (c *cell) float() float64 { return math.Float64frombits(uint64(c.number)) }

// check says why the database cannot hold a value as it is.
func (f *field) check(c *cell, strictText bool) error {
	switch {
	case c.null:
	case f.kind == dialect.Text && strictText && !isPlainText(c.text):
		return fmt.Errorf("%s has a NUL or is not UTF-8, which this database's text cannot hold; clean it, or use sqldb.Bytes", excerpt(c.text))
	case f.maxChars > 0 && utf8.RuneCountInString(c.text) > f.maxChars:
		return fmt.Errorf("%s is longer than the column's %d characters", excerpt(c.text), f.maxChars)
	case f.kind == dialect.Float && math.IsNaN(c.float()):
		return errors.New("NaN is not stored; use NullIf to make it NULL")
	case f.kind == dialect.Time && c.number == noTime:
		return errors.New("the time is not within the years 1 to 9999")
	case f.kind == dialect.Decimal:
		if exponent := int(c.decimal.Exponent()); exponent < -maxDecimalDigits || exponent+c.decimal.NumDigits() > maxDecimalDigits {
			return fmt.Errorf("the number has more than %d digits on one side of the point", maxDecimalDigits)
		}
	}
	return nil
}

func isPlainText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// excerpt quotes the start of a value for an error.
func excerpt(s string) string {
	const shown = 60
	if utf8.RuneCountInString(s) > shown {
		return fmt.Sprintf("%.*q...", shown, s)
	}
	return fmt.Sprintf("%q", s)
}

var errOverflow = errors.New("the sum does not fit in 64 bits; make the column a Decimal")

// merge combines a later value into an earlier one.
func (f *field) merge(into, later *cell) error {
	switch {
	case f.role == dialect.Key:
	case f.role == dialect.Replace || into.null:
		*into = *later
	case later.null:
	case f.role == dialect.Sum && f.kind == dialect.Int:
		sum := into.number + later.number
		if (sum > into.number) != (later.number > 0) {
			return errOverflow
		}
		into.number = sum
	case f.role == dialect.Sum:
		into.decimal = into.decimal.Add(later.decimal)
	case f.role == dialect.Min && f.compare(later, into) < 0, f.role == dialect.Max && f.compare(later, into) > 0:
		*into = *later
	}
	return nil
}

func (f *field) compare(a, b *cell) int {
	switch f.kind {
	case dialect.Text, dialect.Bytes:
		return strings.Compare(a.text, b.text)
	case dialect.Decimal:
		return a.decimal.Cmp(b.decimal)
	case dialect.Float:
		return cmp.Compare(a.float(), b.float())
	default:
		return cmp.Compare(a.number, b.number)
	}
}

// appendKey adds a value to a key. Keys are equal only if all their values are,
// and sort as those do, decimals apart.
func (f *field) appendKey(key []byte, c *cell) []byte {
	text := c.text
	switch f.kind {
	case dialect.Text, dialect.Bytes:
	case dialect.Decimal:
		text = c.decimal.String()
	default:
		return binary.BigEndian.AppendUint64(key, uint64(c.number)^1<<63)
	}
	for {
		before, after, found := strings.Cut(text, "\x00")
		if key = append(key, before...); !found {
			return append(key, 0, 0)
		}
		key, text = append(key, 0, 1), after
	}
}

// argument is the value as a driver takes it.
func (f *field) argument(c *cell) any {
	if c.null {
		return nil
	}
	switch f.kind {
	case dialect.Text:
		return c.text
	case dialect.Bytes:
		return append([]byte{}, c.text...)
	case dialect.Float:
		return c.float()
	case dialect.Bool:
		return c.number != 0
	case dialect.Time:
		return time.UnixMicro(c.number).UTC().Format(timeLayout)
	case dialect.Decimal:
		if f.role == dialect.Key {
			return c.decimal.String() // 1.5 and 1.50 are one key, also as text
		}
		return dialect.FormatDecimal(c.decimal)
	default:
		return c.number
	}
}
