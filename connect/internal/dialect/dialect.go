// Package dialect is what package sqldb needs to know about one kind of database.
package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/txn"
)

// Kind is the Go type of a column's values.
type Kind uint8

// The kinds.
const (
	Text Kind = iota
	Int
	Float
	Bool
	Bytes
	Decimal
	Time
	Bucket // a Time that is given as text
)

func (k Kind) String() string {
	return [...]string{"Text", "Int", "Float", "Bool", "Bytes", "Decimal", "Time", "Bucket"}[k]
}

// Role is what a column does when two rows have the same key.
type Role uint8

// The roles. A table without a key has only Plain columns.
const (
	Plain Role = iota
	Key
	Sum
	Min
	Max
	Replace
)

// Table describes a table, which may be missing.
type Table struct {
	Name    string // without its schema
	SQL     string // its name in a statement
	Columns []Column
	// Parents are the names of the tables that its foreign keys refer to.
	Parents           []string
	Unlogged, Foreign bool // of itself or a partition
	// CheckAtOnce and CheckLater, if set, end in a semicolon. Between them, the
	// constraints that would wait for the commit judge each statement.
	CheckAtOnce, CheckLater string
}

// Exists reports whether the table was found.
func (t Table) Exists() bool { return len(t.Columns) > 0 }

// Column describes a column that exists.
type Column struct {
	Name     string
	Type     string // for a domain, its base
	Enum     bool
	NotNull  bool
	Required bool // an insert must give it a value
	Checked  bool // a CHECK, a domain or an enum may refuse a value
	Linked   bool // it is in a foreign key or a unique index
	Indexed  bool
	Lax      bool // a unique index on it takes different texts to be equal
}

// Form is how a column keeps the values of a kind.
type Form struct {
	// Parameter is the type of a statement's parameter, where the database wants one.
	Parameter string
	// Refuses has the roles for which the type is not exact.
	Refuses  []Role
	MaxChars int // 0 for no limit
	// Canonical, if set, returns the one spelling of a text's value, or false if the type would not keep it.
	Canonical func(string) (string, bool)
	Range     *Range // nil for no limit
	Float     bool   // an Int or a Decimal becomes the nearest floating-point number
	// Step is the precision of a type for times, up to Day.
	Step time.Duration
}

// Day is the Step of a date.
const Day = 24 * time.Hour

// Range is the numbers that a type holds.
type Range struct {
	Least, Most decimal.Decimal
	Scale       int32 // digits after the point
}

// IntRange is the range of an integer with that many bits.
func IntRange(bits int) *Range {
	least := int64(-1) << (bits - 1)
	return &Range{Least: decimal.NewFromInt(least), Most: decimal.NewFromInt(^least)}
}

// Has reports whether a number lies between the range's ends.
func (r *Range) Has(d decimal.Decimal) bool { return d.Cmp(r.Least) >= 0 && d.Cmp(r.Most) <= 0 }

// Querier is a pool or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Database is an open pool, with its ways and limits.
type Database struct {
	// Name begins error messages. It holds no secret.
	Name     string
	Pool     *sql.DB
	ReadOnly bool

	OneWriter     bool // a writing transaction locks the whole database
	FoldsNames    bool // names that differ in letter case are the same
	StrictText    bool // text must be UTF-8 without NUL
	MaxNameBytes  int
	MaxKeyBytes   int
	MaxParameters int

	// Types are those of the columns in a new table.
	Types map[Kind]string
	// OrFail follows INSERT where an error dooms the transaction, so that the server need not be able to undo the statement alone.
	OrFail string
	// KeyedTableSuffix ends the CREATE TABLE of a table with a primary key.
	KeyedTableSuffix string
	// Uncompressed, if set, is the format of a statement that has a table's column stored as it is given.
	Uncompressed string
	// LockRows ends a SELECT whose rows stay locked until the transaction ends.
	LockRows string
	// LockSchema, if set, is a statement that makes those who create tables take turns.
	LockSchema string
	// LockName and ShareName, if set, are statements that lock the text $1 until the transaction ends, alone or with others.
	LockName, ShareName string

	// Find looks a table up. The name is taken whole if a table has it, or no
	// schema is named as its part before the first dot.
	Find func(ctx context.Context, q Querier, name string) (Table, error)
	// NumericView, if set, makes a view that shows columns of decimals as numbers, and returns its name.
	NumericView func(ctx context.Context, q Querier, table Table, decimals []string) (string, error)
	// BeginRead starts a transaction whose reads agree with each other.
	BeginRead func(ctx context.Context) (*sql.Tx, error)
	// BeginWrite starts a transaction that lasts no longer than ctx.
	BeginWrite func(ctx context.Context) (*sql.Tx, error)
	// Evict, if set, ends the session that has the lane locked, if its client has been silent for too long.
	Evict func(ctx context.Context, lane txn.Lane) error
	// FormOf says how a column keeps the values of a kind, or reports that it cannot.
	FormOf func(column Column, kind Kind) (Form, bool)
	// Rows is a query for n rows of parameters, which have the types given.
	Rows func(types []string, n int) string
	// Arrays, if set, makes a statement's arguments, one for each column, of values that
	// come row after row. Rows is then the same for any n.
	Arrays func(values []any, columns int) []any
	// BinaryArrays is like Arrays, for columns that are all of the Types of Int and Bytes. It is much cheaper for long values.
	BinaryArrays func(values []any, types []string) []any
	// Combine is the expression for the Sum, Min or Max of two others, passing over a NULL. Of equals it is the first.
	Combine func(kind Kind, role Role, stored, added string) string
	// Literal is the expression for a column's value in a form that, given back as a parameter, stores the same.
	Literal func(value string, column Column) string
	// Spell is the expression for one text that is the same for two rows only if these columns are.
	Spell func(columns []Column) string
	// Before is the format of the condition that a column's time is before $1, in seconds since 1970.
	Before string
	// Remove deletes, of the rows with each spelling, as many as counts says, or all if there are fewer.
	Remove func(ctx context.Context, q Querier, table Table, spelling string, counts map[string]int) error
	// Mark marks an error that may pass as an outage, and explains those that need it.
	Mark func(err error) error
	// BadData reports whether err is the fault of the values written.
	BadData func(err error) bool
}

// Quote makes any name an identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// FormatDecimal keeps the zeros after the point, as NUMERIC does: 1.25 + 1.25 is 2.50.
func FormatDecimal(d decimal.Decimal) string { return d.StringFixed(max(-d.Exponent(), 0)) }

// Select scans each row of a query into a new V, whose fields are listed by a function.
func Select[V any](ctx context.Context, q Querier, fields func(*V) []any, statement string, args ...any) (all []V, _ error) {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var v V
		if err := rows.Scan(fields(&v)...); err != nil {
			return nil, cmp.Or(rows.Err(), error(&ScanError{err}))
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// ScanError is the error for a stored value that is not of the type wanted.
type ScanError struct{ error }

// Fields lists a Column's fields for Select, in their order.
func (c *Column) Fields() []any {
	return []any{&c.Name, &c.Type, &c.Enum, &c.NotNull, &c.Required, &c.Checked, &c.Linked, &c.Indexed, &c.Lax}
}

// One lists the only field of a single value, for Select.
func One[V any](v *V) []any { return []any{v} }
