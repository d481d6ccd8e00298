// Txwordcount counts the words of text files into a database, exactly once.
//
//	go run ./examples/txwordcount -db FILE_OR_POSTGRES_URL [-batch LINES] [-parallelism N] [-fail-rate P] FILE...
//
// It fills the table word_counts(word, count). Kill it at any moment and run it
// again: the counts come out the same. A later run adds only the lines appended
// since. A word that PostgreSQL cannot hold goes to the table dead_letters.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

var (
	address     = flag.String("db", "", "a SQLite `file`, or a PostgreSQL URL")
	batch       = flag.Int("batch", 0, "most `lines` in a batch; 0 lets batches grow to suit the speed")
	parallelism = flag.Int("parallelism", 1, "tasks for each of split and count")
	failRate    = flag.Float64("fail-rate", 0, "share of attempts that fail, in either phase, so that their batches are replayed")
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: txwordcount -db FILE_OR_POSTGRES_URL [-batch LINES] [-parallelism N] [-fail-rate P] FILE...")
		flag.PrintDefaults()
	}
	if flag.Parse(); *address == "" || flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	err := run(ctx, flag.Args())
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("stopped before the end of the input; run it again to go on")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "txwordcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, paths []string) error {
	if !(*failRate >= 0 && *failRate < 1) {
		return fmt.Errorf("-fail-rate is %v, want at least 0 and less than 1", *failRate)
	}
	db, err := open(ctx, *address)
	if err != nil {
		return err
	}
	defer db.Close()

	var options []gale.TopologyOption
	if *failRate > 0 {
		options = append(options,
			gale.Retry(gale.RetryPolicy{Attempts: -1, Backoff: time.Microsecond, MaxBackoff: time.Microsecond}),
			gale.Logger(slog.New(slog.DiscardHandler))) // the log would only list the failures that were asked for
	}
	t := gale.New("txwordcount", options...)
	lines := txn.AddSpout(t, "lines", db,
		// strings.Fields takes any bytes and any length, so the reader does too.
		file.Source(paths, file.Lines(), file.Encoding("binary"), file.MaxRecordSize(1<<30), file.KeepBlankLines()),
		txn.BatchSize(*batch))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split), gale.Parallelism(*parallelism))
	counted := txn.AddCommitter(t, "count", words.ByKey(gale.StringKey), sqldb.Upsert(db, "word_counts",
		sqldb.Text("word", func(word string) string { return word }).Key(),
		sqldb.Count[string]("count"),
	), gale.Parallelism(*parallelism))
	txn.AddCommitter(t, "dead-letters", txn.DeadLetters.Of(counted).Global(), sqldb.DeadLetterCommitter(db, "dead_letters"))
	if *failRate > 0 {
		addFailures(t, db, lines, counted)
	}
	if err := t.Run(ctx); err != nil {
		return err
	}
	report(t.Stats())
	return nil
}

func open(ctx context.Context, address string) (*sqldb.DB, error) {
	if strings.Contains(address, "://") {
		return postgres.Open(ctx, address)
	}
	return sqlite.Open(ctx, address)
}

func split(_ context.Context, line file.Record[string], out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line.Value) {
		out.Emit(word)
	}
	return nil
}

func report(stats gale.Stats) {
	coordinator := stats.Component("lines/coordinator")
	for _, lane := range coordinator.Lanes {
		fmt.Fprintf(os.Stderr, "%d batches committed, up to txid %d, with %d replays in %.2f s\n",
			lane.Commits, lane.Committed, lane.Replays, stats.Elapsed.Seconds())
	}
	if coordinator.DeadLetters > 0 {
		fmt.Fprintf(os.Stderr, "%d words that the database cannot hold are not counted; see the table dead_letters\n", coordinator.DeadLetters)
	}
}

// addFailures makes attempts fail, as many in processing as in the commit phase.
func addFailures(t *gale.Topology, db *sqldb.DB, lines gale.Stream[file.Record[string]], counted gale.Stream[gale.None]) {
	half := *failRate / 2
	txn.AddBatchBolt(t, "fail-processing", lines.Global(), txn.PerAttempt(func(txn.Attempt) failer[file.Record[string]] {
		return func(context.Context) error { return failWithChance(half) }
	}))
	txn.AddCommitter(t, "fail-commit", counted.Global(), txn.PerAttempt(func(txn.Attempt) failer[gale.None] {
		return func(ctx context.Context) error {
			// By now the counts are written, so the failure has something to undo.
			return db.InTransaction(ctx, func(*sqldb.Tx) error { return failWithChance(half / (1 - half)) })
		}
	}))
}

func failWithChance(chance float64) error {
	if rand.Float64() < chance {
		return errors.New("failed on purpose")
	}
	return nil
}

// failer is a batch bolt that ignores its tuples, and is its own FinishBatch.
type failer[T any] func(context.Context) error

func (failer[T]) Execute(context.Context, T, *gale.Emitter[gale.None]) error { return nil }

func (f failer[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error { return f(ctx) }
