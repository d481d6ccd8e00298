package sqldb

import (
	"fmt"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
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
		if !f.nullable {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	suffix := ""
	if len(t.keys) > 0 {
		parts, suffix = append(parts, "PRIMARY KEY ("+t.keyList()+")"), t.db.d.KeyedTableSuffix
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)%s", dialect.Quote(t.name), strings.Join(parts, ", "), suffix)
}

// insertStatement writes that many rows, whose keys must differ.
func (t *table) insertStatement(rows int) string {
	d := t.db.d
	var names, updates []string
	for _, f := range t.fields {
		name := dialect.Quote(f.name)
		names = append(names, name)
		switch f.role {
		case dialect.Plain, dialect.Key:
		case dialect.Replace:
			updates = append(updates, name+" = excluded."+name)
		default:
			updates = append(updates, name+" = "+d.Combine(f.kind, f.role, "kept."+name, "excluded."+name))
		}
	}
	values, parameters := make([]string, rows), make([]string, len(t.fields))
	for row := range values {
		for i, f := range t.fields {
			parameters[i] = d.Parameter(row*len(t.fields)+i+1, f.kind)
		}
		values[row] = "(" + strings.Join(parameters, ",") + ")"
	}
	statement := fmt.Sprintf("INSERT INTO %s AS kept (%s) VALUES %s", dialect.Quote(t.name), strings.Join(names, ", "), strings.Join(values, ","))
	switch {
	case len(t.keys) == 0:
		return statement
	case len(updates) == 0:
		return fmt.Sprintf("%s ON CONFLICT (%s) DO NOTHING", statement, t.keyList())
	}
	return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", statement, t.keyList(), strings.Join(updates, ", "))
}
