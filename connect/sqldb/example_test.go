package sqldb_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

type Order struct {
	Region string
	Amount decimal.Decimal
}

var orders = []Order{
	{"north", decimal.RequireFromString("0.10")},
	{"south", decimal.RequireFromString("5")},
	{"north", decimal.RequireFromString("0.20")},
}

func ExampleUpsert() {
	db, cleanUp := temporaryDB()
	defer cleanUp()

	t := gale.New("sales")
	in := txn.AddSpout(t, "orders", db, txn.FromSlice(orders))
	txn.AddCommitter(t, "totals", in.Shuffle(), sqldb.Upsert(db, "totals",
		sqldb.Text("region", func(o Order) string { return o.Region }).Key(),
		sqldb.Count[Order]("orders"),
		sqldb.Decimal("total", func(o Order) decimal.Decimal { return o.Amount }).Sum(),
	), gale.Parallelism(2))
	check(t.Run(context.Background()))
	check(t.Run(context.Background())) // finds nothing new

	show(db, "SELECT region || ' ' || orders || ' ' || total FROM totals ORDER BY region")
	// Output:
	// north 2 0.30
	// south 1 5
}

// A tuple that the database cannot hold is put aside, in the same commit.
func ExampleInsert() {
	db, cleanUp := temporaryDB()
	defer cleanUp()

	t := gale.New("roots")
	in := txn.AddSpout(t, "numbers", db, txn.FromSlice([]float64{9, -1}))
	stored := txn.AddCommitter(t, "store", in.Shuffle(), sqldb.Insert(db, "roots", sqldb.Float("root", math.Sqrt)))
	txn.AddCommitter(t, "letters", txn.DeadLetters.Of(stored).Global(), sqldb.DeadLetterCommitter(db, "dead_letters"))
	check(t.Run(context.Background()))

	show(db, "SELECT root FROM roots")
	show(db, "SELECT value || ': ' || cause FROM dead_letters")
	// Output:
	// 3
	// -1: sqldb: table "roots": column "root": NaN is not stored; use NullIf to make it NULL
}

// stock takes one from the stock for each order.
type stock struct {
	db   *sqldb.DB
	sold int64
}

func (s *stock) Execute(context.Context, Order, *gale.Emitter[gale.None]) error {
	s.sold++
	return nil
}

func (s *stock) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return s.db.InTransaction(ctx, func(tx *sqldb.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE stock SET units = units - $1", s.sold)
		return err
	})
}

func ExampleDB_InTransaction() {
	db, cleanUp := temporaryDB()
	defer cleanUp()
	_, err := db.SQL().Exec("CREATE TABLE stock AS SELECT 10 AS units")
	check(err)

	t := gale.New("stock")
	in := txn.AddSpout(t, "orders", db, txn.FromSlice(orders), txn.BatchSize(2))
	txn.AddCommitter(t, "stock", in.Shuffle(), txn.PerAttempt(func(txn.Attempt) *stock { return &stock{db: db} }))
	check(t.Run(context.Background()))

	show(db, "SELECT units FROM stock")
	// Output: 7
}

func ExampleSink() {
	db, cleanUp := temporaryDB()
	defer cleanUp()

	t := gale.New("archive")
	in := gale.AddSpout(t, "orders", gale.FromSeq(slices.Values(orders)))
	gale.AddBolt(t, "store", in.Shuffle(), sqldb.Sink(db, "orders", []sqldb.Column[Order]{
		sqldb.Text("region", func(o Order) string { return o.Region }),
		sqldb.Decimal("amount", func(o Order) decimal.Decimal { return o.Amount }),
	}))
	check(t.Run(context.Background()))

	show(db, "SELECT region || ' ' || amount FROM orders")
	// Output:
	// north 0.10
	// south 5
	// north 0.20
}

func temporaryDB() (db *sqldb.DB, cleanUp func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	db, err = sqlite.Open(context.Background(), filepath.Join(dir, "example.db"))
	check(err)
	return db, func() { db.Close(); os.RemoveAll(dir) }
}

func show(db *sqldb.DB, query string) {
	rows, err := db.SQL().Query(query)
	check(err)
	defer rows.Close()
	for rows.Next() {
		var line string
		check(rows.Scan(&line))
		fmt.Println(line)
	}
	check(rows.Err())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Min passes over the NULL, and Replace keeps the last value.
func ExampleColumn_NullIf() {
	db, cleanUp := temporaryDB()
	defer cleanUp()

	t := gale.New("prices")
	in := txn.AddSpout(t, "prices", db, txn.FromSlice([]int64{7, 0, 5, 6}))
	price := func(p int64) int64 { return p }
	txn.AddCommitter(t, "store", in.Global(), sqldb.Upsert(db, "prices",
		sqldb.Text("item", func(int64) string { return "tea" }).Key(),
		sqldb.Int("lowest", price).NullIf(func(p int64) bool { return p == 0 }).Min(),
		sqldb.Int("highest", price).Max(),
		sqldb.Int("latest", price).Replace()))
	check(t.Run(context.Background()))

	show(db, "SELECT lowest || ' ' || highest || ' ' || latest FROM prices")
	// Output: 5 7 6
}
