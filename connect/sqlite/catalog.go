package sqlite

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
)

// columnsQuery leaves Checked to find. An INTEGER PRIMARY KEY numbers itself.
const columnsQuery = `
	WITH uniques AS (
		SELECT x.name, x.coll FROM pragma_index_list($1) i, pragma_index_xinfo(i.name) x WHERE i."unique" AND x.key)
	SELECT name, type, false, "notnull", "notnull" AND dflt_value IS NULL AND NOT (pk AND upper(type) = 'INTEGER'), false,
		EXISTS (SELECT 1 FROM uniques u WHERE u.name = c.name OR u.name IS NULL) OR
			EXISTS (SELECT 1 FROM pragma_foreign_key_list($1) WHERE "from" = c.name),
		false, EXISTS (SELECT 1 FROM uniques u WHERE u.name = c.name AND upper(u.coll) <> 'BINARY')
	FROM pragma_table_info($1) c`

// hasCheck may also match a name or a comment, which costs only speed.
var hasCheck = regexp.MustCompile(`(?i)\bCHECK\b`)

func find(ctx context.Context, q dialect.Querier, name string) (t dialect.Table, err error) {
	t = dialect.Table{Name: name, SQL: dialect.Quote(name)}
	if t.Columns, err = dialect.Select(ctx, q, (*dialect.Column).Fields, columnsQuery, name); err != nil {
		return t, err
	}
	if !t.Exists() {
		if schema, bare, _ := strings.Cut(name, "."); bare != "" && strings.EqualFold(schema, "main") {
			return find(ctx, q, bare)
		}
		return t, nil
	}
	definition, _, err := definitionOf(ctx, q, name)
	if err != nil {
		return t, err
	}
	for i := range t.Columns {
		t.Columns[i].Checked = hasCheck.MatchString(definition)
	}
	t.Parents, err = dialect.Select(ctx, q, dialect.One[string], `SELECT "table" FROM pragma_foreign_key_list($1)`, name)
	return t, err
}

func definitionOf(ctx context.Context, q dialect.Querier, name string) (definition string, exists bool, err error) {
	found, err := dialect.Select(ctx, q, dialect.One[string], `SELECT coalesce(sql, '') FROM sqlite_schema WHERE type <> 'trigger' AND name = $1 COLLATE NOCASE`, name)
	return strings.Join(found, ""), len(found) > 0, err
}

// viewMark tells our views from the user's.
const viewMark = "/* made by gale */"

// numericView makes the view, or brings it up to date. Columns that it shows as numbers for another writer stay so.
func numericView(ctx context.Context, q dialect.Querier, table dialect.Table, decimals []string) (string, error) {
	name := table.Name + "_numeric"
	old, exists, err := definitionOf(ctx, q, name)
	for n := 2; err == nil && exists && !strings.Contains(old, viewMark); n++ {
		name = fmt.Sprint(table.Name, "_numeric", n)
		old, exists, err = definitionOf(ctx, q, name)
	}
	if err != nil {
		return "", err
	}
	var columns []string
	for _, c := range table.Columns {
		column := dialect.Quote(c.Name)
		if cast := fmt.Sprintf("CAST(%[1]s AS NUMERIC) AS %[1]s", column); slices.Contains(decimals, c.Name) || strings.Contains(old, cast) {
			column = cast
		}
		columns = append(columns, column)
	}
	definition := fmt.Sprintf("CREATE VIEW %s AS SELECT %s %s FROM %s", dialect.Quote(name), viewMark, strings.Join(columns, ", "), table.SQL)
	if definition != old {
		_, err = q.ExecContext(ctx, "DROP VIEW IF EXISTS "+dialect.Quote(name)+"; "+definition)
	}
	return name, err
}
