package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

func (s *site) database() *sqldb.DB {
	db, err := postgres.Open(s.Context(), testservice.Shared(s.T, testservice.StartPostgres, testservice.Config{}).Database(s.T))
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = db.Close() })
	return db
}

func (s *site) batches(t *gale.Topology, store txn.Store, options ...kafka.Option) gale.Stream[int64] {
	return txn.AddSpout(t, "numbers", store, kafka.Source(s.connection, []string{s.input}, number, options...))
}

func lastDigit(n int64) int64 { return n % 10 }

func digitKey(n int64) gale.Key { return gale.IntKey(lastDigit(n)) }

func countDigits(t *gale.Topology, db *sqldb.DB, numbers gale.Stream[int64], more ...sqldb.Column[int64]) *gale.Topology {
	txn.AddCommitter(t, "count", numbers.ByKey(digitKey),
		sqldb.Upsert(db, "digits", append(more, sqldb.Int("digit", lastDigit).Key(), sqldb.Count[int64]("count"))...), gale.Parallelism(2))
	return t
}

// scalar is 0 while the table is missing.
func scalar(db *sqldb.DB, query string) (n int) {
	_ = db.SQL().QueryRow(query).Scan(&n)
	return n
}

func counted(db *sqldb.DB) int { return scalar(db, "SELECT sum(count) FROM digits") }

func (r *running) commits(spout string) (n int64) {
	for _, lane := range r.Stats().Component(spout + "/coordinator").Lanes {
		n += lane.Commits
	}
	return n
}

func TestFromOneProcessToManyAndBack(t *testing.T) {
	s := newSite(t)
	db := s.database()
	var executed tally[int64]
	build := func(options ...kafka.Option) *gale.Topology {
		topology := newTopology()
		numbers := s.batches(topology, db, options...)
		gale.AddBasicBolt(topology, "watch", numbers.Shuffle(), each(func(n int64) error { executed.add(n); return nil }))
		return countDigits(topology, db, numbers)
	}
	alone := func() error {
		s.feed(100)
		return build(kafka.ReadToEnd()).Run(t.Context())
	}
	start := func(options ...cluster.Option) *running {
		w := s.start(build(), options...)
		w.until("it commits", func() bool { return w.commits("numbers") > 0 })
		return w
	}
	finish := func(w *running) {
		w.until("all is counted", func() bool { return counted(db) >= s.fed })
		w.stop()
	}
	if err := alone(); err != nil {
		t.Fatal(err)
	}
	stopFeeding := s.feedMeanwhile()
	first, second := start(), start()
	first.stop()
	stopFeeding()
	finish(second)
	if err := alone(); err != nil {
		t.Fatal(err)
	}

	// A crossing takes the positions over, and the stale ones cannot be used by mistake.
	s.feed(100)
	finish(start(cluster.Cross("count"), cluster.Upgrade()))
	wantError(t, build(kafka.ReadToEnd()).Run(t.Context()), "run it with cluster.Cross")
	s.app += "-renamed"
	wantError(t, s.start(build(), cluster.Cross("count")).wait(), "another application")

	if counted(db) != s.fed {
		t.Errorf("%d were counted, want %d", counted(db), s.fed)
	}
	executed.wantOnce(t, s.fed) // so the hand-overs replayed nothing
}

func TestReplaceNeedsACrossing(t *testing.T) {
	s := newSite(t)
	db := s.database()
	s.feed(200)
	s.Produce(&kgo.Record{Topic: s.input, Value: []byte("no number")})
	build := func() *gale.Topology {
		topology := newTopology()
		numbers := s.batches(topology, db)
		txn.AddCommitter(topology, "rejects", txn.DeadLetters.Of(numbers).Shuffle(), sqldb.DeadLetterCommitter(db, "letters"))
		// Only multiples of 20, which are all in one partition and so have an order.
		some := gale.AddBasicBolt(topology, "some", numbers.ByKey(digitKey), gale.Func(func(_ context.Context, n int64, out *gale.Emitter[int64]) error {
			if n%20 == 0 {
				out.Emit(n)
			}
			return nil
		}))
		return countDigits(topology, db, some, sqldb.Int("last", func(n int64) int64 { return n }).Replace())
	}
	wantError(t, s.start(build()).wait(), "one owner per key", `Cross("count")`)
	wantError(t, s.start(build(), cluster.Cross("some"), cluster.Cross("rejects")).wait(), "one owner per key")
	w := s.start(build(), cluster.Cross("some"), cluster.Cross("count"), cluster.Cross("rejects"))
	w.until("all is done", func() bool {
		return counted(db) >= 10 && scalar(db, "SELECT count(*) FROM letters WHERE cause LIKE '%no number%' AND component = 'numbers'") == 1
	})
	if w.stop(); counted(db) != 10 || scalar(db, "SELECT last FROM digits") != 180 {
		t.Errorf("%d were counted, and the last is %d", counted(db), scalar(db, "SELECT last FROM digits"))
	}
}

// saboteur fails the first commit of every other batch, after the committer before it has written.
type saboteur struct {
	attempt txn.Attempt
	tries   *tally[string]
}

func (saboteur) Execute(context.Context, gale.None, *gale.Emitter[gale.None]) error { return nil }

func (s saboteur) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	if s.attempt.TxID%2 == 1 && s.tries.add(fmt.Sprint(s.attempt.Lane, s.attempt.TxID)) == 1 {
		return errors.New("on purpose")
	}
	return nil
}

func TestKafkaToKafka(t *testing.T) {
	s := newSite(t)
	output := s.Topic(2)
	var tries tally[string]
	build := func(options ...kafka.Option) *gale.Topology {
		store, topology := s.store(), newTopology()
		written := txn.AddCommitter(topology, "write", byKey(s.batches(topology, store, options...)), kafka.Committer(store, output, kafka.EncodeJSON[int64](nil)))
		txn.AddCommitter(topology, "sabotage", written.Global(), txn.PerAttempt(func(a txn.Attempt) saboteur { return saboteur{a, &tries} }))
		return topology
	}
	s.feed(300)
	if err := build(kafka.ReadToEnd()).Run(t.Context()); err != nil {
		t.Fatal(err)
	}

	// A cluster that starts beside a single process fences it.
	single, ended := build(), make(chan error, 1)
	go func() { ended <- single.Run(t.Context()) }()
	stopFeeding := s.feedMeanwhile()
	lone := &running{Topology: single, tb: t}
	lone.until("it commits", func() bool { return lone.commits("numbers") > 0 })
	w := s.start(build())
	w.until("the single process has ended", func() bool { return len(ended) > 0 })
	if err := <-ended; !errors.Is(err, txn.ErrFenced) {
		t.Errorf("the single process ended with %v", err)
	}
	stopFeeding()
	w.until("all is read", func() bool {
		groups, _ := s.Admin.ListGroups(t.Context())
		for group := range groups {
			if strings.HasPrefix(group, s.app+".numbers.") {
				return s.CaughtUp(group, s.input)
			}
		}
		return false
	})
	w.stop()

	s.feed(100)
	w = s.start(build(), cluster.Cross("write"), cluster.Upgrade())
	w.until("all has crossed", func() bool {
		stats := w.Stats()
		return stats.Component("numbers").Emitted >= 100 && w.commits("write/receive") > 0 && len(s.Records(output)) >= s.fed
	})
	w.stop()

	var results tally[string]
	for _, r := range s.Records(output) {
		results.add(string(r.Value))
	}
	results.wantOnce(t, s.fed)
}

// readLanes runs a worker until it has committed so many numbers, and returns them.
func (s *site) readLanes(store *kafka.Store, n int, options ...kafka.Option) *tally[int64] {
	seen, topology := new(tally[int64]), newTopology()
	gale.AddBasicBolt(topology, "see", s.batches(topology, store, options...).Shuffle(), each(func(n int64) error { seen.add(n); return nil }))
	w := s.start(topology)
	w.until("every lane has committed", func() bool {
		lanes := w.Stats().Component("numbers/coordinator").Lanes
		return seen.distinct() >= n && len(lanes) == len(s.Ends(s.input)) && !slices.ContainsFunc(lanes, func(l gale.LaneStats) bool { return l.Commits == 0 })
	})
	w.stop()
	return seen
}

func (s *site) reset(store *kafka.Store) {
	kafkatest.Until(s, "the store is reset", func() bool { return store.Reset(s.Context(), "test") == nil })
}

func TestStoreOutranksTheGroupsOffsets(t *testing.T) {
	s := newSite(t)
	store := s.store()
	for range 2 {
		s.feed(40)
		s.readLanes(store, s.fed).wantOnce(t, s.fed)
		s.reset(store)
	}
}

// After the reset the worker knows of no position, like one whose lanes have none while other workers' have.
func TestStartAtEndAppliesOnceForAllWorkers(t *testing.T) {
	s := newSite(t)
	store := s.store()
	s.feed(40)
	s.readLanes(store, 0, kafka.StartAtEnd()).wantOnce(t, 0)
	s.reset(store)
	s.Grow(s.input, inputPartitions+1)
	s.Produce(kafkatest.Numbers(s.input, inputPartitions+1, 100, 150)...)
	s.readLanes(store, 0, kafka.StartAtEnd()).wantOnce(t, 50)
}

func TestLanesStopCleanlyThoughTheGroupTakesNoOffsets(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownMemberID, Count: -1})
	s := newSiteOn(t, c)
	s.feed(40)
	s.readLanes(s.store(), s.fed).wantOnce(t, s.fed)
}
