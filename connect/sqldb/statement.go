package sqldb

import (
	"fmt"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/internal/dialect"
)

// manner has a row's departures from a plain insert or upsert.
type manner uint8

const (
	// blind is for a row combined in no known order. It is not written if a
	// stored sum is so far out that a tuple could have taken it out of range.
	blind manner = 1 << iota
	// stale leaves the columns with Replace as they are.
	stale
	// trial is for a tuple that is written as part of another row. It only has the table's checks applied to it.
	trial
	// update changes a row that exists. An upsert would apply a CHECK to the amount added, as well as to the sum.
	update
)

func (t *table) keyList() string {
	var names []string
	for _, i := range t.keys {
		names = append(names, dialect.Quote(t.fields[i].name))
	}
	return strings.Join(names, ", ")
}

func (t *table) createStatement() string {
	var parts []string
	for _, f := range t.fields {
		part := dialect.Quote(f.name) + " " + t.db.d.Types[f.kind]
		// Any other column may be given a NullIf later, and SQLite cannot drop the constraint.
		if f.role == dialect.Key || f.count {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	suffix := ""
	if len(t.keys) > 0 {
		parts, suffix = append(parts, "PRIMARY KEY ("+t.keyList()+")"), t.db.d.KeyedTableSuffix
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)%s", t.found.SQL, strings.Join(parts, ", "), suffix)
}

// source returns the columns' names, and a query for that many rows of parameters.
func (t *table) source(rows int) (names, query string) {
	var quoted, types []string
	for _, f := range t.fields {
		quoted, types = append(quoted, dialect.Quote(f.name)), append(types, f.form.Parameter)
	}
	return strings.Join(quoted, ", "), t.db.d.Rows(types, rows)
}

// byKey completes a statement that joins the table, as kept, to one row of parameters.
func (t *table) byKey(start string) string {
	var same []string
	for _, i := range t.keys {
		same = append(same, fmt.Sprintf("kept.%[1]s = excluded.%[1]s", dialect.Quote(t.fields[i].name)))
	}
	names, query := t.source(1)
	return fmt.Sprintf("WITH gale_row (%s) AS (%s) %s gale_row AS excluded WHERE %s", names, query, start, strings.Join(same, " AND "))
}

// statement writes that many rows, whose keys must differ.
func (t *table) statement(how manner, rows int) string {
	changes := t.changes(how)
	if how&update != 0 {
		return t.byKey(fmt.Sprintf("UPDATE %s AS kept SET %s FROM", t.found.SQL, changes))
	}
	names, query := t.source(rows)
	statement := fmt.Sprintf("INSERT INTO %s AS kept (%s) %s", t.found.SQL, names, query)
	switch {
	case len(t.keys) == 0:
		return statement
	case changes == "" || how&trial != 0:
		return fmt.Sprintf("%s ON CONFLICT (%s) DO NOTHING", statement, t.keyList())
	}
	statement = fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", statement, t.keyList(), changes)
	if how&blind != 0 {
		var calm []string
		for _, i := range t.bounded {
			half := t.fields[i].form.Range.Most.Div(decimal.NewFromInt(2)).Floor()
			calm = append(calm, fmt.Sprintf("coalesce(kept.%s, 0) BETWEEN -%[2]s AND %[2]s", dialect.Quote(t.fields[i].name), half))
		}
		statement += " WHERE " + strings.Join(calm, " AND ")
	}
	return statement
}

// changes is what a row, excluded, does to the stored one with its key.
func (t *table) changes(how manner) string {
	var changes []string
	for _, f := range t.fields {
		name := dialect.Quote(f.name)
		value := "excluded." + name
		switch {
		case f.role == dialect.Plain, f.role == dialect.Key, f.role == dialect.Replace && how&stale != 0:
			continue
		case f.role != dialect.Replace:
			value = t.combine(&f, f.role, "kept."+name, value)
		case t.latest >= 0:
			by := &t.fields[t.latest]
			kept, added := "kept."+dialect.Quote(by.name), "excluded."+dialect.Quote(by.name)
			value = fmt.Sprintf("CASE WHEN %s IS NULL OR %s = %s THEN %s ELSE kept.%s END", kept, t.combine(by, dialect.Max, added, kept), added, value, name)
		}
		changes = append(changes, name+" = "+value)
	}
	return strings.Join(changes, ", ")
}

func (t *table) combine(f *field, role dialect.Role, first, second string) string {
	if f.form.Float {
		return t.db.d.Combine(dialect.Float, role, first, second)
	}
	return t.db.d.Combine(f.held(), role, first, second)
}
