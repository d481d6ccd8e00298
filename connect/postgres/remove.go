package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
)

// literal does not depend on the session's time zone.
func literal(value string, column dialect.Column) string {
	if strings.HasSuffix(column.Type, " with time zone") {
		return fmt.Sprintf("(%s AT TIME ZONE 'UTC')::text || '+00'", value)
	}
	return value + "::text"
}

func spell(columns []dialect.Column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = literal(dialect.Quote(c.Name), c)
	}
	return "ROW(" + strings.Join(parts, ", ") + ")::text"
}

func remove(ctx context.Context, q dialect.Querier, table dialect.Table, spelling string, counts map[string]int) error {
	var values []any
	for spelled, count := range counts {
		values = append(values, spelled, int64(count))
	}
	_, err := q.ExecContext(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE (tableoid, ctid) IN (SELECT part, place FROM (
		SELECT kept.tableoid AS part, kept.ctid AS place, gale_count, row_number() OVER (PARTITION BY gale_row ORDER BY kept.ctid DESC) AS n
		FROM %[1]s AS kept JOIN unnest($1::text[], $2::bigint[]) AS wanted (gale_row, gale_count) ON %[2]s = gale_row) AS alike WHERE n <= gale_count)`,
		table.SQL, spelling), arrays(values, 2)...)
	return err
}
