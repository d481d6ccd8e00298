package sqldb_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
)

var numbers = []sqldb.Column[int64]{sqldb.Int("n", itself[int64])}

// sinking is a running topology from a channel to a Sink.
type sinking struct {
	*gale.Topology
	in      chan int64
	done    chan error
	letters []gale.DeadLetter
}

func startSink(t *testing.T, prepare func(gale.Task) (gale.Bolt[int64, gale.None], error), options ...gale.BoltOption) *sinking {
	s := &sinking{Topology: newTopology("t"), in: make(chan int64, 1000), done: make(chan error, 1)}
	in := gale.AddSpout(s.Topology, "in", gale.FromChan(s.in), gale.MaxPending(1000), gale.Retry(gale.RetryPolicy{Attempts: 1, Backoff: time.Millisecond}),
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
			s.letters = append(s.letters, letter)
			return nil
		}))
	gale.AddBolt(s.Topology, "out", in.Shuffle(), prepare, options...)
	go func() { s.done <- s.Run(t.Context()) }()
	return s
}

func (s *sinking) send(from, to int64) {
	for n := from; n <= to; n++ {
		s.in <- n
	}
}

func (s *sinking) awaitAcks(t *testing.T, n int64) {
	t.Helper()
	waitFor(t, fmt.Sprint(n, " acks"), func() bool { return s.Stats().Component("in").Acked == n })
}

func (s *sinking) finish(t *testing.T) {
	t.Helper()
	close(s.in)
	must(t, <-s.done)
}

func TestSinkWritesBySizeByTimeAndAtTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		s := startSink(t, sqldb.Sink(db, "by_size", numbers, sqldb.BulkSize(10)), gale.TickEvery(0))
		s.send(1, 25)
		s.awaitAcks(t, 20)
		wantRows(t, db, "SELECT count(*) FROM by_size", "20")
		s.finish(t)
		wantRows(t, db, "SELECT count(*), sum(n) FROM by_size", "25|325")

		s = startSink(t, sqldb.Sink(db, "by_time", numbers))
		s.send(1, 3)
		s.awaitAcks(t, 3)
		wantRows(t, db, "SELECT * FROM by_time", "1", "2", "3")
		s.finish(t)
	})
}

func TestSinkFailsOnlyTheBadRows(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, "CREATE TABLE t (n BIGINT CHECK (n NOT IN (1, 37, 38)))")
		exec(t, db, "CREATE TABLE keyed (odd BOOLEAN PRIMARY KEY, n BIGINT, top BIGINT CHECK (top < 100))")
		for table, c := range map[string]struct {
			columns []sqldb.Column[int64]
			bad     []int64
		}{
			"t": {numbers, []int64{1, 37, 38}},
			"keyed": {[]sqldb.Column[int64]{
				sqldb.Bool("odd", func(n int64) bool { return n%2 == 1 }).Key(), numbers[0].Sum(), sqldb.Int("top", itself[int64]).Max(),
			}, []int64{100}},
		} {
			s := startSink(t, sqldb.Sink(db, table, c.columns), gale.TickEvery(0))
			s.send(1, 100)
			s.finish(t)
			var bad []int64
			for _, letter := range s.letters {
				wantError(t, letter.Cause, "constraint")
				if errors.Is(letter.Cause, gale.ErrPermanent) {
					bad = append(bad, letter.Value.(int64))
				}
			}
			if slices.Sort(bad); !slices.Equal(bad, c.bad) {
				t.Errorf("%s: the permanent dead letters are %v, want %v", table, bad, c.bad)
			}
		}
		wantRows(t, db, "SELECT count(*), sum(n) FROM t", "97|4974")
		wantRows(t, db, "SELECT * FROM keyed", "1|2500|99", "0|2450|98")
	})
}

func TestSinkWaitsOutAnOutage(t *testing.T) {
	server := testservice.Own(t, testservice.StartPostgres, testservice.Config{})
	db := onPostgres.connect(t, server.Database(t))
	down := func(s *sinking) bool { return strings.Contains(s.Stats().Component("out").Outage, "postgres") }

	server.Stop() // before the table is made
	s := startSink(t, sqldb.Sink(db, "t", numbers), gale.Parallelism(2))
	s.send(1, 100)
	waitFor(t, "the outage to show in prepare", func() bool { return down(s) })
	must(t, server.Start())
	s.awaitAcks(t, 100)

	server.Crash()
	s.send(101, 200)
	waitFor(t, "the outage to show", func() bool { return down(s) })
	must(t, server.Start())
	s.awaitAcks(t, 200)
	waitFor(t, "the outage to clear", func() bool { return !down(s) })
	s.finish(t)
	wantRows(t, db, "SELECT count(DISTINCT n) FROM t", "200")
	if len(s.letters) > 0 {
		t.Errorf("the outage made %d dead letters, such as %v", len(s.letters), s.letters[0].Cause)
	}
}

func TestSinkBlamesNoRowForTheServersTrouble(t *testing.T) {
	for _, c := range []struct {
		on                 backend
		harm, mend, outage string
	}{
		{onPostgres, "ALTER DATABASE THIS ALLOW_CONNECTIONS false", "ALTER DATABASE THIS ALLOW_CONNECTIONS true", "not currently accepting"},
		{onPostgres, "ALTER SEQUENCE t_id_seq MINVALUE 0 MAXVALUE 1", "ALTER SEQUENCE t_id_seq NO MAXVALUE", "2200H"},
		{onPostgres, raising("program_limit_exceeded"), "DROP TRIGGER trouble ON t", "54000"},
		{onPostgres, raising("query_canceled"), "DROP TRIGGER trouble ON t", "57014"},
		{onPostgres, raising("insufficient_privilege"), "DROP TRIGGER trouble ON t", "42501"},
		{onSQLite, "ALTER TABLE t RENAME TO u", "ALTER TABLE u RENAME TO t", "no such table"},
	} {
		db := c.on.fresh(t)
		admin := db
		exec(t, db, "CREATE TABLE t (n BIGINT, id SERIAL)")
		s := startSink(t, sqldb.Sink(db, "t", numbers))
		s.send(1, 1)
		s.awaitAcks(t, 1)
		if strings.Contains(c.harm, "THIS") {
			name := strings.NewReplacer("THIS", selectRows(t, db, "SELECT current_database()")[0])
			admin, c.harm, c.mend = c.on.fresh(t), name.Replace(c.harm), name.Replace(c.mend)
			db.SQL().SetMaxIdleConns(0)
		}
		exec(t, admin, c.harm)
		s.send(2, 3)
		waitFor(t, c.outage, func() bool { return strings.Contains(s.Stats().Component("out").Outage, c.outage) })
		exec(t, admin, c.mend)
		if s.finish(t); len(s.letters) > 0 {
			t.Fatalf("a good row became a dead letter: %v", s.letters[0].Cause)
		}
		wantRows(t, db, "SELECT n FROM t", "1", "2", "3")
	}
}

// raising makes each write to the table t fail with a condition's code.
func raising(condition string) string {
	return `CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ` + condition + `; END';
		CREATE TRIGGER trouble BEFORE INSERT ON t EXECUTE FUNCTION trouble()`
}

func TestSinkKeepsTheLatestThroughAReplay(t *testing.T) {
	key, place := sqldb.Bool("k", func(int64) bool { return true }).Key(), sqldb.Place(func(n int64) (int64, int64) { return 0, n })
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		for table, columns := range map[string][]sqldb.Column[int64]{
			"placed": {key, place, numbers[0].Replace(), sqldb.Count[int64]("count")},
			"tied":   {key, place, numbers[0].Replace(), sqldb.Count[int64]("count"), sqldb.Int("tens", func(n int64) int64 { return n / 10 }).Latest()},
		} {
			s := startSink(t, sqldb.Sink(db, table, columns, sqldb.BulkSize(2)))
			for _, n := range []int64{1, 12, 14, 13, 2, 11, 13} {
				s.in <- n
			}
			s.finish(t)
			wantRows(t, db, "SELECT n, count FROM "+table, "14|7")
		}
	})
}

func TestSinkCountsSilenceAsAnOutage(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		address := b.create(t)
		db, topology, in := b.connect(t, address), newTopology("t"), make(chan int64, 1)
		// Attempts are unlimited, since a loaded machine may miss so short a timeout.
		stream := gale.AddSpout(topology, "in", gale.FromChan(in), gale.MessageTimeout(time.Second), gale.Retry(gale.RetryPolicy{Attempts: -1}))
		gale.AddBolt(topology, "out", stream.Shuffle(), sqldb.Sink(db, "t", numbers))
		done := make(chan error)
		go func() { done <- topology.Run(t.Context()) }()
		waitFor(t, "the start", func() bool { return topology.Stats().State == gale.StateRunning })

		lock, err := b.connect(t, address).SQL().Begin()
		must(t, err)
		_, err = lock.Exec(pick(b, "DELETE FROM t", "LOCK TABLE t"))
		must(t, err)
		in <- 1
		close(in)
		waitFor(t, "the outage", func() bool { return strings.Contains(topology.Stats().Component("out").Outage, "no answer") })
		must(t, lock.Rollback())
		must(t, <-done)
		wantRows(t, db, "SELECT DISTINCT n FROM t", "1")
	})
}
