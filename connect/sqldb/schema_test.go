package sqldb_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/sqldb"
)

func TestPostgresColumnTypes(t *testing.T) {
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	text, number, bucket := sqldb.Text("v", itself[string]), sqldb.Decimal("v", decimal.RequireFromString), sqldb.Bucket("v", itself[string])
	whole := sqldb.Int("v", func(s string) int64 { n, _ := strconv.ParseInt(s, 10, 64); return n })
	instant := sqldb.Time("v", func(s string) time.Time { at, _ := time.Parse(time.RFC3339, s); return at })
	db := onPostgres.fresh(t)
	exec(t, db, `CREATE TYPE "Mood" AS ENUM ('sad', 'glad'); CREATE DOMAIN code AS VARCHAR(3) CHECK (VALUE <> 'x')`)
	for i, c := range []struct {
		declared        string
		column          sqldb.Column[string]
		good, bad, kept []string
	}{
		{"uuid UNIQUE", text.Key(), []string{uuid, "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}"}, []string{"", "a0ee"}, []string{uuid}},
		{"inet UNIQUE", text.Key(), []string{"10.0.0.1", "10.0.0.1/32", "::0:1", "::1", "10.0.0.1/8"}, []string{"-", "fe80::1%eth0"}, []string{"10.0.0.1/32", "::1/128", "10.0.0.1/8"}},
		{`"Mood" UNIQUE`, text.Key(), []string{"glad", "glad"}, []string{"mad"}, []string{"glad"}},
		{"code", text, []string{`"\,`}, []string{"x", "abc "}, []string{`"\,`}},
		{"jsonb", text, []string{`{"a":"\\u0000"}`, "null"}, []string{"{", `{"a":1,"a":2}`, `"\u0000"`, `"\ud800"`}, []string{`{"a": "\\u0000"}`, "null"}},
		{"json", text, []string{`{"a":1}`}, []string{"a"}, []string{`{"a":1}`}},
		{"numeric(12,2)", number, []string{"1.5", "0.120", "-9999999999.99"}, []string{"0.125", "10000000000"}, []string{"1.50", "0.12", "-9999999999.99"}},
		{"numeric(4,2)", whole, []string{"99"}, []string{"100"}, []string{"99.00"}},
		{"integer", number, []string{"7.0"}, []string{"7.5", "3e9"}, []string{"7"}},
		{"double precision", number, []string{"0.1", "0.12345678901234567891"}, []string{"1e400"}, []string{"0.1", "0.12345678901234568"}},
		{"real", whole, []string{"16777217"}, nil, []string{"1.6777216e+07"}},
		{"date", instant, []string{"2026-04-01T00:00:00+09:00", "2026-05-01T00:00:00Z"}, []string{"2026-04-01T10:00:00Z"}, []string{"2026-04-01", "2026-05-01"}},
		{"timestamp", instant, []string{"2026-04-01T00:00:00.5+09:00"}, nil, []string{"2026-03-31 15:00:00.5"}},
		{"timestamp(0)", instant, []string{"2026-04-01T00:00:01Z"}, []string{"2026-04-01T00:00:00.5Z"}, []string{"2026-04-01 00:00:01"}},
		{"timestamp UNIQUE", bucket.Key(), []string{"2026-04-01T09:00:00+09:00", "2026-04-01T00:00:00Z"}, []string{"noon"}, []string{"2026-04-01 00:00:00"}},
		{"date UNIQUE", bucket.Key(), []string{"2026-04-01T00:00:00+09:00"}, []string{"2026-04-01T01:00:00Z"}, []string{"2026-04-01"}},
		{"text UNIQUE", bucket.Key(), []string{"2026-04-01T00:00:00+09:00"}, nil, []string{"2026-04-01T00:00:00+09:00"}},
	} {
		table, write := fmt.Sprint("t", i), sqldb.Insert[string]
		if c.declared[len(c.declared)-1] == 'E' {
			write = sqldb.Upsert[string]
		}
		exec(t, db, fmt.Sprintf("CREATE TABLE %s (v %s)", table, c.declared))
		refused := sift(t, db, slices.Concat(c.bad, c.good), 100, 1, write(db, table, c.column))
		if slices.Sort(refused); !slices.Equal(refused, slices.Sorted(slices.Values(c.bad))) {
			t.Errorf("%s: %q are refused, want %q", c.declared, refused, c.bad)
		}
		wantRows(t, db, "SELECT v::text FROM "+table, c.kept...)
	}
	exec(t, db, "CREATE TABLE rough (v DOUBLE PRECISION PRIMARY KEY)")
	wantError(t, feed(t, db, nil, 1, 1, sqldb.Upsert(db, "rough", number.Key())), "double precision", "the column's role")
}

func TestBucketInANewTable(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		must(t, feed(t, db, slices.Repeat([]string{"2026-04-01T00:00:00+09:00"}, 3), 2, 1, sqldb.Upsert(db, "t", sqldb.Bucket("day", itself[string]).Key(), sqldb.Count[string]("n"))))
		wantRows(t, db, "SELECT * FROM t", pick(b, "2026-04-01T00:00:00+09:00|3", "2026-03-31T15:00:00.000000Z|3"))
	})
}

func TestSumInAFloatingColumnDoesNotDrift(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE t (region TEXT PRIMARY KEY, a DOUBLE PRECISION, u DOUBLE PRECISION, top DOUBLE PRECISION)")
		must(t, feed(t, db, slices.Repeat([]sale{{amount: "0.1", units: 2}}, 3), 1, 1, sqldb.Upsert(db, "t", region.Key(), amount("a").Sum(), units("u").Sum(), amount("top").Max())))
		wantRows(t, db, "SELECT * FROM t", "|0.3|6|0.1")
	})
}

func TestTableThatCannotKeepTheGuaranteeIsRefused(t *testing.T) {
	db := onPostgres.fresh(t)
	exec(t, db, `
		CREATE UNLOGGED TABLE unlogged (n BIGINT);
		CREATE TABLE parted (n BIGINT) PARTITION BY RANGE (n); CREATE UNLOGGED TABLE part PARTITION OF parted DEFAULT;
		CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing; CREATE FOREIGN TABLE remote (n BIGINT) SERVER nowhere;
		CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
	for table, want := range map[string]string{"unlogged": "SET LOGGED", "parted": "SET LOGGED", "remote": "commits apart"} {
		wantError(t, feed(t, db, []int64{1}, 1, 1, sqldb.Insert(db, table, numbers...)), table, want)
	}
	for _, db := range []*sqldb.DB{db, onSQLite.fresh(t)} {
		exec(t, db, `CREATE TABLE by_column (word TEXT COLLATE nocase PRIMARY KEY, count BIGINT);
			CREATE TABLE by_index (word TEXT, count BIGINT); CREATE UNIQUE INDEX blind ON by_index (word COLLATE nocase)`)
		for _, table := range []string{"by_column", "by_index"} {
			wantError(t, feed(t, db, []string{"u1", "U1"}, 2, 1, countWords(db, table)), table, "collation")
		}
	}
}

func TestNameWithASchema(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db, schema := b.fresh(t), pick(b, "main", "rep")
		exec(t, db, pick(b, "", "CREATE SCHEMA rep;")+fmt.Sprintf(`CREATE TABLE %[1]s.hits (n BIGINT); CREATE TABLE %[1]s.old (n BIGINT); CREATE TABLE "%[1]s.old" (n BIGINT)`, schema))
		for name, stored := range map[string]string{schema + ".hits": schema + ".hits", schema + ".fresh": schema + ".fresh", schema + ".old": `"` + schema + `.old"`} {
			must(t, feed(t, db, []int64{1}, 1, 1, sqldb.Insert(db, name, numbers...)))
			wantRows(t, db, "SELECT * FROM "+stored, "1")
			if has, err := db.HasRows(t.Context(), name); !has {
				t.Errorf("%s has no rows; the error is %v", name, err)
			}
		}
		wantError(t, feed(t, db, []int64{1}, 1, 1, sqldb.Insert(db, pick(b, "main", "public")+".gale_lanes", numbers...)), "keeps its own state")
	})
}

func TestNumericView(t *testing.T) {
	db, sales := onSQLite.fresh(t), []sale{{amount: "60.5"}, {amount: "1000"}}
	exec(t, db, "CREATE TABLE t (a TEXT, b TEXT); CREATE VIEW t_numeric AS SELECT 'mine'")
	for _, column := range []string{"a", "b"} {
		must(t, feed(t, db, sales, 2, 1, sqldb.Insert(db, "t", amount(column))))
	}
	wantRows(t, db, "SELECT a, b FROM "+db.NumericView("t")+" WHERE a > 500 OR b > 500", "1000|NULL", "NULL|1000")
	wantRows(t, db, "SELECT * FROM t_numeric", "mine")
	must(t, feed(t, db, sales, 2, 1, sqldb.Insert(db, "plain", day)))
	if view := db.NumericView("plain"); view != "" {
		t.Errorf("a table without decimals has the view %s", view)
	}
}
