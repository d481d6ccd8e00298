package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// table is what one component writes to a table. Each of its tasks has a copy.
type table struct {
	db        *DB
	name      string
	fields    []field
	keys      []int // indexes in fields
	replaces  bool
	component string
	tasks     int
}

// newTable checks what can be checked without the database.
func newTable[T any](db *DB, name string, columns []Column[T], task gale.Task) (*table, error) {
	if db == nil {
		return nil, errors.New("sqldb: the DB is nil; get one from sqlite.Open or postgres.Open")
	}
	t := &table{db: db, name: name, component: task.Component, tasks: task.Count}
	mistakes := []error{db.checkName(name)}
	for _, state := range stateTables {
		if strings.EqualFold(name, state.name) {
			mistakes = append(mistakes, errors.New("gale keeps its own state there; choose another name"))
		}
	}
	if len(columns) == 0 || len(columns) > db.d.MaxParameters {
		mistakes = append(mistakes, fmt.Errorf("%d columns are given, want 1 or more, within the database's limit", len(columns)))
	}
	keyed := slices.ContainsFunc(columns, func(c Column[T]) bool { return c.role == dialect.Key })
	for i, c := range columns {
		err := errors.Join(db.checkName(c.name), c.checkRole(keyed))
		if c.value == nil && !c.count {
			err = errors.New("its function is nil")
		}
		if slices.ContainsFunc(t.fields, func(f field) bool { return db.sameName(f.name, c.name) }) {
			err = errors.New("it is given twice")
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("column %q: %w", c.name, err))
		}
		if c.role == dialect.Key {
			t.keys = append(t.keys, i)
		}
		t.fields, t.replaces = append(t.fields, c.field), t.replaces || c.role == dialect.Replace
	}
	if t.replaces {
		if err := txn.NeedOneOwner(task); err != nil {
			mistakes = append(mistakes, fmt.Errorf("a column has Replace: %w", err))
		}
	}
	return t, t.named(errors.Join(mistakes...))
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

const outagePause = 500 * time.Millisecond

// prepare creates the table if it is missing, and checks it. It waits out an outage.
func (t *table) prepare(task gale.Task) error {
	ctx := task.Context()
	for {
		err := t.ensure(ctx)
		if !errors.Is(err, gale.ErrOutage) {
			task.SetOutage(nil)
			return t.named(err)
		}
		task.SetOutage(err)
		if pause(ctx, outagePause) != nil {
			return t.named(err)
		}
	}
}

func (t *table) ensure(ctx context.Context) error {
	db := t.db
	return db.write(ctx, func(tx *sql.Tx) error {
		if err := db.lockSchema(ctx, tx); err != nil {
			return err
		}
		existing, err := db.columnsOf(ctx, tx, t.name)
		if err != nil {
			return err
		}
		if len(existing) == 0 {
			_, err := tx.ExecContext(ctx, t.createStatement())
			return err
		}
		if err := t.match(existing); err != nil {
			return err
		}
		// Planning the statement shows whether the key has its unique index.
		rows, err := tx.QueryContext(ctx, "EXPLAIN "+t.insertStatement(1), make([]any, len(t.fields))...)
		if err == nil {
			err = errors.Join(rows.Close(), rows.Err())
		}
		if err != nil && strings.Contains(err.Error(), "ON CONFLICT") {
			return fmt.Errorf("it needs a primary key or a unique index on exactly (%s): %w", t.keyList(), err)
		}
		return err
	})
}

// match checks that the table which exists takes our rows as they are.
func (t *table) match(existing []dialect.Column) error {
	var mistakes []error
	for i := range t.fields {
		f := &t.fields[i]
		at := slices.IndexFunc(existing, func(c dialect.Column) bool { return t.db.sameName(c.Name, f.name) })
		switch {
		case at < 0:
			mistakes = append(mistakes, fmt.Errorf("it has no column %q; add one of type %s", f.name, t.db.d.Types[f.kind]))
		case !t.db.d.Holds(existing[at].Type, f.kind):
			mistakes = append(mistakes, fmt.Errorf("its column %q has the type %s, which could change a %v or lose digits of it; make it %s",
				f.name, existing[at].Type, f.kind, t.db.d.Types[f.kind]))
		default:
			f.maxChars = existing[at].MaxChars
		}
	}
	for _, c := range existing {
		if c.Required && !slices.ContainsFunc(t.fields, func(f field) bool { return t.db.sameName(c.Name, f.name) }) {
			mistakes = append(mistakes, fmt.Errorf("its column %q is NOT NULL and gets no value; give it one, or a default", c.Name))
		}
	}
	return errors.Join(mistakes...)
}

// checkRow says why the database cannot hold a row.
func (t *table) checkRow(cells []cell) error {
	d := t.db.d
	rowBytes, keyBytes := 0, 0
	for i := range t.fields {
		f, c := &t.fields[i], &cells[i]
		if err := f.check(c, d.StrictText); err != nil {
			return t.named(fmt.Errorf("column %q: %w", f.name, err))
		}
		if rowBytes += len(c.text); f.role == dialect.Key {
			keyBytes += len(c.text)
		}
	}
	switch {
	case rowBytes > maxRowBytes:
		return t.named(fmt.Errorf("the row has %d bytes, and the limit is %d", rowBytes, maxRowBytes))
	case d.MaxKeyBytes > 0 && keyBytes > d.MaxKeyBytes:
		return t.named(fmt.Errorf("the key %s has %d bytes, and this database's index takes %d; shorten it, or use its hash", t.showKey(cells), keyBytes, d.MaxKeyBytes))
	}
	return nil
}

func (t *table) appendKey(key []byte, cells []cell) []byte {
	for _, i := range t.keys {
		key = t.fields[i].appendKey(key, &cells[i])
	}
	return key
}

func (t *table) showKey(cells []cell) string {
	var values []string
	for _, i := range t.keys {
		values = append(values, excerpt(fmt.Sprint(t.fields[i].argument(&cells[i]))))
	}
	return strings.Join(values, ", ")
}

// mergeRow combines a later row into an earlier one with the same key.
func (t *table) mergeRow(into, later []cell) error {
	for i := range t.fields {
		if err := t.fields[i].merge(&into[i], &later[i]); err != nil {
			return fmt.Errorf("column %q, key %s: %w", t.fields[i].name, t.showKey(into), err)
		}
	}
	return nil
}
