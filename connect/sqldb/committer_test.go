package sqldb_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

type sale struct {
	region string
	day    int64
	units  int64
	amount string // empty for NULL
	item   string
}

var (
	region = sqldb.Text("region", func(s sale) string { return s.region })
	day    = sqldb.Int("day", func(s sale) int64 { return s.day })
)

func units(name string) sqldb.Column[sale] {
	return sqldb.Int(name, func(s sale) int64 { return s.units })
}

func item(name string) sqldb.Column[sale] {
	return sqldb.Text(name, func(s sale) string { return s.item })
}

func amount(name string) sqldb.Column[sale] {
	return sqldb.Decimal(name, func(s sale) decimal.Decimal { return decimal.RequireFromString(s.amount) }).
		NullIf(func(s sale) bool { return s.amount == "" })
}

// splits are the ways in which two tuples meet: in one task, between tasks, and in the table.
var splits = []struct{ batchSize, tasks int }{{1000, 1}, {1000, 3}, {1, 1}, {2, 2}}

func TestUpsertIsTheSameHoweverTheInputIsSplit(t *testing.T) {
	sales := []sale{
		{"north", 1, 1 << 53, "", "pear"},
		{"north", 1, 1, "0.10", "Quince"},
		{"north", 1, -5, "", "étoile"},
		{"north", 1, 5, "9007199254740993.20", "fig"},
		{"north", 1, 0, "10", "fig"},
		{"north", -1, 7, "", "plum"},
		{"north", -1, 7, "", "plum"},
		{"007", 1, 2, "1.25", ""},
		{"007", 1, 3, "1.25", "1e3"},
	}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		for i, split := range splits {
			table := fmt.Sprint("totals", i)
			must(t, feed(t, db, sales, split.batchSize, split.tasks, sqldb.Upsert(db, table,
				region.Key(), sqldb.Count[sale]("n"), day.Key(), units("u").Sum(), units("u0").Min(), units("u1").Max(),
				amount("a").Sum(), amount("a0").Min(), amount("a1").Max(), item("i0").Min(), item("i1").Max())))
			wantRows(t, db, "SELECT * FROM "+table,
				"north|5|1|9007199254740993|-5|9007199254740992|9007199254741003.30|0.10|9007199254740993.20|Quince|étoile",
				"north|2|-1|14|7|7|NULL|NULL|NULL|plum|plum",
				"007|2|1|5|2|3|2.50|1.25|1.25||1e3")
		}
	})
}

func TestKeysOfSeveralColumnsStayApart(t *testing.T) {
	pairs := [][2]string{{"a", "bc"}, {"ab", "c"}, {"a\x00", "b"}, {"a", "\x00b"}, {"a\x00\x00", ""}, {"a", "\x00\x00"}, {"", ""}}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		must(t, feed(t, db, slices.Repeat(pairs, 3), 10, 2, sqldb.Upsert(db, "pairs",
			sqldb.Bytes("a", func(p [2]string) []byte { return []byte(p[0]) }).Key(),
			sqldb.Bytes("b", func(p [2]string) []byte { return []byte(p[1]) }).Key(), sqldb.Count[[2]string]("n"))))
		var want []string
		for _, p := range pairs {
			want = append(want, p[0]+"|"+p[1]+"|3")
		}
		wantRows(t, db, "SELECT * FROM pairs", want...)

		must(t, feed(t, db, []string{"1.5", "1.50", "15"}, 1, 1, sqldb.Upsert(db, "prices", sqldb.Decimal("p", decimal.RequireFromString).Key())))
		wantRows(t, db, "SELECT * FROM prices", "1.5", "15")
	})
}

func TestEveryKindIsKept(t *testing.T) {
	at := time.Date(2026, 1, 31, 10, 5, 0, 1999, time.FixedZone("", 3600))
	columns := []sqldb.Column[int]{
		sqldb.Float("f", func(i int) float64 { return []float64{0.1, math.Inf(-1)}[i] }),
		sqldb.Bool("b", func(i int) bool { return i == 0 }),
		sqldb.Bytes("y", func(i int) []byte { return [][]byte{{0xFF, 0}, nil}[i] }),
		sqldb.Time("t", func(i int) time.Time { return []time.Time{at, {}}[i] }),
		sqldb.Int("i", func(i int) int64 { return []int64{math.MaxInt64, math.MinInt64}[i] }),
	}
	high, low := "0.1|1|\xff\x00|2026-01-31T09:05:00.000001Z|9223372036854775807", "-Inf|0||0001-01-01T00:00:00.000000Z|-9223372036854775808"
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		for range 2 { // the second time, the table exists
			must(t, feed(t, db, []int{0, 1}, 10, 2, sqldb.Insert(db, "kinds", columns...)))
		}
		wantRows(t, db, "SELECT * FROM kinds", high, low, high, low)
		for i, role := range []func(sqldb.Column[int]) sqldb.Column[int]{sqldb.Column[int].Max, sqldb.Column[int].Min} {
			keyed := []sqldb.Column[int]{sqldb.Bool("k", func(int) bool { return true }).Key()}
			for _, c := range columns {
				keyed = append(keyed, role(c))
			}
			for batchSize := 1; batchSize <= 3; batchSize += 2 {
				table := fmt.Sprint("extreme", i, "_", batchSize)
				must(t, feed(t, db, []int{1 - i, i, 1 - i}, batchSize, 1, sqldb.Upsert(db, table, keyed...)))
				wantRows(t, db, "SELECT f, b, y, t, i FROM "+table, []string{high, low}[i])
			}
		}
	})
}

func TestSumRefusesAStoredValueThatIsNoNumber(t *testing.T) {
	db := onSQLite.fresh(t)
	exec(t, db, `CREATE TABLE t (region TEXT PRIMARY KEY, u INTEGER, a TEXT); INSERT INTO t VALUES ('', 'many', '1,5')`)
	for _, column := range []sqldb.Column[sale]{units("u"), amount("a")} {
		wantError(t, feed(t, db, []sale{{units: 1, amount: "1"}}, 1, 1, sqldb.Upsert(db, "t", region.Key(), column.Sum())), "the table holds")
	}
	wantRows(t, db, "SELECT u, a FROM t", "many|1,5")
}

func TestReplace(t *testing.T) {
	sales := []sale{{region: "n", item: "a", amount: "1"}, {region: "s", item: "b", day: 1}, {region: "n", item: "c", day: 1}, {region: "s", item: "d", amount: "2"}}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		run := func(table string, batchSize int, key func(sale) gale.Key) error {
			topology := newTopology(table)
			in := txn.AddSpout(topology, "in", db, txn.FromSlice(sales), txn.BatchSize(batchSize))
			txn.AddCommitter(topology, "out", in.ByKey(key), sqldb.Upsert(db, table, region.Key(), item("i").Replace(), amount("a").Replace()), gale.Parallelism(2))
			return topology.Run(t.Context())
		}
		for _, batchSize := range []int{1, 4} {
			table := fmt.Sprint("last", batchSize)
			must(t, run(table, batchSize, func(s sale) gale.Key { return gale.StringKey(s.region) }))
			wantRows(t, db, "SELECT * FROM "+table, "n|c|NULL", "s|d|2")
		}

		wantError(t, feed(t, db, sales, 4, 2, sqldb.Upsert(db, "t", region.Key(), item("i").Replace())), "Replace", "one owner per key", "ByKey")
		other := int64(1)
		for gale.IntKey(other).Owner(2) == gale.IntKey(0).Owner(2) {
			other++
		}
		wantError(t, run("wrong_key", 4, func(s sale) gale.Key { return gale.IntKey(s.day * other) }), "two tasks got the same key")
	})
}

func TestRowsPastTheParameterLimit(t *testing.T) {
	const width, height = 300, 300 // more than either database takes in a statement
	columns := []sqldb.Column[int64]{sqldb.Int("k", itself[int64]).Key()}
	for i := range width {
		columns = append(columns, sqldb.Int(fmt.Sprint("c", i), itself[int64]).Max())
	}
	var keys []int64
	for k := range int64(height) {
		keys = append(keys, k)
	}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		must(t, feed(t, db, keys, height, 2, sqldb.Upsert(db, "wide", columns...)))
		wantRows(t, db, "SELECT count(*), sum(c299) FROM wide WHERE c0 = k", "300|44850")
	})
}

func TestNamesAreNeverSQL(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		for _, name := range []string{`x"; DROP TABLE gale_lanes; --`, "excluded", "kept", "Select", "a.b $1 ?", "it's 词"} {
			for range 2 {
				must(t, feed(t, db, []string{"'); --", "'); --"}, 1, 1,
					sqldb.Upsert(db, name, sqldb.Text(name, itself[string]).Key(), sqldb.Count[string](name+"2"))))
			}
			wantRows(t, db, `SELECT * FROM "`+strings.ReplaceAll(name, `"`, `""`)+`"`, "'); --|4")
		}
	})
}

func TestMistakesAreRefusedAtPrepare(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		for want, prepare := range map[string]committer[sale]{
			"needs a key":                  sqldb.Upsert(db, "t", region),
			"an Insert has no key":         sqldb.Insert(db, "t", region.Key()),
			"there is no key":              sqldb.Insert(db, "t", day.Sum()),
			"add Sum, Min, Max or Replace": sqldb.Upsert(db, "t", region.Key(), day),
			"a Text has no exact Sum":      sqldb.Upsert(db, "t", day.Key(), region.Sum()),
			"neither NULL":                 sqldb.Upsert(db, "t", amount("a").Key()),
			"a Count takes no other role":  sqldb.Upsert(db, "t", region.Key(), sqldb.Count[sale]("n").Max()),
			"given twice":                  sqldb.Insert(db, "t", day, day),
			"function is nil":              sqldb.Insert(db, "t", sqldb.Int[sale]("n", nil)),
			"0 columns":                    sqldb.Insert[sale](db, "t"),
			"a name must be":               sqldb.Insert(db, strings.Repeat("t", pick(b, 1025, 64)), day),
			"keeps its own state":          sqldb.Insert(db, "gale_lanes", day),
			"the DB is nil":                sqldb.Insert(nil, "t", day),
		} {
			wantError(t, feed(t, db, []sale{{}}, 1, 1, prepare), want)
		}
		wantError(t, feed(t, db, []sale{{}}, 1, 1, sqldb.Insert(b.fresh(t), "t", day)), "give this same DB to txn.AddSpout")
	})
}

func TestExistingTableIsChecked(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exact := pick(b, "TEXT", "NUMERIC")
		for i, c := range []struct{ columns, want string }{
			{"Region VARCHAR(9) UNIQUE, u INTEGER, a EXACT, note TEXT NOT NULL DEFAULT 'x'", ""},
			{"region TEXT PRIMARY KEY, u BIGINT", `no column "a"`},
			{"region TEXT PRIMARY KEY, u BIGINT, a BOOLEAN", `column "a" has the type`},
			{"region TEXT PRIMARY KEY, u TEXT, a EXACT", `column "u" has the type`},
			{"region NUMERIC PRIMARY KEY, u BIGINT, a EXACT", `column "region" has the type`},
			{"region TEXT, u BIGINT, a EXACT", `unique index on exactly ("region")`},
			{"region TEXT PRIMARY KEY, u BIGINT, a EXACT, note TEXT NOT NULL", `"note" is NOT NULL`},
		} {
			table := fmt.Sprint("t", i)
			exec(t, db, fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.ReplaceAll(c.columns, "EXACT", exact)))
			err := feed(t, db, []sale{{region: "n", units: 2, amount: "0.125"}}, 1, 1, sqldb.Upsert(db, table, region.Key(), units("u").Sum(), amount("a").Sum()))
			if c.want == "" {
				must(t, err)
				wantRows(t, db, "SELECT * FROM "+table, "n|2|0.125|x")
			} else {
				wantError(t, err, "prepar", table, c.want)
			}
		}
	})
}

func TestValuesThatCannotBeHeld(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	long := make([]byte, 3000) // does not compress
	for i := range long {
		long[i] = '!' + byte(random.IntN(90))
	}
	words := []string{"fine", "nul\x00", "caf\xe9", string(long), string(long[:2400]), "fine"}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		topology := newTopology("t")
		in := txn.AddSpout(topology, "in", db, txn.FromSlice(words))
		counted := txn.AddCommitter(topology, "count", in.Shuffle(), countWords(db, "words"))
		txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(counted).Global(), sqldb.DeadLetterCommitter(db, "dead_letters"))
		must(t, topology.Run(t.Context()))
		if b.name == onSQLite.name {
			wantRows(t, db, "SELECT * FROM words", "fine|2", words[1]+"|1", words[2]+"|1", words[3]+"|1", words[4]+"|1")
			wantRows(t, db, "SELECT * FROM dead_letters")
		} else {
			wantRows(t, db, "SELECT * FROM words", "fine|2", words[4]+"|1")
			wantRows(t, db, "SELECT topology, component, value, encoding, cause LIKE '%not UTF-8%', cause LIKE '%index takes%' FROM dead_letters",
				"t|count|"+strconv.Quote(words[1])+"|quoted|1|0", "t|count|"+strconv.Quote(words[2])+"|quoted|1|0", "t|count|"+words[3]+"|text|0|1")
			wantError(t, feed(t, db, words, 10, 1, countWords(db, "again")), `column "word"`, `"nul\x00"`, "txn.DeadLetters")
			exec(t, db, "CREATE TABLE short (s VARCHAR(3))") // would cut off the spaces
			wantError(t, feed(t, db, []string{"abc  "}, 1, 1, sqldb.Insert(db, "short", sqldb.Text("s", itself[string]))), "3 characters")
		}
		wantError(t, feed(t, db, []float64{math.NaN()}, 1, 1, sqldb.Insert(db, "f", sqldb.Float("v", itself[float64]))), "NaN")
		wantError(t, feed(t, db, []time.Time{time.Unix(1<<50, 0)}, 1, 1, sqldb.Insert(db, "t", sqldb.Time("v", itself[time.Time]))), "9999")
		for _, huge := range []string{"1e1000", "1e-1001"} {
			wantError(t, feed(t, db, []string{huge}, 1, 1, sqldb.Insert(db, "d", sqldb.Decimal("v", decimal.RequireFromString))), "1000 digits")
		}
	})
}

func TestDeadLetterValuesSurvive(t *testing.T) {
	type exported struct{ S string }
	type hidden struct{ n int }
	var letters []gale.DeadLetter
	for _, value := range []any{[]byte("raw"), exported{"\x00"}, exported{"\xff"}, hidden{7}, math.Inf(1), nil} {
		letters = append(letters, gale.DeadLetter{Origin: "a\xff:1", Value: value, Cause: errors.New("bad")})
	}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		must(t, feed(t, db, letters, 10, 1, sqldb.DeadLetterCommitter(db, "letters")))
		wantRows(t, db, "SELECT DISTINCT origin, cause FROM letters", `"a\xff:1"|bad`)
		wantRows(t, db, "SELECT encoding, value FROM letters",
			"text|raw", `json|{"S":"\u0000"}`, `go|sqldb_test.exported{S:"\xff"}`, "go|sqldb_test.hidden{n:7}", "go|+Inf", "json|null")
	})
}

func TestKnownKeyAllocatesNothing(t *testing.T) {
	db := onSQLite.fresh(t)
	for i, columns := range [][]sqldb.Column[sale]{
		{region.Key(), sqldb.Count[sale]("n")},
		{region.Key(), day.Key(), sqldb.Count[sale]("n"), units("u").Sum(), item("i").Max()},
	} {
		newBolt, err := sqldb.Upsert(db, fmt.Sprint("t", i), columns...)(gale.Task{Count: 1})
		must(t, err)
		bolt, s := newBolt(txn.Attempt{}), sale{region: strings.Repeat("north", 20), day: 1000, units: 1000}
		if n := testing.AllocsPerRun(100, func() { must(t, bolt.Execute(context.Background(), s, nil)) }); n != 0 {
			t.Errorf("columns %d: %v allocations a tuple, want none", i, n)
		}
	}
}
