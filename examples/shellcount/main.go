// Shellcount is examples/wordcount with a Storm multilang bolt, in any language,
// as its split bolt. The bolt is sent the field "line" and emits the field "word".
//
//	go run ./examples/shellcount FILE -- python3 examples/shellcount/split.py
//	go run ./examples/shellcount FILE -- go run ./examples/stormsplit
//
// A line that fails is replayed, and its words that were counted before are
// counted again.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/examples/internal/tally"
	"github.com/gale/gale/multilang"
)

var (
	parallelism = flag.Int("parallelism", 1, "tasks for each of split and count")
	attempts    = flag.Int("attempts", 30, "how often a line is tried; negative for no limit")
	timeout     = flag.Duration("timeout", 30*time.Second, "how long a line may take, and the subprocess be silent")
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: shellcount [-parallelism N] [-attempts N] [-timeout D] FILE... -- COMMAND...")
		flag.PrintDefaults()
	}
	flag.Parse()
	dashes := slices.Index(flag.Args(), "--")
	if dashes < 1 || dashes == flag.NArg()-1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx, flag.Args()[:dashes], flag.Args()[dashes+1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "shellcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, paths, command []string, stdout, stderr io.Writer) error {
	const longestLine = 64 << 20
	var totals tally.Totals
	t := gale.New("shellcount", gale.MessageTimeout(*timeout))
	lines := gale.AddSpout(t, "lines", file.Spout(paths, file.Lines(), file.MaxRecordSize(longestLine), file.KeepBlankLines()),
		gale.Retry(gale.RetryPolicy{Attempts: *attempts, Backoff: time.Millisecond, MaxBackoff: 100 * time.Millisecond}))
	texts := gale.Convert(lines.Shuffle(), func(line file.Record[string]) string { return line.Value })
	words := gale.AddBolt(t, "split", texts, multilang.Bolt[string, string](command,
		multilang.InputFields("line"), multilang.OutputFields("word"),
		multilang.HangTimeout(*timeout), multilang.MaxFrameSize(2*longestLine),
	), gale.Parallelism(*parallelism))
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), totals.NewCounter, gale.Parallelism(*parallelism))
	if err := t.Run(ctx); err != nil {
		return err
	}
	return totals.Print(stdout, stderr, t.Stats())
}
