// Topwords is Storm's rolling top words: every three seconds it prints the five
// most frequent words of the last nine. It follows files until it is interrupted.
//
//	go run ./examples/topwords FILE...
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

const length, every = 9 * time.Second, 3 * time.Second

type (
	count   = window.Result[int64]
	ranking = window.Result[[]count]
)

func split(line file.Record[string], emit func(string)) error {
	for word := range strings.FieldsSeq(line.Value) {
		emit(word)
	}
	return nil
}

func mostFirst(a, b count) int {
	return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Key, b.Key))
}

func topWords(source txn.Source[file.Record[string]], out io.Writer) *gale.Topology {
	t := gale.New("topwords")
	lines := txn.AddSpout(t, "lines", txn.NewMemoryStore(), txn.Clocked(source), txn.Final())
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), state.Each(split))
	counts := state.Add(t, "count", state.ByKey(words, func(word string) string { return word }),
		window.Sliding(length, every, window.Count[string]()), gale.Parallelism(4))
	// The counts of one window all have its last instant, so they meet in one window here.
	rankings := state.Add(t, "rank", state.ByKey(counts, func(count) string { return "" }), window.Tumbling(every, window.Top(5, mostFirst)))
	gale.AddBasicBolt(t, "print", rankings.Global(), gale.Func(func(_ context.Context, r event.Of[ranking], _ *gale.Emitter[gale.None]) error {
		text := r.Value.End.UTC().Format(time.TimeOnly)
		for _, c := range r.Value.Value {
			text += fmt.Sprintf("  %s %d", c.Key, c.Value)
		}
		_, err := fmt.Fprintln(out, text)
		return err
	}))
	return t
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: topwords FILE...")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	err := topWords(file.Source(os.Args[1:], file.Lines(), file.Follow(), file.Encoding("binary")), os.Stdout).Run(ctx)
	if !errors.Is(err, context.Canceled) {
		log.Fatal("topwords: ", err)
	}
}
