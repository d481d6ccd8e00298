package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// newTopology ends at the first failure that is not an outage.
func newTopology(name string) *gale.Topology {
	return gale.New(name, gale.Logger(slog.New(slog.DiscardHandler)), gale.Retry(gale.RetryPolicy{Attempts: 1, Backoff: time.Millisecond}))
}

// wordCount commits one word a batch, and runs the functions in each transaction after the count.
func wordCount(name string, db *sqldb.DB, words []string, then ...func(context.Context, *sqldb.Tx) error) *gale.Topology {
	t := newTopology(name)
	in := txn.AddSpout(t, "in", db, txn.FromSlice(words).Named(name), txn.BatchSize(1))
	counted := txn.AddCommitter(t, "count", in.Shuffle(),
		sqldb.Upsert(db, "words", sqldb.Text("word", func(w string) string { return w }).Key(), sqldb.Count[string]("count")))
	txn.AddCommitter(t, "then", counted.Global(), txn.PerAttempt(func(txn.Attempt) statements { return statements{db, then} }))
	return t
}

type statements struct {
	db   *sqldb.DB
	each []func(context.Context, *sqldb.Tx) error
}

func (statements) Execute(context.Context, gale.None, *gale.Emitter[gale.None]) error { return nil }

func (s statements) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) (err error) {
	for _, f := range s.each {
		err = errors.Join(err, s.db.InTransaction(ctx, func(tx *sqldb.Tx) error { return f(ctx, tx) }))
	}
	return err
}

func replays(t *gale.Topology) int64 { return t.Stats().Component("in/coordinator").Lanes[0].Replays }

// cutAtCommit is a proxy that drops the client's connection at the COMMIT of
// the first few transactions that write to the table words. With deliver, the server
// gets the COMMIT a little later, when the client may already be asking what happened.
func cutAtCommit(t *testing.T, address string, cuts *atomic.Int64, deliver bool) string {
	u, err := url.Parse(address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var relays sync.WaitGroup
	t.Cleanup(func() { listener.Close(); relays.Wait() })
	target := u.Host
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		relays.Go(func() { _, _ = io.Copy(client, server); client.Close() })
		for buffer, wrote := make([]byte, 1<<16), false; ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			wrote = wrote || bytes.Contains(buffer[:n], []byte("marker"))
			if wrote && bytes.Contains(buffer[:n], []byte("commit\x00")) {
				if wrote = false; cuts.Add(-1) >= 0 {
					client.Close()
					if time.Sleep(100 * time.Millisecond); !deliver {
						return
					}
				}
			}
			_, _ = server.Write(buffer[:n])
		}
	}
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { relay(client) })
		}
	})
	u.Host = listener.Addr().String()
	return u.String()
}

func TestConnectionCutAtCommit(t *testing.T) {
	for _, delivered := range []bool{true, false} {
		var cuts atomic.Int64
		cuts.Store(3)
		db := open(t, cutAtCommit(t, newDatabase(t), &cuts, delivered))
		topology := wordCount("t", db, slices.Repeat([]string{"marker"}, 5))
		must(t, topology.Run(t.Context()))
		wantValue(t, db, "SELECT count FROM words", "5")
		if cuts.Load() > 0 || (replays(topology) == 0) != delivered {
			t.Errorf("delivered %v: %d cuts were left, and there were %d replays", delivered, cuts.Load(), replays(topology))
		}
	}
}

func TestConnectionLostInACommitter(t *testing.T) {
	db := open(t, newDatabase(t))
	losses := 3
	must(t, wordCount("t", db, []string{"a", "a"}, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if losses--; losses >= 0 {
			_, err = tx.ExecContext(ctx, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)")
		}
		if losses == 0 {
			return errors.New("an error that hides its cause")
		}
		return err
	}).Run(t.Context()))
	wantValue(t, db, "SELECT count FROM words", "2")
}

func TestCommittersOwnErrorIsNoOutage(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := wordCount("t", open(t, newDatabase(t)), []string{"a"}, func(context.Context, *sqldb.Tx) error { return io.ErrUnexpectedEOF }).Run(ctx)
	if !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gale.ErrOutage) {
		t.Errorf("got %v, want the committer's error, unmarked", err)
	}
}

// Each worker counts its word, and then wants the other's row.
func TestDeadlockIsRetried(t *testing.T) {
	db := open(t, newDatabase(t))
	must(t, wordCount("first", db, []string{"a", "b"}).Run(t.Context()))
	var bothCounted, running sync.WaitGroup
	var replayed atomic.Int64
	bothCounted.Add(2)
	for own, other := range map[string]string{"a": "b", "b": "a"} {
		meet := sync.OnceFunc(func() { bothCounted.Done(); bothCounted.Wait() })
		topology := wordCount(own, db, []string{own}, func(ctx context.Context, tx *sqldb.Tx) error {
			meet()
			_, err := tx.ExecContext(ctx, "UPDATE words SET count = count + 10 WHERE word = $1", other)
			return err
		})
		running.Go(func() {
			if err := topology.Run(t.Context()); err != nil {
				t.Error(err)
			}
			replayed.Add(replays(topology))
		})
	}
	running.Wait()
	wantValue(t, db, "SELECT string_agg(word || count, ' ' ORDER BY word) FROM words", "a12 b12")
	if replayed.Load() == 0 {
		t.Error("there was no deadlock")
	}
}
