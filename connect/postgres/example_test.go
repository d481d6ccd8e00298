package postgres_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// Counts words into the table counts, exactly once however often it runs.
func ExampleOpen() {
	ctx := context.Background()
	db, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"), postgres.FreezeTimeout(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	t := gale.New("wordcount")
	words := txn.AddSpout(t, "words", db, txn.FromSlice([]string{"to", "be", "or", "not", "to", "be"}))
	txn.AddCommitter(t, "count", words.Shuffle(), sqldb.Upsert(db, "counts",
		sqldb.Text("word", func(word string) string { return word }).Key(), sqldb.Count[string]("n")))
	if err := t.Run(ctx); err != nil {
		log.Print(err)
	}
}
