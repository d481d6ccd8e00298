//go:build soak && unix

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// The test binary is also the workers: the example itself, or one of three other
// topologies that take the same flags.
const (
	shapeVariable   = "GALE_TEST_SHAPE"
	journalVariable = "GALE_TEST_JOURNALS"

	intoPostgres = "postgres"
	intoKafka    = "kafka"
	crossing     = "crossing"
	keyed        = "keyed"

	resultsTopic = "results"
)

var shapes = []string{intoPostgres, intoKafka, crossing, keyed}

func TestMain(m *testing.M) {
	shape := os.Getenv(shapeVariable)
	if shape == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends when the test does, however that happens
		os.Exit(3)
	}()
	if shape == intoPostgres {
		main()
		return
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := runShape(ctx, shape); !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(1)
	}
}

// token is a word, with a name that no other in the input has.
type token struct{ Word, ID string }

func wordOf(t token) gale.Key { return gale.StringKey(t.Word) }

func tokenize(_ context.Context, line kafka.Record, out *gale.Emitter[token]) error {
	for i, word := range strings.Fields(string(line.Value)) {
		out.Emit(token{word, fmt.Sprintf("%s.%d", line.Key, i)})
	}
	return nil
}

func runShape(ctx context.Context, shape string) error {
	connection, topics := kafka.Connection{Brokers: []string{*brokers}}, []string{*topic}
	t := gale.New(shape, gale.DrainTimeout(time.Minute))
	options := []cluster.Option{cluster.SessionTimeout(*sessionTimeout)}
	tokensOf := func(lines gale.Stream[kafka.Record]) gale.Stream[token] {
		return gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(tokenize), gale.Parallelism(2))
	}
	switch shape {
	case intoKafka:
		store := kafka.NewStore(connection, "results-state")
		defer store.Close()
		tokens := tokensOf(txn.AddSpout(t, "lines", store, kafka.Source(connection, topics, kafka.Raw)))
		txn.AddCommitter(t, "write", tokens.Shuffle(), kafka.Committer(store, resultsTopic, func(t token) (kafka.Record, error) {
			return kafka.Record{Key: []byte(t.Word), Value: []byte(t.ID)}, nil
		}), gale.Parallelism(2))
	case crossing:
		db, err := postgres.Open(ctx, *address, postgres.FreezeTimeout(*sessionTimeout))
		if err != nil {
			return err
		}
		defer db.Close()
		tokens := tokensOf(txn.AddSpout(t, "lines", db, kafka.Source(connection, topics, kafka.Raw)))
		txn.AddCommitter(t, "count", tokens.ByKey(wordOf), sqldb.Upsert(db, "word_counts",
			sqldb.Text("word", func(t token) string { return t.Word }).Key(), sqldb.Count[token]("count"),
			sqldb.Text("last", func(t token) string { return t.ID }).Replace()), gale.Parallelism(2))
		options = append(options, cluster.Cross("count"))
	case keyed:
		journal, err := os.Create(filepath.Join(os.Getenv(journalVariable), fmt.Sprint(os.Getpid())))
		if err != nil {
			return err
		}
		defer journal.Close()
		tokens := tokensOf(gale.AddSpout(t, "lines", kafka.Spout(connection, "keyed-lines", topics, kafka.Raw)))
		gale.AddBasicBolt(t, "own", tokens.ByKey(wordOf), func(gale.Task) (*owner, error) {
			return &owner{journal: journal, has: map[cluster.Partition]bool{}}, nil
		}, gale.Parallelism(2))
	}
	return cluster.Run(ctx, t, connection, *group, options...)
}

// owner writes what happens to it into its process's journal, before it acks.
type owner struct {
	journal *os.File
	has     map[cluster.Partition]bool
}

func (o *owner) note(event string, about any) error {
	_, err := fmt.Fprintln(o.journal, event, about, time.Now().UnixNano())
	return err
}

func (o *owner) Execute(_ context.Context, t token, _ *gale.Emitter[gale.None]) error {
	for p := range o.has {
		if p.Has(wordOf(t)) {
			return o.note("saw", t.ID)
		}
	}
	return o.note("stray", t.ID)
}

func (o *owner) Gained(_ context.Context, p cluster.Partition) error {
	o.has[p] = true
	return o.note("gained", p.Index)
}

func (o *owner) Lost(_ context.Context, p cluster.Partition, evicted bool) error {
	if delete(o.has, p); evicted {
		return o.note("evicted", p.Index)
	}
	return o.note("lost", p.Index)
}
