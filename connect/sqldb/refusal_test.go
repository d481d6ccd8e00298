package sqldb_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// inOrder takes a sale's day as its place.
var inOrder = sqldb.Place(func(s sale) (int64, int64) { return 0, s.day })

// sift feeds records to a committer, and returns its dead letters' values.
func sift[T any](t testing.TB, db *sqldb.DB, records []T, batchSize, tasks int, prepare committer[T]) (refused []T) {
	t.Helper()
	topology, in := newFeed(db, records, batchSize)
	written := txn.AddCommitter(topology, "out", inTurn(in), prepare, gale.Parallelism(tasks))
	byBatch := map[int64][]T{}
	txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(written).Global(), txn.PerAttempt(func(a txn.Attempt) *letterBox[T] {
		return &letterBox[T]{keep: func(values []T) { byBatch[a.TxID] = values }}
	}))
	if err := topology.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, values := range byBatch {
		refused = append(refused, values...)
	}
	return refused
}

type letterBox[T any] struct {
	values []T
	keep   func([]T)
}

func (b *letterBox[T]) Execute(_ context.Context, letter gale.DeadLetter, _ *gale.Emitter[gale.None]) error {
	b.values = append(b.values, letter.Value.(T))
	return nil
}

func (b *letterBox[T]) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	b.keep(b.values)
	return nil
}

func daysOf(sales []sale) (days []int64) {
	for _, s := range sales {
		days = append(days, s.day)
	}
	slices.Sort(days)
	return days
}

func ofUnits(units ...int64) (sales []sale) {
	for i, n := range units {
		sales = append(sales, sale{day: int64(i), units: n})
	}
	return sales
}

func noise(n int) string {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, n)
	for i := range text {
		text[i] = '!' + byte(random.IntN(90))
	}
	return string(text)
}

func TestTheSameTuplesAreRefusedHoweverTheInputIsSplit(t *testing.T) {
	const top, bottom = math.MaxInt64, math.MinInt64
	sum, last := []sqldb.Column[sale]{region.Key(), units("u").Sum()}, []sqldb.Column[sale]{region.Key(), units("u").Replace()}
	cases := []struct {
		name, table string
		columns     []sqldb.Column[sale]
		sales       []sale
		refused     []int64
		row         string
		postgres    bool
	}{
		{"overflow", "", sum, ofUnits(1, top, 2), []int64{1}, "|3", false},
		{"overflow on the way", "", sum, ofUnits(top, 0, 1, -1, 1, 5, 2, -3), []int64{2, 5, 6}, fmt.Sprint("|", top-3), false},
		{"underflow on the way", "", sum, ofUnits(bottom, 0, -1, 1), []int64{2}, fmt.Sprint("|", bottom+1), false},
		{"overflow only out of order", "", sum, ofUnits(bottom, top, top, 1), nil, fmt.Sprint("|", top), false},
		{"balance", "region TEXT PRIMARY KEY, u BIGINT CHECK (u >= 0)", sum, ofUnits(-1, 10, -4, -7, 20, -26), []int64{0, 3}, "|0", false},
		{"check on a row that is replaced", "region TEXT PRIMARY KEY, u BIGINT CHECK (u <> 7)", last, ofUnits(7, 1, 7, 9, 3), []int64{0, 2}, "|3", false},
		{"foreign key", "region TEXT PRIMARY KEY, u BIGINT REFERENCES known", last, ofUnits(1, 7, 8, 2), []int64{1, 2}, "|2", false},
		{"the first is unique", "u BIGINT UNIQUE", []sqldb.Column[sale]{units("u")}, ofUnits(5, 5, 5, 5), []int64{1, 2, 3}, "5", false},
		{"deferred", "u BIGINT REFERENCES known INITIALLY DEFERRED", []sqldb.Column[sale]{units("u")}, ofUnits(7, 1, 8), []int64{0, 2}, "1", true},
		{"integer", "region TEXT PRIMARY KEY, u INTEGER", sum, ofUnits(3e9, 2e9, 2e8, -2e8), []int64{0, 2}, "|1800000000", true},
		{"index entry", "region TEXT PRIMARY KEY, i TEXT); CREATE INDEX ON THIS (i", []sqldb.Column[sale]{region.Key(), item("i").Replace()},
			[]sale{{item: noise(6000)}, {day: 1, item: noise(12000)}, {day: 2, item: "a"}}, []int64{0, 1}, "|a", true},
	}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE known (n BIGINT PRIMARY KEY); INSERT INTO known VALUES (1), (2)")
		for i, c := range cases {
			if c.postgres && b.name == onSQLite.name {
				continue
			}
			for j, split := range splits {
				table := fmt.Sprint("t", i, "_", j)
				if c.table != "" {
					exec(t, db, strings.ReplaceAll("CREATE TABLE THIS ("+c.table+")", "THIS", table))
				}
				write := sqldb.Upsert[sale]
				if len(c.columns) == 1 {
					write = sqldb.Insert[sale]
				}
				refused := sift(t, db, c.sales, split.batchSize, split.tasks, write(db, table, append(slices.Clone(c.columns), inOrder)...))
				if rows := selectRows(t, db, "SELECT * FROM "+table); !slices.Equal(daysOf(refused), c.refused) || !slices.Equal(rows, []string{c.row}) {
					t.Errorf("%s, split %v: %v are refused and the rows are %q, want %v and %q", c.name, split, daysOf(refused), rows, c.refused, c.row)
				}
			}
		}
	})
}

// adder passes on the sum of its batch's units, or each sale by itself.
type adder struct {
	singly bool
	sum    sale
}

func (a *adder) Execute(_ context.Context, s sale, out *gale.Emitter[sale]) error {
	if a.sum.units += s.units; a.singly {
		out.Emit(s)
	}
	return nil
}

func (a *adder) FinishBatch(_ context.Context, out *gale.Emitter[sale]) error {
	if !a.singly {
		out.Emit(a.sum)
	}
	return nil
}

func TestPartialSumsHideNoRecordAndTakeNoneAlong(t *testing.T) {
	db := onPostgres.fresh(t)
	for table, c := range map[string]struct {
		column string
		sales  []sale
	}{"checked": {"BIGINT CHECK (u >= 0)", ofUnits(-5, 9)}, "narrow": {"INTEGER", ofUnits(3e9, 9)}} {
		exec(t, db, fmt.Sprintf("CREATE TABLE %s (region TEXT PRIMARY KEY, u %s)", table, c.column))
		topology, in := newFeed(db, c.sales, 10)
		sums := txn.AddBatchBolt(topology, "add", in.Shuffle(), txn.PerAttempt(func(a txn.Attempt) *adder { return &adder{singly: a.Singly} }))
		written := txn.AddCommitter(topology, "out", sums.Shuffle(), sqldb.Upsert(db, table, region.Key(), units("u").Sum(), inOrder))
		txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(written).Global(), sqldb.DeadLetterCommitter(db, table+"_letters"))
		must(t, topology.Run(t.Context()))
		wantRows(t, db, "SELECT u, (SELECT count(*) FROM "+table+"_letters) FROM "+table, "9|1")
	}
}

func TestRowIsNotBlamedForAParentInItsOwnBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE parent (n BIGINT PRIMARY KEY); CREATE TABLE child (n BIGINT REFERENCES parent)")
		topology, in := newFeed(db, []int64{1, 2, 3, 4, 5, 6}, 1)
		children := txn.AddCommitter(topology, "child", in.Shuffle(), sqldb.Insert(db, "child", numbers...))
		txn.AddCommitter(topology, "parent", in.Shuffle(), sqldb.Insert(db, "parent", numbers...))
		txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(children).Global(), sqldb.DeadLetterCommitter(db, "letters"))
		must(t, topology.Run(t.Context()))
		wantRows(t, db, "SELECT count(*) FROM child", "6")
	})
}

func TestLatestRowWhateverTheArrival(t *testing.T) {
	var sales []sale
	for i := range int64(12) {
		sales = append(sales, sale{region: fmt.Sprint(i % 2), day: i, units: i, item: fmt.Sprint(i), amount: []string{"", "9", "10.0", "10", "", "2"}[i/2]})
	}
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		backwards := slices.Clone(sales)
		slices.Reverse(backwards)
		must(t, feed(t, db, backwards, 100, 3, sqldb.Upsert(db, "placed", region.Key(), item("i").Replace(), inOrder)))
		wantRows(t, db, "SELECT * FROM placed", "0|10", "1|11")
		for i, split := range splits {
			table := fmt.Sprint("decided", i)
			must(t, feed(t, db, sales, split.batchSize, split.tasks, sqldb.Upsert(db, table,
				region.Key(), item("i").Replace(), amount("a").Latest(), units("u").Sum(), inOrder)))
			wantRows(t, db, "SELECT * FROM "+table, "0|6|10|30", "1|7|10|36")
		}
	})
}

func TestReplaceIsRefusedWhereTuplesCanOvertake(t *testing.T) {
	db := onSQLite.fresh(t)
	run := func(columns ...sqldb.Column[sale]) error {
		topology, in := newFeed(db, ofUnits(1, 2), 10)
		passed := gale.AddBasicBolt(topology, "pass", in.Shuffle(), gale.Func(func(_ context.Context, s sale, out *gale.Emitter[sale]) error {
			out.Emit(s)
			return nil
		}), gale.Parallelism(4))
		txn.AddCommitter(topology, "out", passed.Global(), sqldb.Upsert(db, "t", columns...))
		return topology.Run(t.Context())
	}
	wantError(t, run(region.Key(), units("u").Replace()), `"pass" has 4 tasks`, "sqldb.Place", "Latest")
	must(t, run(region.Key(), units("u").Replace(), inOrder))
	wantRows(t, db, "SELECT u FROM t", "2")
}

// BenchmarkRefusals commits one batch with bad records in it.
func BenchmarkRefusals(b *testing.B) {
	for _, on := range []backend{onSQLite, onPostgres} {
		for _, c := range []struct {
			name, table  string
			size, bad    int
			unitsOf      func(i int) int64
			distinctKeys bool
		}{
			{"one_overflow", "u BIGINT", 1_000_000, 1, func(i int) int64 { return max(1, map[int]int64{777_777: math.MaxInt64}[i]) }, false},
			{"all_overflow", "u BIGINT", 1_000_000, 999_999, func(int) int64 { return math.MaxInt64 }, false},
			{"one_check", "u BIGINT CHECK (u < 5)", 100_000, 1, func(i int) int64 { return map[int]int64{77_777: 5}[i] }, true},
			{"all_check", "u BIGINT CHECK (u < 5)", 20_000, 20_000, func(int) int64 { return 5 }, true},
		} {
			b.Run(on.name+"/"+c.name, func(b *testing.B) {
				sales := make([]sale, c.size)
				for i := range sales {
					if sales[i] = (sale{day: int64(i), units: c.unitsOf(i)}); c.distinctKeys {
						sales[i].region = fmt.Sprint(i)
					}
				}
				for b.Loop() {
					db := on.fresh(b)
					exec(b, db, "CREATE TABLE t (region TEXT PRIMARY KEY, "+c.table+")")
					if refused := sift(b, db, sales, c.size, 1, sqldb.Upsert(db, "t", region.Key(), units("u").Sum(), inOrder)); len(refused) != c.bad {
						b.Fatalf("%d are refused, want %d", len(refused), c.bad)
					}
				}
				b.ReportMetric(float64(c.size*b.N)/b.Elapsed().Seconds(), "records/s")
			})
		}
	}
}
