// Wordcount counts the words of text files, with every word tracked.
//
//	go run ./examples/wordcount [-parallelism N] [-fail-rate P] [FILE...]
//
// It prints each word after its count, the most frequent first. With no file it
// counts the project's README.
package main

import (
	"bufio"
	"cmp"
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
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
)

func main() {
	parallelism := flag.Int("parallelism", 1, "tasks for each of split and count")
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
	var tallies gathered

	// Run returns what matters; the log would only list the failures that were asked for.
	t := gale.New("wordcount", gale.Logger(slog.New(slog.DiscardHandler)))
	lines := gale.AddSpout(t, "lines",
		// strings.Fields takes any bytes and any length, so the reader does too.
		file.Spout(file.Lines(), paths, file.Encoding("binary"), file.MaxRecordSize(1<<30), file.KeepBlankLines()),
		gale.Retry(gale.RetryPolicy{Attempts: -1, Backoff: time.Microsecond, MaxBackoff: time.Microsecond}),
		// A replay counts words again, and a program that was only suspended must not do that.
		gale.MessageTimeout(0))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split), gale.Parallelism(parallelism))
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), func(gale.Task) (*counter, error) {
		return &counter{counts: map[string]*int64{}, failRate: failRate, result: &tallies}, nil
	}, gale.Parallelism(parallelism))
	if err := t.Run(ctx); err != nil {
		return err
	}

	if err := tallies.print(stdout); err != nil {
		return err
	}
	stats := t.Stats()
	spout, seconds := stats.Component("lines"), stats.Elapsed.Seconds()
	_, err := fmt.Fprintf(stderr, "%d lines acked, %d failed in %.2f s: %.0f lines/s, %.0f words/s\n",
		spout.Acked, spout.Failed, seconds, float64(spout.Acked)/seconds, float64(stats.Component("count").Acked)/seconds)
	return err
}

// split emits the words of a line. Each is anchored to it, so the line is acked when all are counted.
func split(_ context.Context, line file.Record[string], out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line.Value) {
		out.Emit(word)
	}
	return nil
}

var errInjected = errors.New("failed on purpose")

// counter counts the words that the grouping gives to one task.
type counter struct {
	counts   map[string]*int64
	failRate float64
	result   *gathered
}

func (c *counter) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	if c.failRate > 0 && rand.Float64() < c.failRate {
		return errInjected
	}
	count := c.counts[word]
	if count == nil {
		count = new(int64)
		c.counts[strings.Clone(word)] = count // the word itself would keep a block of the file in memory
	}
	*count++
	return nil
}

func (c *counter) Close() error {
	c.result.Lock()
	defer c.result.Unlock()
	for word, count := range c.counts {
		c.result.tallies = append(c.result.tallies, tally{word, *count})
	}
	return nil
}

type tally struct {
	word  string
	count int64
}

// gathered holds the counts of the tasks that have finished.
type gathered struct {
	sync.Mutex
	tallies []tally
}

func (g *gathered) print(to io.Writer) error {
	slices.SortFunc(g.tallies, func(a, b tally) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.word, b.word)) })
	out := bufio.NewWriter(to)
	for _, t := range g.tallies {
		fmt.Fprintf(out, "%d\t%s\n", t.count, t.word)
	}
	return out.Flush()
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
