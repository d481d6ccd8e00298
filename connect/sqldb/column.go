package sqldb

import (
	"math"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
)

// Column names a column of a table, and says how to get its value from a tuple.
// The function that does so is called by several tasks at once.
//
// In an [Upsert] each column also has a role, given by one of the methods Key,
// Sum, Min, Max, Replace and Latest. Methods return a changed copy.
type Column[T any] struct {
	field
	value   func(T) aggregate.Value // nil in a Count, a Time and a Place
	text    func(T) string
	instant func(T) time.Time
	place   func(T) (major, minor int64)
	isNull  func(T) bool
}

func newColumn[T, V any](name string, kind dialect.Kind, value func(T) V, convert func(V) aggregate.Value) Column[T] {
	c := Column[T]{field: field{name: name, kind: kind}}
	if value != nil {
		c.value = func(tuple T) aggregate.Value { return convert(value(tuple)) }
	}
	return c
}

// Text is a column of strings. They compare by their bytes. PostgreSQL holds
// only valid UTF-8 without NUL; for anything else use [Bytes].
func Text[T any](name string, value func(T) string) Column[T] {
	c := newColumn(name, dialect.Text, value, func(s string) aggregate.Value { return aggregate.Value{Text: s} })
	c.text = value
	return c
}

// Bytes is a column of byte strings. A nil slice is an empty one.
func Bytes[T any](name string, value func(T) []byte) Column[T] {
	return newColumn(name, dialect.Bytes, value, func(b []byte) aggregate.Value { return aggregate.Value{Text: string(b)} })
}

// Int is a column of integers. A tuple that would make a sum overflow is refused.
func Int[T any](name string, value func(T) int64) Column[T] {
	return newColumn(name, dialect.Int, value, func(n int64) aggregate.Value { return aggregate.Value{Number: n} })
}

// Decimal is a column of exact numbers, with up to 1,000 digits on either side
// of the point: NUMERIC on PostgreSQL, and text on SQLite.
func Decimal[T any](name string, value func(T) decimal.Decimal) Column[T] {
	return newColumn(name, dialect.Decimal, value, func(d decimal.Decimal) aggregate.Value { return aggregate.Value{Decimal: d} })
}

// Float is a column of floating-point numbers other than NaN. It can be neither
// a Key nor a Sum, whose result would depend on how the batches fall.
func Float[T any](name string, value func(T) float64) Column[T] {
	return newColumn(name, dialect.Float, value, func(f float64) aggregate.Value { return aggregate.Value{Number: int64(math.Float64bits(f))} })
}

// Bool is a column of truth values, which on SQLite are 0 and 1.
func Bool[T any](name string, value func(T) bool) Column[T] {
	return newColumn(name, dialect.Bool, value, func(b bool) aggregate.Value {
		if b {
			return aggregate.Value{Number: 1}
		}
		return aggregate.Value{}
	})
}

// Time is a column of instants in the years 1 to 9999, cut to the microsecond:
// TIMESTAMPTZ on PostgreSQL, and on SQLite text such as 2026-01-31T09:05:00.000000Z.
func Time[T any](name string, value func(T) time.Time) Column[T] {
	return Column[T]{field: field{name: name, kind: dialect.Time}, instant: value}
}

// Bucket is a column of the times at which spans such as hours or days begin,
// given in RFC 3339, as 2026-01-31T09:00:00Z or 2026-04-01T00:00:00+09:00. It is
// TIMESTAMPTZ on PostgreSQL. SQLite, and a text column that exists, hold the text as given.
func Bucket[T any](name string, value func(T) string) Column[T] {
	c := Text(name, value)
	c.kind = dialect.Bucket
	return c
}

// Place is given among the columns, but is not stored. It tells each tuple's
// place in the source's order, by major and then by minor, such as a file's number
// and a line's. Replace then keeps the last in that order, however the tuples arrive,
// and where tuples cannot all be written, the earlier ones are.
//
// A committer compares places within a batch, and a later batch is later. A [Sink]
// compares them throughout a run.
func Place[T any](place func(T) (major, minor int64)) Column[T] { return Column[T]{place: place} }

// Count is a column that counts the tuples with each key. It takes no other role.
func Count[T any](name string) Column[T] {
	return Column[T]{field: field{name: name, kind: dialect.Int, role: dialect.Sum, count: true}}
}

// Key makes the column part of the key, by which tuples find their row.
func (c Column[T]) Key() Column[T] { c.role = dialect.Key; return c }

// Sum makes an [Int] or a [Decimal] the sum of the values with each key.
func (c Column[T]) Sum() Column[T] { c.role = dialect.Sum; return c }

// Min makes the column the least of the values with each key.
func (c Column[T]) Min() Column[T] { c.role = dialect.Min; return c }

// Max makes the column the greatest of the values with each key.
func (c Column[T]) Max() Column[T] { c.role = dialect.Max; return c }

// Replace makes the column the value of each key's last tuple. [Column.Latest] or
// a [Place] says which that is. Without them it is the last to arrive, so the wiring
// must keep the source's order, with one owner per key: see [txn.NeedOneOwner].
func (c Column[T]) Replace() Column[T] { c.role = dialect.Replace; return c }

// Latest makes the column decide which tuple is a key's latest: the one in which
// it is greatest, across batches, partitions and runs. It and the columns with
// Replace hold that tuple's values. NULL is least, and among equals the [Place]
// decides, or else the arrival. A table has at most one such column.
func (c Column[T]) Latest() Column[T] { c.role, c.latest = dialect.Replace, true; return c }

// NullIf makes the value NULL in the tuples for which isNull is true. Sum, Min
// and Max pass over a NULL. A Key cannot have one.
func (c Column[T]) NullIf(isNull func(T) bool) Column[T] {
	c.isNull, c.nullable = isNull, isNull != nil
	return c
}
