package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

// stateVariable holds a stateWork, in the copy of the program that is to do it.
const stateVariable = "GALE_BENCH_STATE"

// stateWork counts the lines of each key. A line is a key and a time in milliseconds.
type stateWork struct {
	Input, Store string
	Sessions     bool // count in sessions that stay open, into a table
	Living       int  // if set, a key expires when this many lines have followed it
}

// workIfAsked does not return in a copy that the suite state has started.
func workIfAsked() {
	order := os.Getenv(stateVariable)
	if order == "" {
		return
	}
	var w stateWork
	meter := race.StartMeter()
	err := json.Unmarshal([]byte(order), &w)
	if err == nil {
		err = w.run(context.Background())
	}
	if err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(meter.Reading())); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (w stateWork) open(ctx context.Context) (*sqldb.DB, error) {
	if strings.Contains(w.Store, "://") {
		return postgres.Open(ctx, w.Store)
	}
	return sqlite.Open(ctx, w.Store)
}

func (w stateWork) run(ctx context.Context) error {
	type (
		line    = file.Record[string]
		session = window.Result[int64]
	)
	db, err := w.open(ctx)
	if err != nil {
		return err
	}
	t := gale.New("state")
	lines := txn.AddSpout(t, "lines", db, txn.Timed(file.Source([]string{w.Input}, file.Lines()), func(l line) time.Time {
		millis, _ := strconv.ParseInt(l.Value[9:], 10, 64)
		return time.UnixMilli(millis)
	}, 0))
	keyed := state.ByKey(lines, func(l line) string { return l.Value[:8] })
	if w.Sessions {
		sessions := state.Add(t, "keep", keyed, window.Sessions(24*time.Hour, window.Count[line]()))
		txn.AddCommitter(t, "save", state.Values(sessions), sqldb.Insert(db, "sessions",
			sqldb.Text("name", func(s session) string { return s.Key }), sqldb.Int("lines", func(s session) int64 { return s.Value })))
	} else {
		state.Add(t, "keep", keyed, state.Func[line, int64, gale.None]{
			TTL:     time.Duration(max(w.Living-1, 0)) * time.Millisecond,
			OnEvent: func(k *state.Key[int64, gale.None], _ event.Of[line]) error { k.Value++; return nil },
		})
	}
	return errors.Join(t.Run(ctx), db.Close())
}
