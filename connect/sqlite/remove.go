package sqlite

import (
	"cmp"
	"context"
	"encoding/json"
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
	// A table WITHOUT ROWID tells its rows apart by its primary key.
	key, err := dialect.Select(ctx, q, func(c *dialect.Column) []any { return []any{&c.Name} },
		`SELECT c.name FROM pragma_table_list($1) t, pragma_table_info($1) c WHERE t.wr AND c.pk`, table.Name)
	if err != nil {
		return err
	}
	identity, order := "_rowid_", " ORDER BY _rowid_ DESC"
	if len(key) > 0 {
		identity, order = spell(key), ""
	}
	rows, err := q.QueryContext(ctx, fmt.Sprintf("SELECT %s, %s FROM %s%s", identity, spelling, table.SQL, order))
	if err != nil {
		return err
	}
	ids := []any{}
	for len(counts) > 0 && err == nil && rows.Next() {
		var id any
		var spelled string
		if err = rows.Scan(&id, &spelled); counts[spelled] > 0 {
			if ids, counts[spelled] = append(ids, id), counts[spelled]-1; counts[spelled] == 0 {
				delete(counts, spelled)
			}
		}
	}
	if err := cmp.Or(err, rows.Err(), rows.Close()); err != nil {
		return err
	}
	list, err := json.Marshal(ids)
	if err == nil {
		_, err = q.ExecContext(ctx, "DELETE FROM "+table.SQL+" WHERE "+identity+" IN (SELECT value FROM json_each(?))", string(list))
	}
	return err
}
