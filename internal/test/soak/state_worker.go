package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/dedupe"
	joins "github.com/gale/gale/join"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

// stateOrder is one life of a stateful trial.
type stateOrder struct {
	Name, Dir, Postgres          string
	Tasks, BatchSize, CacheBytes int
	Final                        bool
}

func (o stateOrder) open(ctx context.Context) (*sqldb.DB, error) {
	if o.Postgres != "" {
		return postgres.Open(ctx, o.Postgres)
	}
	return sqlite.Open(ctx, filepath.Join(o.Dir, "state.db"))
}

func (o stateOrder) input(side int) string {
	return filepath.Join(o.Dir, [...]string{"left.jsonl", "right.jsonl"}[side])
}

// announcing tells the parent, as each commit begins, whether it is provisional.
type announcing struct {
	*sqldb.DB
	parent *json.Encoder
}

func (s *announcing) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	if err := s.parent.Encode(commit.Provisional); err != nil {
		return nil, gale.Permanent(err)
	}
	return s.DB.Begin(ctx, commit)
}

func workOnState(in io.Reader, out io.Writer) error {
	var o stateOrder
	if err := json.NewDecoder(in).Decode(&o); err != nil {
		return err
	}
	db, err := o.open(context.Background())
	if err != nil {
		return err
	}
	return errors.Join(o.topology(&announcing{db, json.NewEncoder(out)}).Run(context.Background()), db.Close())
}

func (o stateOrder) topology(store *announcing) *gale.Topology {
	type (
		line    = file.Record[visit]
		counted = window.Result[int64]
	)
	t := gale.New(o.Name)
	var sides []state.Input[visit]
	var late []gale.Input[gale.DeadLetter]
	for side, name := range []string{"left", "right"} {
		options := []gale.SpoutOption{[]gale.SpoutOption{txn.BatchSize(o.BatchSize), txn.InLaneOf("left")}[side]}
		if o.Final {
			options = append(options, txn.Final())
		}
		lines := txn.AddSpout(t, name, store, txn.Timed(file.Source([]string{o.input(side)}, file.JSONLines[visit]()),
			func(l line) time.Time { return time.Unix(l.Value.At, 0) }, lateness*time.Second), options...)
		visits := gale.AddBasicBolt(t, name+"-visits", lines.Shuffle(),
			state.Each(func(l line, emit func(visit)) error { emit(l.Value); return nil }), gale.Parallelism(o.Tasks))
		sides = append(sides, state.ByKey(visits, func(v visit) string { return v.Key }))
		late = append(late, txn.DeadLetters.Of(lines).Global())
	}
	save := func(table string, rows gale.Input[stateRow]) {
		key := sqldb.Text("k", func(r stateRow) string { return r.key })
		a, b := sqldb.Int("a", func(r stateRow) int64 { return r.a }), sqldb.Int("b", func(r stateRow) int64 { return r.b })
		c := sqldb.Int("c", func(r stateRow) int64 { return r.c })
		committer := sqldb.Insert(store.DB, o.Name+table, key, a, b, c)
		if table == "sliding" {
			committer = sqldb.Upsert(store.DB, o.Name+table, key.Key(), a.Key(), b.Sum(), c.Max())
		}
		txn.AddCommitter(t, "save-"+table, rows, committer, gale.Parallelism(o.Tasks))
	}
	save("sessions", stateRows(o, t, "sessions", sides[0], window.Sessions(sessionGap*time.Second, window.Count[visit]()), func(s counted) stateRow {
		return stateRow{s.Key, s.Start.UTC().Unix(), s.End.UTC().Unix(), s.Value}
	}))
	save("sliding", stateRows(o, t, "sliding", sides[1], window.Sliding(slidingSize*time.Second, time.Second, window.Count[visit]()), func(w counted) stateRow {
		return stateRow{w.Key, w.Start.UTC().Unix() / 100, w.Value, w.Value}
	}))
	save("pairs", stateRows(o, t, "pairs", joins.Sides(sides[0], sides[1]), joins.Left[visit, visit](joinFrom*time.Second, joinTo*time.Second), func(p joins.Pair[visit, visit]) stateRow {
		return stateRow{key: p.Left.Key, a: p.Left.ID, b: p.Right.ID}
	}))
	save("firsts", stateRows(o, t, "firsts", sides[0], dedupe.First[visit](horizon*time.Second), func(v visit) stateRow { return stateRow{key: v.Key, a: v.ID} }))
	save("late", gale.Convert(gale.Merge(late...), func(letter gale.DeadLetter) stateRow {
		if l, ok := letter.Value.(line); ok && errors.Is(letter.Cause, txn.ErrLate) {
			return stateRow{key: l.Value.Key, a: l.Value.ID}
		}
		return stateRow{key: letter.Cause.Error()}
	}))
	return t
}

func stateRows[In, S, Out any](o stateOrder, t *gale.Topology, name string, in state.Input[In], f state.Func[In, S, Out], row func(Out) stateRow) gale.Input[stateRow] {
	f.CacheBytes = o.CacheBytes
	return gale.Convert(state.Values(state.Add(t, name, in, f, gale.Parallelism(o.Tasks))), row)
}
