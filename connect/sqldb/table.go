package sqldb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
)

// table is what one component writes to a table. Each of its tasks has a copy.
type table struct {
	db        *DB
	name      string
	fields    []field
	keys      []int // indexes in fields
	latest    int   // likewise, or -1
	replaces  bool
	placed    bool
	inBatches bool // it is a committer's, not a Sink's
	topology  string
	component string
	tasks     int

	// These are set by prepare.
	found   dialect.Table
	plan    *aggregate.Plan
	bounded []int // the Sums that have a range
	// constrained is set if the database could refuse a tuple, and yet take a row in which it is combined with others.
	constrained bool
}

// reader makes a table's rows of tuples.
type reader[T any] struct {
	*table
	columns []Column[T]
	place   func(T) (major, minor int64)
}

// newReader checks what can be checked without the database.
func newReader[T any](db *DB, name string, columns []Column[T], task gale.Task) (*reader[T], error) {
	if db == nil {
		return nil, errors.New("sqldb: the DB is nil; get one from sqlite.Open or postgres.Open")
	}
	t := &table{db: db, name: name, latest: -1, topology: task.Topology, component: task.Component, tasks: task.Count}
	r := &reader[T]{table: t}
	mistakes := []error{db.checkName(name)}
	if schema, bare, dotted := strings.Cut(name, "."); dotted && db.checkName(schema) == nil && db.checkName(bare) == nil {
		mistakes = nil
	}
	keyed := slices.ContainsFunc(columns, func(c Column[T]) bool { return c.role == dialect.Key })
	for _, c := range columns {
		if c.place != nil {
			if t.placed {
				mistakes = append(mistakes, errors.New("a Place is given twice"))
			}
			r.place, t.placed = c.place, true
			continue
		}
		err := errors.Join(db.checkName(c.name), c.checkRole(keyed))
		switch {
		case c.value == nil && c.instant == nil && !c.count:
			err = errors.New("its function is nil")
		case slices.ContainsFunc(t.fields, func(f field) bool { return db.sameName(f.name, c.name) }):
			err = errors.New("it is given twice")
		case c.latest && (t.latest >= 0 || c.role != dialect.Replace):
			err = errors.New("only one column can be Latest, and it takes no other role")
		case c.latest:
			t.latest = len(t.fields)
		case c.role == dialect.Key:
			t.keys = append(t.keys, len(t.fields))
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("column %q: %w", c.name, err))
		}
		r.columns, t.fields, t.replaces = append(r.columns, c), append(t.fields, c.field), t.replaces || c.role == dialect.Replace
	}
	if len(t.fields) == 0 || len(t.fields) > db.d.MaxParameters {
		mistakes = append(mistakes, fmt.Errorf("%d columns are given, want 1 or more, within the database's limit", len(t.fields)))
	}
	return r, t.named(errors.Join(mistakes...))
}

func (t *table) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqldb: table %q: %w", t.name, err)
}

func (db *DB) checkName(name string) error {
	if name == "" || !isPlainText(name) || len(name) > db.d.MaxNameBytes {
		return fmt.Errorf("a name must be 1 to %d bytes of UTF-8, without NUL", db.d.MaxNameBytes)
	}
	return nil
}

func (db *DB) sameName(a, b string) bool {
	lowerASCII := func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}
	return a == b || db.d.FoldsNames && strings.Map(lowerASCII, a) == strings.Map(lowerASCII, b)
}

func (f *field) checkRole(keyed bool) error {
	switch {
	case f.count && (f.role != dialect.Sum || f.nullable):
		return errors.New("a Count takes no other role, and is never NULL")
	case !keyed && f.role != dialect.Plain:
		return errors.New("it combines the rows with one key, and there is no key; mark a column with Key")
	case keyed && f.role == dialect.Plain:
		return errors.New("it does not say what a second row with the same key does to it; add Sum, Min, Max or Replace")
	case f.role == dialect.Key && (f.nullable || f.kind == dialect.Float):
		return errors.New("a Key can be neither NULL nor a Float")
	case f.role == dialect.Sum && f.kind != dialect.Int && f.kind != dialect.Decimal:
		return fmt.Errorf("a %v has no exact Sum; use Int or Decimal", f.kind)
	}
	return nil
}

// read fills a row, whose values have their room, or says why the table cannot hold the tuple.
func (r *reader[T]) read(tuple T, row *aggregate.Row) error {
	d := r.db.d
	rowBytes, keyBytes := 0, 0
	for i := range r.columns {
		c, f, v := &r.columns[i], &r.fields[i], &row.Values[i]
		var err error
		switch {
		case c.count:
			*v = aggregate.Value{Number: 1}
		case c.nullable && c.isNull(tuple):
			*v = aggregate.Value{Null: true}
		case c.instant != nil:
			err = f.fitTime(c.instant(tuple), v)
		default:
			*v = c.value(tuple)
			err = f.fit(v, d.StrictText)
		}
		if err != nil {
			return r.named(fmt.Errorf("column %q: %w", f.name, err))
		}
		if rowBytes += len(v.Text); f.role == dialect.Key {
			keyBytes += len(v.Text)
		}
	}
	switch {
	case rowBytes > maxRowBytes:
		return r.named(fmt.Errorf("the row has %d bytes, and the limit is %d", rowBytes, maxRowBytes))
	case d.MaxKeyBytes > 0 && keyBytes > d.MaxKeyBytes:
		return r.named(fmt.Errorf("the key %s has %d bytes, and this database's index takes %d; shorten it, or use its hash", r.showKey(row.Values), keyBytes, d.MaxKeyBytes))
	}
	if r.placed {
		row.Place.Major, row.Place.Minor = r.place(tuple)
	}
	return nil
}

// rowOf returns a tuple as a row of its own.
func (r *reader[T]) rowOf(tuple T) (row, error) {
	own := row{table: r.table, Row: aggregate.Row{Values: make([]aggregate.Value, len(r.fields))}}
	err := r.read(tuple, &own.Row)
	if err == nil {
		var room [64]byte
		own.key = string(r.appendKey(room[:0], own.Values))
	}
	return own, err
}

func (t *table) appendKey(key []byte, values []aggregate.Value) []byte {
	for _, i := range t.keys {
		key = t.fields[i].compared().AppendKey(key, &values[i])
	}
	return key
}

func (t *table) showKey(values []aggregate.Value) string {
	var shown []string
	for _, i := range t.keys {
		shown = append(shown, excerpt(fmt.Sprint(t.fields[i].argument(&values[i]))))
	}
	return strings.Join(shown, ", ")
}
