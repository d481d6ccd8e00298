package file_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

type Order struct {
	Customer string `csv:"customer" json:"customer"`
	Items    int    `csv:"items" json:"items"`
}

func printRecord[T any](_ context.Context, r file.Record[T], _ *gale.Emitter[gale.None]) error {
	fmt.Printf("line %d: %+v\n", r.Line, r.Value)
	return nil
}

// The file has a title, semicolons, capitals in its header, and a bad row.
func ExampleSpout() {
	t := gale.New("orders", gale.Logger(slog.New(slog.DiscardHandler)))
	orders := gale.AddSpout(t, "orders", file.Spout([]string{"testdata/orders.csv"}, file.CSV[Order]()),
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
			fmt.Println(letter.Cause)
			return nil
		}))
	gale.AddBasicBolt(t, "print", orders.Shuffle(), gale.Func(printRecord[Order]))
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

// Each run goes on after the lines that the one before finished.
func ExamplePositions() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "app.log")

	t := gale.New("tail")
	lines := gale.AddSpout(t, "log", file.Spout([]string{path}, file.Lines(), file.Positions(filepath.Join(dir, "positions"))))
	gale.AddBasicBolt(t, "print", lines.Shuffle(), gale.Func(printRecord[string]))
	for _, text := range []string{"started\n", "started\nstopped\n"} {
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o666), t.Run(context.Background())); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// line 1: started
	// line 2: stopped
}

// The file appears after the run has begun. A followed spout runs until it is stopped.
func ExampleFollow() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	time.AfterFunc(50*time.Millisecond, func() { _ = os.WriteFile(filepath.Join(dir, "app.log"), []byte("started\n"), 0o666) })

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	t := gale.New("tail", gale.Logger(slog.New(slog.DiscardHandler)))
	lines := gale.AddSpout(t, "logs", file.Spout([]string{filepath.Join(dir, "*.log")}, file.Lines(), file.Follow()))
	gale.AddBasicBolt(t, "print", lines.Shuffle(), gale.Func(
		func(ctx context.Context, r file.Record[string], out *gale.Emitter[gale.None]) error {
			stop()
			return printRecord(ctx, r, out)
		}))
	fmt.Println(t.Run(ctx))
	// Output:
	// line 1: started
	// context canceled
}

// The columns are chosen at run time, and the file is from an old spreadsheet.
func ExampleCSV() {
	dir, _ := os.MkdirTemp("", "")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "menu.tsv")
	if err := os.WriteFile(path, []byte("Dish\tUnit Price\r\ncr\xeape\t4\r\n"), 0o666); err != nil {
		log.Fatal(err)
	}

	t := gale.New("menu")
	format := file.CSV[map[string]string](file.Columns("dish", "unit_price"), file.Delimiter('\t'))
	rows := gale.AddSpout(t, "rows", file.Spout([]string{path}, format, file.Encoding("windows-1252")))
	gale.AddBasicBolt(t, "print", rows.Shuffle(), gale.Func(printRecord[map[string]string]))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: line 2: map[dish:crêpe unit_price:4]
}
