// Sessions finds visitors' sessions in JSON Lines of clicks, exactly once.
//
//	go run ./examples/sessions -db FILE_OR_POSTGRES_URL [-parallelism N] FILE...
//
// It fills sessions(visitor, first_click, last_click, clicks). A later run with more
// input corrects the sessions that were open. Late and unreadable lines go to dead_letters.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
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
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

type click struct {
	Visitor *string   `json:"visitor"`
	Time    time.Time `json:"time"`
}

// UnmarshalJSON makes a dead letter of a line that is no click.
func (c *click) UnmarshalJSON(line []byte) error {
	type fields click
	err := json.Unmarshal(line, (*fields)(c))
	if err == nil && (c.Visitor == nil || c.Time.IsZero()) {
		err = errors.New(`a click needs "visitor" and "time"`)
	}
	return err
}

type (
	line    = file.Record[click]
	session = window.Result[int64]
)

func sessions(db *sqldb.DB, paths []string, gap time.Duration, tasks gale.Option) *gale.Topology {
	t := gale.New("sessions")
	clicks := txn.AddSpout(t, "clicks", db, txn.Timed(file.Source(paths, file.JSONLines[click]()),
		func(l line) time.Time { return l.Value.Time }, time.Minute))
	visits := state.Add(t, "visits", state.ByKey(clicks, func(l line) string { return *l.Value.Visitor }),
		window.Sessions(gap, window.Count[line]()), tasks)
	saved := txn.AddCommitter(t, "save", state.Values(visits), sqldb.Insert(db, "sessions",
		sqldb.Text("visitor", func(s session) string { return s.Key }),
		sqldb.Time("first_click", func(s session) time.Time { return s.Start.UTC() }),
		sqldb.Time("last_click", func(s session) time.Time { return s.End.UTC() }),
		sqldb.Int("clicks", func(s session) int64 { return s.Value })))
	letters := gale.Merge(txn.DeadLetters.Of(clicks).Global(), txn.DeadLetters.Of(visits).Global(), txn.DeadLetters.Of(saved).Global())
	txn.AddCommitter(t, "letters", letters, sqldb.DeadLetterCommitter(db, "dead_letters"))
	return t
}

func main() {
	address := flag.String("db", "", "a SQLite `file`, or a PostgreSQL URL")
	tasks := flag.Int("parallelism", 1, "tasks that keep sessions")
	log.SetFlags(0)
	if flag.Parse(); *address == "" || flag.NArg() == 0 {
		log.Print("usage: sessions -db FILE_OR_POSTGRES_URL [-parallelism N] FILE...")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	db, err := open(ctx, *address)
	if err == nil {
		err = errors.Join(sessions(db, flag.Args(), 30*time.Minute, gale.Parallelism(*tasks)).Run(ctx), db.Close())
	}
	if err != nil {
		log.Fatal("sessions: ", err)
	}
}

func open(ctx context.Context, address string) (*sqldb.DB, error) {
	if strings.Contains(address, "://") {
		return postgres.Open(ctx, address)
	}
	return sqlite.Open(ctx, address)
}
