package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
)

const maxNameBytes = 63

// These queries read the catalog itself, not through to_regclass, whose cache
// may not know of a table that was created while we waited for the schema lock.
const (
	onPathQuery = `
		SELECT n.nspname, c.oid::bigint FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = $1::text AND n.nspname = ANY (current_schemas(false))
		ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1`

	inSchemaQuery = `
		SELECT n.nspname, coalesce(c.oid::bigint, 0) FROM pg_namespace n
		LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2::text WHERE n.nspname = $1::text`

	columnsQuery = `
		WITH indexed AS (
			SELECT k.num, i.indisunique OR i.indisexclusion AS uniq, NOT coalesce(o.collisdeterministic, true) AS lax
			FROM pg_index i, unnest(i.indkey::int2[], i.indcollation::oid[]) k (num, coll) LEFT JOIN pg_collation o ON o.oid = k.coll
			WHERE i.indrelid = $1::bigint::oid),
		ruled AS (SELECT contype, unnest(conkey) AS num FROM pg_constraint WHERE conrelid = $1::bigint::oid)
		SELECT attname, format_type(base.oid, CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE atttypmod END), base.typtype = 'e',
			attnotnull, attnotnull AND NOT atthasdef AND attidentity = '',
			t.typtype IN ('d', 'e') OR attnum IN (SELECT num FROM ruled WHERE contype = 'c'),
			attnum IN (SELECT num FROM ruled WHERE contype = 'f') OR EXISTS (SELECT FROM indexed WHERE uniq AND num IN (attnum, 0)),
			EXISTS (SELECT FROM indexed WHERE num IN (attnum, 0)),
			attnum IN (SELECT num FROM indexed WHERE uniq AND lax)
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
		WHERE attrelid = $1::bigint::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

	tableQuery = `
		WITH RECURSIVE parts (oid) AS (SELECT $1::bigint::oid UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid)
		SELECT bool_or(relpersistence <> 'p'), bool_or(relkind = 'f'), (
			SELECT coalesce(string_agg(format('%s.%I', connamespace::regnamespace, conname), ', '), '')
			FROM pg_constraint WHERE conrelid = $1::bigint::oid AND condeferred)
		FROM parts JOIN pg_class USING (oid)`

	parentsQuery = `SELECT relname FROM pg_constraint JOIN pg_class c ON c.oid = confrelid WHERE conrelid = $1::bigint::oid`
)

type location struct {
	schema string
	oid    int64 // 0 if the schema has no such table
}

func (l *location) fields() []any { return []any{&l.schema, &l.oid} }

func find(ctx context.Context, q dialect.Querier, name string) (dialect.Table, error) {
	t := dialect.Table{Name: name, SQL: dialect.Quote(name)}
	found, err := dialect.Select(ctx, q, (*location).fields, onPathQuery, name)
	if schema, bare, _ := strings.Cut(name, "."); err == nil && len(found) == 0 && bare != "" {
		if found, err = dialect.Select(ctx, q, (*location).fields, inSchemaQuery, schema, bare); len(found) > 0 {
			t.Name = bare
		} else if err == nil && len(name) > maxNameBytes {
			err = fmt.Errorf("there is no schema %q; create it", schema)
		}
	}
	if err != nil || len(found) == 0 {
		return t, err
	}
	oid := found[0].oid
	if t.SQL = dialect.Quote(found[0].schema) + "." + dialect.Quote(t.Name); oid == 0 {
		return t, nil
	}
	if t.Columns, err = dialect.Select(ctx, q, (*dialect.Column).Fields, columnsQuery, oid); err != nil || !t.Exists() {
		return t, err
	}
	var deferred string
	if err := q.QueryRowContext(ctx, tableQuery, oid).Scan(&t.Unlogged, &t.Foreign, &deferred); err != nil {
		return t, err
	}
	if deferred != "" {
		t.CheckAtOnce, t.CheckLater = "SET CONSTRAINTS "+deferred+" IMMEDIATE;", "SET CONSTRAINTS "+deferred+" DEFERRED;"
	}
	t.Parents, err = dialect.Select(ctx, q, dialect.One[string], parentsQuery, oid)
	return t, err
}
