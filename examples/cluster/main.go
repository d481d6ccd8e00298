// Cluster counts the words of a Kafka topic's records into PostgreSQL, exactly
// once, with as many copies of this program as you start.
//
//	go run ./examples/cluster -brokers HOST:PORT -topic LINES -group NAME -db POSTGRES_URL [-session-timeout D]
//
// It fills the table word_counts(word, count), and runs until SIGTERM or an
// interrupt. Copies may come, go, crash or freeze, and the broker and the database
// may restart. A word that PostgreSQL cannot hold goes to the table dead_letters.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

var (
	brokers        = flag.String("brokers", "", "Kafka brokers, as `host:port` with commas between")
	topic          = flag.String("topic", "", "the `topic` to read")
	group          = flag.String("group", "", "the application's `name`, the same for all copies")
	address        = flag.String("db", "", "a PostgreSQL `URL`; the password can also come from PGPASSWORD")
	sessionTimeout = flag.Duration("session-timeout", 20*time.Second, "how long a copy may be silent before the others take over")
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: cluster -brokers HOST:PORT -topic LINES -group NAME -db POSTGRES_URL [-session-timeout D]")
		flag.PrintDefaults()
	}
	if flag.Parse(); *brokers == "" || *topic == "" || *group == "" || *address == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		fmt.Fprintln(os.Stderr, "cluster:", strings.TrimPrefix(err.Error(), "cluster: "))
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	// A copy that freezes inside a transaction loses its locks when it loses its partitions.
	db, err := postgres.Open(ctx, *address, postgres.FreezeTimeout(max(*sessionTimeout, time.Second)))
	if err != nil {
		return err
	}
	defer db.Close()
	connection := kafka.Connection{Brokers: strings.Split(*brokers, ",")}

	t := gale.New(*group)
	lines := txn.AddSpout(t, "lines", db, kafka.Source(connection, []string{*topic}, kafka.Text))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
	counted := txn.AddCommitter(t, "count", words.ByKey(gale.StringKey), sqldb.Upsert(db, "word_counts",
		sqldb.Text("word", func(word string) string { return word }).Key(),
		sqldb.Count[string]("count")))
	txn.AddCommitter(t, "rejects", txn.DeadLetters.Of(counted).Shuffle(), sqldb.DeadLetterCommitter(db, "dead_letters"))

	return cluster.Run(ctx, t, connection, *group, cluster.SessionTimeout(*sessionTimeout))
}

func split(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}
