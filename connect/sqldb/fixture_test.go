package sqldb_test

import (
	"os"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/sqldb"
)

func sqliteWith(t *testing.T, fixture string) *sqldb.DB {
	script, err := os.ReadFile(fixture)
	must(t, err)
	db := onSQLite.fresh(t)
	exec(t, db, string(script))
	return db
}

func TestResultsOnSQLiteVersion1(t *testing.T) {
	db := sqliteWith(t, "testdata/results-v1.sql")
	minute := time.Date(2026, 1, 31, 10, 5, 0, 0, time.FixedZone("", 3600))
	must(t, feed(t, db, []string{"2.50"}, 1, 1, sqldb.Upsert(db, "results",
		sqldb.Time("minute", func(string) time.Time { return minute }).Key(),
		sqldb.Bool("paid", func(string) bool { return true }).Key(),
		sqldb.Decimal("price", decimal.RequireFromString).Key(),
		sqldb.Decimal("total", decimal.RequireFromString).Sum())))
	wantRows(t, db, "SELECT * FROM results", "2026-01-31T09:05:00.000000Z|1|2.5|5.00")
}
