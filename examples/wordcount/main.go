// Wordcount counts the words of text files, with every word tracked.
//
//	go run ./examples/wordcount [-parallelism N] [-fail-rate P] [FILE...]
//
// It prints each word after its count, the most frequent first. With no file it
// counts the project's README. With -fail-rate a line is replayed at most ten
// times, and then its words are spared.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/examples/internal/tally"
)

// mostTasks bounds the default, since each split task has a buffer for each count task.
const mostTasks = 16

func main() {
	parallelism := flag.Int("parallelism", min(runtime.GOMAXPROCS(0), mostTasks), "tasks for each of split and count")
	failRate := flag.Float64("fail-rate", 0, "share of words that fail, so that their lines are replayed")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: wordcount [-parallelism N] [-fail-rate P] [FILE...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	paths := flag.Args()
	if len(paths) == 0 {
		paths = []string{readme()}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt ends the program at once
	if err := run(ctx, paths, *parallelism, *failRate, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "wordcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, paths []string, parallelism int, failRate float64, stdout, stderr io.Writer) error {
	if !(failRate >= 0 && failRate < 1) {
		return fmt.Errorf("-fail-rate is %v, want at least 0 and less than 1", failRate)
	}
	var totals tally.Totals

	// Run returns what matters; the log would only list the failures that were asked for.
	t := gale.New("wordcount", gale.Logger(slog.New(slog.DiscardHandler)))
	lines := gale.AddSpout(t, "lines",
		// strings.Fields takes any bytes and any length, so the reader does too.
		file.Spout(paths, file.Lines(), file.Encoding("binary"), file.MaxRecordSize(1<<30), file.KeepBlankLines()),
		gale.Retry(gale.RetryPolicy{Attempts: -1, Backoff: time.Microsecond, MaxBackoff: time.Microsecond}),
		// A replay counts words again, and a program that was only suspended must not do that.
		gale.MessageTimeout(0))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(splitter(newFaults(failRate))), gale.Parallelism(parallelism))
	gale.AddBasicBolt(t, "count", words.ByKey(word.key), func(task gale.Task) (flakyCounter, error) {
		counter, err := totals.NewCounter(task)
		return flakyCounter{counter}, err
	}, gale.Parallelism(parallelism))
	if err := t.Run(ctx); errors.Is(err, context.Canceled) {
		return errors.New("stopped before the end of the input, so there are no counts")
	} else if err != nil {
		return err
	}
	return totals.Print(stdout, stderr, t.Stats())
}

type word struct {
	text   string
	doomed bool // by -fail-rate
}

func (w word) key() gale.Key { return gale.StringKey(w.text) }

// splitter emits the words of a line. Each is anchored to it, so the line is acked when all are counted.
func splitter(faults *faults) func(context.Context, file.Record[string], *gale.Emitter[word]) error {
	return func(_ context.Context, line file.Record[string], out *gale.Emitter[word]) error {
		rate, failing := faults.rateFor(line), false
		for text := range strings.FieldsSeq(line.Value) {
			doomed := rate > 0 && rand.Float64() < rate
			failing = failing || doomed
			out.Emit(word{text, doomed})
		}
		if !failing {
			faults.passed(line)
		}
		return nil
	}
}

var errInjected = errors.New("failed on purpose")

// flakyCounter fails the doomed words, and counts the others.
type flakyCounter struct{ *tally.Counter }

func (c flakyCounter) Execute(ctx context.Context, w word, out *gale.Emitter[gale.None]) error {
	if w.doomed {
		return errInjected
	}
	return c.Counter.Execute(ctx, w.text, out)
}

// readme finds the README of the checkout that the program was built from, or else that of this directory.
func readme() string {
	const name = "README.md"
	if _, source, _, ok := runtime.Caller(0); ok {
		path := filepath.Join(filepath.Dir(source), "..", "..", name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return name
}
