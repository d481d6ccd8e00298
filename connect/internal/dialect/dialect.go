// Package dialect is what package sqldb needs to know about one kind of database.
package dialect

import (
	"context"
	"database/sql"
	"strings"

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
)

func (k Kind) String() string {
	return [...]string{"Text", "Int", "Float", "Bool", "Bytes", "Decimal", "Time"}[k]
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

// Column describes a column that exists.
type Column struct {
	Name     string
	Type     string
	Required bool // an insert must give it a value
	MaxChars int  // 0 for no limit
}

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
	// KeyedTableSuffix ends the CREATE TABLE of a table with a primary key.
	KeyedTableSuffix string
	// LockRows ends a SELECT whose rows stay locked until the transaction ends.
	LockRows string
	// LockSchema, if set, is a statement that makes those who create tables take turns.
	LockSchema string
	// ColumnsQuery selects the fields of a Column for each column of the table named $1.
	ColumnsQuery string
	// Snapshot starts a transaction whose reads agree with each other.
	Snapshot sql.TxOptions

	// BeginWrite starts a transaction that lasts no longer than ctx.
	BeginWrite func(ctx context.Context) (*sql.Tx, error)
	// Evict, if set, ends the session that has the lane locked, if its client has been silent for too long.
	Evict func(ctx context.Context, lane txn.Lane) error
	// Holds reports whether a column of the declared type keeps every value of a kind as it is.
	Holds func(declared string, kind Kind) bool
	// Parameter is the placeholder of a statement's nth parameter, from 1.
	Parameter func(n int, kind Kind) string
	// Combine is the expression for the Sum, Min or Max of two others, passing over a NULL.
	Combine func(kind Kind, role Role, stored, added string) string
	// Mark marks an error that may pass as an outage, and explains those that need it.
	Mark func(err error) error
	// BadData reports whether err is the fault of the values written.
	BadData func(err error) bool
}

// Quote makes any name an identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// FormatDecimal keeps the zeros after the point, as NUMERIC does: 1.25 + 1.25 is 2.50.
func FormatDecimal(d decimal.Decimal) string { return d.StringFixed(max(-d.Exponent(), 0)) }

// NewDB checks a database's state and returns it as a *sqldb.DB, which is nil
// after an error. Package sqldb sets it, and so has no constructor to export.
var NewDB func(context.Context, *Database) (any, error)
