package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

// A topology counts words into a file, which a report then opens for reading.
func ExampleOpen() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "words.db")

	db, err := sqlite.Open(ctx, path)
	if err != nil {
		log.Fatal(err)
	}
	t := gale.New("wordcount")
	words := txn.AddSpout(t, "words", db, txn.FromSlice([]string{"to", "be", "or", "not", "to", "be"}))
	txn.AddCommitter(t, "count", words.Shuffle(), sqldb.Upsert(db, "counts",
		sqldb.Text("word", func(word string) string { return word }).Key(), sqldb.Count[string]("n")))
	if err := errors.Join(t.Run(ctx), db.Close()); err != nil {
		log.Fatal(err)
	}

	report, err := sqlite.Open(ctx, path, sqlite.ReadOnly())
	if err != nil {
		log.Fatal(err)
	}
	defer report.Close()
	var n int
	err = report.SQL().QueryRowContext(ctx, "SELECT n FROM counts WHERE word = 'be'").Scan(&n)
	fmt.Println(n, err)
	// Output: 2 <nil>
}
