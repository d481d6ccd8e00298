package sqldb_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

func TestMain(m *testing.M) { testservice.Main(m) }

// backend is one of the two databases.
type backend struct {
	name   string
	create func(testing.TB) (address string)
	open   func(ctx context.Context, address string, readOnly bool) (*sqldb.DB, error)
}

var (
	onSQLite = backend{"sqlite",
		func(t testing.TB) string { return filepath.Join(t.TempDir(), "gale.db") },
		func(ctx context.Context, path string, readOnly bool) (*sqldb.DB, error) {
			if readOnly {
				return sqlite.Open(ctx, path, sqlite.ReadOnly())
			}
			return sqlite.Open(ctx, path)
		}}
	onPostgres = backend{"postgres",
		func(t testing.TB) string {
			return testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t)
		},
		func(ctx context.Context, url string, readOnly bool) (*sqldb.DB, error) {
			if readOnly {
				return postgres.Open(ctx, url, postgres.ReadOnly())
			}
			return postgres.Open(ctx, url)
		}}
)

func onBoth(t *testing.T, test func(*testing.T, backend)) {
	for _, b := range []backend{onSQLite, onPostgres} {
		t.Run(b.name, func(t *testing.T) { test(t, b) })
	}
}

// pick returns the value that is meant for this backend.
func pick[V any](b backend, forSQLite, forPostgres V) V {
	if b.name == onSQLite.name {
		return forSQLite
	}
	return forPostgres
}

func (b backend) connect(t testing.TB, address string) *sqldb.DB {
	t.Helper()
	db, err := b.open(t.Context(), address, false)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func (b backend) fresh(t testing.TB) *sqldb.DB { return b.connect(t, b.create(t)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func exec(t testing.TB, db *sqldb.DB, statement string) {
	t.Helper()
	_, err := db.SQL().Exec(statement)
	must(t, err)
}

// selectRows returns the rows sorted, each with its values joined by "|".
func selectRows(t *testing.T, db *sqldb.DB, query string) (all []string) {
	t.Helper()
	rows, err := db.SQL().Query(query)
	must(t, err)
	defer rows.Close()
	columns, _ := rows.Columns()
	for rows.Next() {
		values, texts := make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			values[i] = &values[i]
		}
		must(t, rows.Scan(slices.Clone(values)...))
		for i, value := range values {
			switch v := value.(type) {
			case nil:
				value = "NULL"
			case []byte:
				value = string(v)
			case time.Time:
				value = v.UTC().Format("2006-01-02T15:04:05.000000Z")
			case bool:
				value = map[bool]int{true: 1}[v]
			}
			texts[i] = fmt.Sprint(value)
		}
		all = append(all, strings.Join(texts, "|"))
	}
	must(t, rows.Err())
	slices.Sort(all)
	return all
}

func wantRows(t *testing.T, db *sqldb.DB, query string, want ...string) {
	t.Helper()
	if got := selectRows(t, db, query); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s\n got %.200q\nwant %.200q", query, got, want)
	}
}

func newTopology(name string) *gale.Topology {
	return gale.New(name, gale.Logger(slog.New(slog.DiscardHandler)), gale.Retry(gale.RetryPolicy{Backoff: time.Millisecond}))
}

type committer[T any] = func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error)

// feed gives records to a committer in batches, shuffled over its tasks.
func feed[T any](t *testing.T, db *sqldb.DB, records []T, batchSize, tasks int, prepare committer[T]) error {
	topology, in := newFeed(db, records, batchSize)
	txn.AddCommitter(topology, "out", inTurn(in), prepare, gale.Parallelism(tasks))
	return topology.Run(t.Context())
}

// newFeed returns a topology that is new to the database, and its spout's stream.
func newFeed[T any](db *sqldb.DB, records []T, batchSize int) (*gale.Topology, gale.Stream[T]) {
	name := "feed" + rand.Text()
	topology := newTopology(name)
	return topology, txn.AddSpout(topology, "in", db, txn.FromSlice(records).Named(name), txn.BatchSize(batchSize))
}

// inTurn gives each task every nth tuple, which Shuffle does not promise.
func inTurn[T any](stream gale.Stream[T]) gale.Input[T] {
	return stream.Custom(func(_ gale.Task, tasks []int) func(T) []int {
		sent := 0
		return func(T) []int { sent++; return tasks[sent%len(tasks):][:1] }
	})
}

func itself[T any](v T) T { return v }

func countWords(db *sqldb.DB, table string) committer[string] {
	return sqldb.Upsert(db, table, sqldb.Text("word", itself[string]).Key(), sqldb.Count[string]("count"))
}

// finisher is a committer that ignores its tuples.
type finisher[T any] func(context.Context) error

func (finisher[T]) CommitPhase()                                               {}
func (finisher[T]) Execute(context.Context, T, *gale.Emitter[gale.None]) error { return nil }
func (f finisher[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return f(ctx)
}

func finishWith[T any](finish func(context.Context, txn.Attempt) error) committer[T] {
	return txn.PerAttempt(func(a txn.Attempt) txn.Committer[T, gale.None] {
		return finisher[T](func(ctx context.Context) error { return finish(ctx, a) })
	})
}

func waitFor(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
