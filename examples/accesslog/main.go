// Accesslog follows web server logs into per-minute counts in SQLite, exactly once.
//
//	go run ./examples/accesslog [-db FILE] [-once] LOG...
//
// It reads the common and combined formats of Apache and nginx, and fills the
// table hits(minute, status, count, bytes), with minutes in UTC such as
// 2026-01-31T09:05:00Z. Lines that it cannot read go to the table dead_letters.
// Quote a glob such as '/var/log/nginx/access.log*' to take in rotated files too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

func main() {
	path := flag.String("db", "hits.db", "the SQLite `file`")
	once := flag.Bool("once", false, "stop at the end of the logs, and do not follow them")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: accesslog [-db FILE] [-once] LOG...")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	// A signal is how following ends.
	if err := run(ctx, *path, flag.Args(), *once); err != nil && (*once || !errors.Is(err, context.Canceled)) {
		fmt.Fprintln(os.Stderr, "accesslog:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, path string, logs []string, once bool) error {
	db, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	// Clients put any bytes in a request, and none of those fields is kept.
	options := []file.Option{file.Encoding("binary")}
	if !once {
		options = append(options, file.Follow())
	}

	t := gale.New("accesslog")
	lines := txn.AddSpout(t, "lines", db, file.Source(logs, file.Lines(), options...))
	hits := gale.AddBasicBolt(t, "parse", lines.Shuffle(), gale.Func(parseLine))
	txn.AddCommitter(t, "count", hits.Shuffle(), sqldb.Upsert(db, "hits",
		sqldb.Text("minute", func(h hit) string { return h.minute }).Key(),
		sqldb.Int("status", func(h hit) int64 { return h.status }).Key(),
		sqldb.Count[hit]("count"),
		sqldb.Int("bytes", func(h hit) int64 { return h.bytes }).Sum()))
	letters := gale.Merge(txn.DeadLetters.Of(lines).Global(), txn.DeadLetters.Of(hits).Global())
	txn.AddCommitter(t, "dead-letters", letters, sqldb.DeadLetterCommitter(db, "dead_letters"))
	err = t.Run(ctx)
	if n := t.Stats().Component("lines/coordinator").DeadLetters; n > 0 {
		fmt.Fprintf(os.Stderr, "%d lines could not be read; see the table dead_letters\n", n)
	}
	return err
}

func parseLine(ctx context.Context, line file.Record[string], out *gale.Emitter[hit]) error {
	h, err := parse(line.Value)
	if err != nil {
		return txn.Reject(ctx, out, gale.DeadLetter{Origin: fmt.Sprintf("%s:%d", line.File, line.Line), Value: line.Value, Cause: err})
	}
	out.Emit(h)
	return nil
}
