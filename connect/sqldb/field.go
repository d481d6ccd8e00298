package sqldb

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
)

// field is a column apart from the type of the tuples.
type field struct {
	name     string
	kind     dialect.Kind
	role     dialect.Role
	nullable bool
	count    bool
	latest   bool

	// These describe the column that exists.
	column      dialect.Column
	form        dialect.Form
	least, most int64   // the form's range, for an Int
	reach       float64 // its upper end, roughly
}

const (
	timeLayout = "2006-01-02T15:04:05.000000Z" // of fixed width, so that it sorts as text

	maxDecimalDigits = 1000
	// maxRowBytes stays under both databases' limit of 1 GB, even with a second copy of the row.
	maxRowBytes = 256 << 20
)

// held is the kind of the field's values once they are read.
func (f *field) held() dialect.Kind {
	switch {
	case f.kind != dialect.Bucket:
		return f.kind
	case f.form.Step > 0:
		return dialect.Time
	}
	return dialect.Text
}

// compared says how those values compare. A Bool is 0 or 1, and a Time its microseconds.
func (f *field) compared() aggregate.Kind {
	switch f.held() {
	case dialect.Text, dialect.Bytes:
		return aggregate.Text
	case dialect.Decimal:
		return aggregate.Decimal
	case dialect.Float:
		return aggregate.Float
	}
	return aggregate.Int
}

func (f *field) op() aggregate.Op {
	switch {
	case f.count:
		return aggregate.Count
	case f.latest:
		return aggregate.Latest
	}
	return map[dialect.Role]aggregate.Op{dialect.Sum: aggregate.Sum, dialect.Min: aggregate.Min, dialect.Max: aggregate.Max, dialect.Replace: aggregate.Replace}[f.role]
}

// fit puts a value in the form that the column keeps, or says why the column would change or refuse it.
func (f *field) fit(v *aggregate.Value, strictText bool) (err error) {
	switch f.kind {
	case dialect.Text:
		switch {
		case strictText && !isPlainText(v.Text):
			return fmt.Errorf("%s has a NUL or is not UTF-8, which this database's text cannot hold; clean it, or use sqldb.Bytes", excerpt(v.Text))
		case f.form.MaxChars > 0 && utf8.RuneCountInString(v.Text) > f.form.MaxChars:
			return fmt.Errorf("%s is longer than the column's %d characters", excerpt(v.Text), f.form.MaxChars)
		case f.form.Canonical != nil:
			text, ok := f.form.Canonical(v.Text)
			if !ok {
				return fmt.Errorf("%s is not a value that the type %s keeps as it is", excerpt(v.Text), f.column.Type)
			}
			v.Text = text
		}
	case dialect.Bucket:
		if f.held() == dialect.Time {
			t, err := time.Parse(time.RFC3339, v.Text)
			if err != nil {
				return fmt.Errorf("%s is no time in RFC 3339", excerpt(v.Text))
			}
			return f.fitTime(t, v)
		}
	case dialect.Float:
		if math.IsNaN(math.Float64frombits(uint64(v.Number))) {
			return errors.New("NaN is not stored; use NullIf to make it NULL")
		}
	case dialect.Int:
		if v.Number < f.least || v.Number > f.most {
			return fmt.Errorf("%d is out of the range of the type %s", v.Number, f.column.Type)
		}
	case dialect.Decimal:
		return f.fitDecimal(v)
	}
	return nil
}

func (f *field) fitDecimal(v *aggregate.Value) error {
	d, exponent := v.Decimal, int(v.Decimal.Exponent())
	switch limits := f.form.Range; {
	case exponent < -maxDecimalDigits || exponent+d.NumDigits() > maxDecimalDigits:
		return fmt.Errorf("the number has more than %d digits on one side of the point", maxDecimalDigits)
	case f.form.Float && math.IsInf(d.InexactFloat64(), 0), limits != nil && !limits.Has(d):
		return fmt.Errorf("%s is out of the range of the type %s", excerpt(d.String()), f.column.Type)
	case limits != nil && !d.Truncate(limits.Scale).Equal(d):
		return fmt.Errorf("%s would be rounded by the type %s; round it first, or give the column more digits", excerpt(d.String()), f.column.Type)
	}
	return nil
}

func (f *field) fitTime(t time.Time, v *aggregate.Value) error {
	if year := t.UTC().Year(); year < 1 || year > 9999 {
		return errors.New("the time is not within the years 1 to 9999")
	}
	// A date is that of a day's first instant in the time's own zone, which need not be midnight.
	if f.form.Step == dialect.Day && t.Add(-time.Microsecond).Day() != t.Day() {
		t = time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
	}
	if *v = (aggregate.Value{Number: t.UnixMicro()}); f.form.Step > time.Microsecond && v.Number%f.form.Step.Microseconds() != 0 {
		return fmt.Errorf("%s would be cut short by the type %s", t.Format(time.RFC3339Nano), f.column.Type)
	}
	return nil
}

// share says how much of the way from zero to the end of the column's range a value goes, at most.
func (f *field) share(v *aggregate.Value) float64 {
	if f.kind == dialect.Decimal && !v.Null {
		return math.Pow10(v.Decimal.NumDigits()+int(v.Decimal.Exponent())) / f.reach
	}
	return math.Abs(float64(v.Number)) / f.reach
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

// argument is the value as a driver takes it.
func (f *field) argument(v *aggregate.Value) any {
	switch kind := f.held(); {
	case v.Null:
		return nil
	case kind == dialect.Text:
		return v.Text
	case kind == dialect.Bytes:
		return append([]byte{}, v.Text...)
	case kind == dialect.Float:
		return math.Float64frombits(uint64(v.Number))
	case kind == dialect.Bool:
		return v.Number != 0
	case kind == dialect.Time:
		return time.UnixMicro(v.Number).UTC().Format(timeLayout)
	case kind == dialect.Int && f.form.Float:
		return float64(v.Number)
	case kind == dialect.Int:
		return v.Number
	case f.form.Float:
		return v.Decimal.InexactFloat64()
	case f.role == dialect.Key:
		return v.Decimal.String() // 1.5 and 1.50 are one key, also as text
	}
	return dialect.FormatDecimal(v.Decimal)
}
