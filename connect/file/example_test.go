package file_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

type Order struct {
	Customer string `csv:"customer" json:"customer"`
	Items    int    `csv:"items" json:"items"`
}

// The file has a title, semicolons, capitals in its header, and a bad row.
func ExampleSpout() {
	t := gale.New("orders", gale.Logger(slog.New(slog.DiscardHandler)))
	orders := gale.AddSpout(t, "orders", file.Spout([]string{"testdata/orders.csv"}, file.CSV[Order]()),
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
			fmt.Println(letter.Cause)
			return nil
		}))
	gale.AddBasicBolt(t, "print", orders.Shuffle(), gale.Func(
		func(_ context.Context, r file.Record[Order], _ *gale.Emitter[gale.None]) error {
			fmt.Printf("line %d: %+v\n", r.Line, r.Value)
			return nil
		}))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// line 4: {Customer:Corner Shop Items:3}
	// line 5: {Customer:Bread; Butter Items:12}
	// file: testdata/orders.csv:6: column "items": "some" is not a valid int
}

// CSV becomes JSON Lines, and the bad row is read back from the dead letters.
func ExampleSink() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	dead := filepath.Join(dir, "dead.jsonl")

	t := gale.New("convert", gale.Logger(slog.New(slog.DiscardHandler)), gale.DeadLetters(file.DeadLetterHandler(dead)))
	orders := gale.AddSpout(t, "orders", file.Spout([]string{"testdata/orders.csv"}, file.CSV[Order]()))
	values := gale.Convert(orders.Shuffle(), func(r file.Record[Order]) Order { return r.Value })
	gale.AddBolt(t, "json", values, file.Sink("-", file.JSONLines[Order]()))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}

	t = gale.New("review")
	letters := gale.AddSpout(t, "letters", file.Spout([]string{dead}, file.Letters[file.Record[Order]]()))
	texts := gale.Convert(letters.Shuffle(), func(r file.Record[file.Letter[file.Record[Order]]]) string { return r.Value.Text })
	gale.AddBolt(t, "print", texts, file.Sink("-", file.Lines()))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"customer":"Corner Shop","items":3}
	// {"customer":"Bread; Butter","items":12}
	// Kiosk;some
}

// A second run on the same store adds nothing.
func ExampleSource() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	out := filepath.Join(dir, "orders.csv")

	t := gale.New("tidy")
	orders := txn.AddSpout(t, "orders", txn.NewMemoryStore(), file.Source([]string{"testdata/orders.csv"}, file.CSV[Order]()))
	values := gale.Convert(orders.Global(), func(r file.Record[Order]) Order { return r.Value })
	txn.AddCommitter(t, "csv", values, file.Committer(out, file.CSV[Order]()))
	txn.AddCommitter(t, "dead", txn.DeadLetters.Of(orders).Global(), file.DeadLetterCommitter(filepath.Join(dir, "dead.jsonl")))
	for range 2 {
		if err := t.Run(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	text, _ := os.ReadFile(out)
	fmt.Print(string(text))
	// Output:
	// customer,items
	// Corner Shop,3
	// "Bread; Butter",12
}
