package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
)

// literal keeps the driver from converting a value by its column's declared type.
func literal(value string, _ dialect.Column) string { return "+" + value }

func spell(columns []dialect.Column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		// A whole number in a REAL column may show as an integer in RETURNING. quote would stop at a NUL.
		parts[i] = fmt.Sprintf("CASE WHEN typeof(%[1]s) IN ('text', 'blob') THEN 'x' || hex(%[1]s) WHEN %[1]s = CAST(%[1]s AS INTEGER) THEN CAST(%[1]s AS INTEGER) ELSE quote(%[1]s) END", dialect.Quote(c.Name))
	}
	return "concat_ws(',', " + strings.Join(parts, ", ") + ")"
}

// remove looks from the newest row back, so it seldom reads more than it deletes.
func remove(ctx context.Context, q dialect.Querier, table dialect.Table, spelling string, counts map[string]int) error {
	rows, err := q.QueryContext(ctx, fmt.Sprintf("SELECT _rowid_, %s FROM %s ORDER BY _rowid_ DESC", spelling, table.SQL))
	if err != nil {
		return err
	}
	var ids []string
	for len(counts) > 0 && err == nil && rows.Next() {
		var id, spelled string
		if err = rows.Scan(&id, &spelled); counts[spelled] > 0 {
			if ids, counts[spelled] = append(ids, id), counts[spelled]-1; counts[spelled] == 0 {
				delete(counts, spelled)
			}
		}
	}
	if err := cmp.Or(err, rows.Err(), rows.Close()); err != nil {
		return err
	}
	_, err = q.ExecContext(ctx, "DELETE FROM "+table.SQL+" WHERE _rowid_ IN (SELECT value FROM json_each(?))", "["+strings.Join(ids, ",")+"]")
	return err
}
