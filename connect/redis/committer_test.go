package redis

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

// countInto counts each record under its own number, and sums them all.
func countInto(prefix string) func(int, *Changes) error {
	return func(n int, c *Changes) error {
		c.AddField(prefix+"times", strconv.Itoa(n), 1)
		c.Add(prefix+"sum", int64(n))
		return nil
	}
}

// wantCounted compares with the answer worked out offline, for records 0 to n-1.
func (s *server) wantCounted(n int, exactly bool) {
	s.t.Helper()
	times, err := s.admin.HGetAll(context.Background(), s.key("times")).Result()
	if err != nil || len(times) != n {
		s.t.Fatalf("%d records were counted, want %d (%v)", len(times), n, err)
	}
	sum := 0
	for record := range n {
		count, _ := strconv.Atoi(times[strconv.Itoa(record)])
		if sum += count * record; count < 1 || exactly && count > 1 {
			s.t.Fatalf("record %d was counted %d times", record, count)
		}
	}
	s.want(strconv.Itoa(sum), "GET", s.key("sum"))
}

func (s *server) counting(url string, store txn.Store, source txn.Source[int], tasks int, options ...gale.SpoutOption) *gale.Topology {
	topology := gale.New(s.key("job"), quiet)
	values := txn.AddSpout(topology, "in", store, source, append([]gale.SpoutOption{txn.BatchSize(10)}, options...)...)
	txn.AddCommitter(topology, "count", values.Shuffle(), Committer(url, countInto(s.prefix)), gale.Parallelism(tasks))
	return topology
}

func (s *server) markerKey() string {
	return markerKey(txn.Lane{Topology: s.key("job"), Spout: "in"}, "count")
}

// hookedStore calls before ahead of each commit, when the committers have written. An error takes the commit's place.
type hookedStore struct {
	txn.Store
	before func(txn.Commit) error
}

type hookedTx struct {
	txn.Tx
	before func() error
}

func (s hookedStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := s.Store.Begin(ctx, commit)
	return hookedTx{tx, func() error { return s.before(commit) }}, err
}

func (tx hookedTx) Commit(ctx context.Context) error {
	if err := tx.before(); err != nil {
		return errors.Join(err, tx.Rollback(ctx))
	}
	return tx.Tx.Commit(ctx)
}

var errInjected = errors.New("injected")

func TestParallelismChangesInTheMiddleOfACommit(t *testing.T) {
	t.Parallel()
	s, store, source := sharedServer(t), txn.NewMemoryStore(), txn.FromSlice(numbers(0, 100))
	for stopAt, tasks := range []int{3, 1, 4} {
		stopping := hookedStore{store, func(c txn.Commit) error {
			if c.TxID == int64(stopAt+2) {
				return gale.Permanent(errInjected)
			}
			return nil
		}}
		wantError(t, run(t, s.counting(s.URL(), stopping, source, tasks)), "injected")
		s.wantCounted(10*(stopAt+2), true)
	}
	galetest.Run(t, s.counting(s.URL(), store, source, 2))
	s.wantCounted(100, true)
}

// fickle is an opaque source of 40 records a partition, which cuts its batches differently each time.
type fickle struct {
	partitions []string
	reads      int
}

func (f *fickle) Partitions(context.Context) ([]string, error) { return f.partitions, nil }

func (f *fickle) Read(_ context.Context, partition string, from, limit int) (txn.Part[int, int], error) {
	f.reads++
	first, _ := strconv.Atoi(partition)
	to := min(from+min(limit, 1+f.reads%7), 40)
	part := txn.Part[int, int]{Records: numbers(first+from, first+to), End: to, Bytes: 32 << 20}
	if to == 40 {
		return part, io.EOF
	}
	return part, nil
}

type assigned struct{ *fickle }

func (assigned) Released(string) {}

func failingEachCommitOnce() txn.Store {
	var failed sync.Map
	return hookedStore{txn.NewMemoryStore(), func(c txn.Commit) error {
		if _, again := failed.LoadOrStore(c.Lane.Partition+"/"+strconv.FormatInt(c.TxID, 10), true); !again {
			return errInjected
		}
		return nil
	}}
}

func TestOpaqueSource(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	source := txn.Opaque(func(gale.Task) (*fickle, error) { return &fickle{partitions: []string{"0", "40"}}, nil })
	galetest.Run(t, s.counting(s.URL(), failingEachCommitOnce(), source, 3))
	s.wantCounted(80, true)
}

func TestSeveralLanes(t *testing.T) {
	t.Parallel()
	s, store := sharedServer(t), failingEachCommitOnce()
	source := txn.Opaque(func(gale.Task) (assigned, error) {
		return assigned{&fickle{partitions: []string{"0", "40", "80"}}}, nil
	})
	running := galetest.Start(t, s.counting(s.URL(), store, source, 2))
	until(t, "all lanes are at the end", func() bool {
		lanes, _ := store.Lanes(t.Context(), s.key("job"))
		return len(lanes) == 3 && string(lanes[0].Positions["0"])+string(lanes[0].Positions["40"])+string(lanes[0].Positions["80"]) == "404040"
	})
	running.Stop()
	s.wantCounted(120, true)
}

func TestLostStoreIsRefused(t *testing.T) {
	t.Parallel()
	s, source := sharedServer(t), txn.FromSlice(numbers(0, 10))
	galetest.Run(t, s.counting(s.URL(), txn.NewMemoryStore(), source, 1))
	wantError(t, run(t, s.counting(s.URL(), txn.NewMemoryStore(), source, 1)), "lost or reset")
	s.wantCounted(10, true)
}

func TestLostReplayIsRefused(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	var first any
	store := hookedStore{txn.NewMemoryStore(), func(txn.Commit) error {
		if first == nil {
			first = s.do("DUMP", s.markerKey())
			return errInjected
		}
		s.do("RESTORE", s.markerKey(), 0, first, "REPLACE")
		return nil
	}}
	wantError(t, run(t, s.counting(s.URL(), store, txn.FromSlice(numbers(0, 20)), 2)), "lost recent writes")
}

func TestCommitterSitsOutTrouble(t *testing.T) {
	t.Parallel()
	noRetry := gale.Retry(gale.RetryPolicy{Attempts: 1})
	replays := func(topology *gale.Topology) (n int64) {
		for _, lane := range topology.Stats().Component("in/coordinator").Lanes {
			n += lane.Replays
		}
		return n
	}
	t.Run("LostReply", func(t *testing.T) {
		s := sharedServer(t)
		p := newProxy(s)
		store := hookedStore{txn.NewMemoryStore(), func(c txn.Commit) error {
			if c.TxID == 2 {
				p.cutAt.Store(new("*0\r\n"))
			}
			return nil
		}}
		topology := s.counting(p.url, store, txn.FromSlice(numbers(0, 50)), 2, noRetry)
		galetest.Run(t, topology)
		if s.wantCounted(50, true); replays(topology) == 0 {
			t.Fatal("no reply was lost")
		}
	})
	t.Run("Loading", func(t *testing.T) {
		s := sharedServer(t)
		p := newProxy(s)
		p.loading.Store(true)
		topology := s.counting(p.url, txn.NewMemoryStore(), txn.FromSlice(numbers(0, 10)), 2, noRetry)
		running := galetest.Start(t, topology)
		running.Until(func() bool { return replays(topology) > 2 })
		p.loading.Store(false)
		running.Wait()
		s.wantCounted(10, true)
	})
	t.Run("Silence", func(t *testing.T) {
		s := sharedServer(t)
		p := newProxy(s)
		defer p.silent.Store(false)
		store := hookedStore{txn.NewMemoryStore(), func(c txn.Commit) error { p.silent.Store(c.TxID == 1); return nil }}
		topology := s.counting(p.url, store, txn.FromSlice(numbers(0, 20)), 1, noRetry, gale.MessageTimeout(2*time.Second))
		done := make(chan error, 1)
		go func() { done <- run(t, topology) }()
		until(t, "the batch has timed out", func() bool { return replays(topology) > 0 || len(done) > 0 })
		p.silent.Store(false)
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		s.wantCounted(20, true)
	})
}

func TestCommitterRejectsABadTuple(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	topology := gale.New(s.key("job"), quiet)
	values := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.FromSlice(numbers(0, 11)))
	var failed atomic.Bool
	counted := txn.AddCommitter(topology, "count", values.Shuffle(), Committer(s.URL(), func(n int, c *Changes) error {
		_ = countInto(s.prefix)(n, c)
		if n == 10 {
			return gale.Permanent(errInjected)
		} else if n == 5 && !failed.Swap(true) {
			return errInjected
		}
		return nil
	}))
	txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(counted).Global(), Committer(s.URL(), func(l gale.DeadLetter, c *Changes) error {
		c.AddField(s.key("letters"), strconv.Itoa(l.Value.(int)), 1)
		return nil
	}))
	galetest.Run(t, topology)
	s.wantCounted(10, true)
	s.want("1", "HGET", s.key("letters"), "10")
}

func TestCommitterSetsAsideWhatRedisRefuses(t *testing.T) {
	type record struct {
		Place int
		Key   string
		N     int64
	}
	records := []record{{0, "n", 5}, {1, "n", math.MaxInt64}, {2, "n", -10}, {3, "list", 1}, {4, "text", 1}, {5, "big", math.MaxInt64 - 1}, {6, "big", 2}, {7, "big", -3}, {8, "n", 1}}
	for _, size := range []int{1, 2, 3, 100} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			s := sharedServer(t)
			s.do("RPUSH", s.key("list"), "x")
			s.do("SET", s.key("text"), "x")
			topology := gale.New(s.key("job"), quiet)
			in := txn.AddSpout(topology, "in", failingEachCommitOnce(), txn.FromSlice(records), txn.BatchSize(size))
			counted := txn.AddCommitter(topology, "count", in.Shuffle(), Committer(s.URL(), func(r record, c *Changes) error {
				c.AddField(s.key("good"), "n", 1)
				c.Add(s.key(r.Key), r.N)
				c.Place(int64(r.Place), 0)
				return nil
			}), gale.Parallelism(3))
			txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(counted).Global(), Committer(s.URL(), func(l gale.DeadLetter, c *Changes) error {
				c.Add(s.key("letters"), 1<<l.Value.(record).Place)
				return nil
			}))
			galetest.Run(t, topology)
			s.want(strconv.Itoa(1<<1+1<<3+1<<4+1<<6), "GET", s.key("letters"))
			s.want("5", "HGET", s.key("good"), "n")
			s.want("-4", "GET", s.key("n"))
			s.want(strconv.Itoa(math.MaxInt64-4), "GET", s.key("big"))
		})
	}
}

func TestCommitterKeepsTheLatestPlace(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	topology := gale.New(s.key("job"), quiet)
	in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.FromSlice([]int{1, 9, 2, 3, 4, 5, 6}))
	txn.AddCommitter(topology, "set", in.Shuffle(), Committer(s.URL(), setLatest(s.key("h"))), gale.Parallelism(3))
	galetest.Run(t, topology)
	s.want("9", "HGET", s.key("h"), "f")
}

func TestCommitterWaitsForARevokedRight(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	s.do("ACL", "SETUSER", s.key("user"), "on", ">pw", "~*", "+@all", "-set")
	topology := s.counting("redis://"+s.key("user")+":pw@"+s.Addr, txn.NewMemoryStore(), txn.FromSlice(numbers(0, 10)), 1, gale.Retry(gale.RetryPolicy{Attempts: 1}))
	running := galetest.Start(t, topology)
	running.Until(func() bool { return sourceStats(topology).Outage != "" })
	s.do("ACL", "SETUSER", s.key("user"), "+set")
	running.Wait()
	s.wantCounted(10, true)
}
