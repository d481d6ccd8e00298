package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

const (
	resumeSeconds metric = "s to resume"
	usualSeconds  metric = "s without a hand-over"

	fewKeys, manyKeys = 1000, 10_000_000
	// A probe asks for enough keys to reach every shard of the state.
	probeKeys = 600
)

var handOverSuite = suite{
	name:    "handover",
	about:   "one of two workers stops; the time from then until results for keys of every lane are in PostgreSQL; 12 partitions, and the servers share the cores",
	prepare: prepareHandOver,
	targets: []target{
		{label: "Hand-over, 1,000 keys", metric: resumeSeconds, of: "few keys", atMost: 2},
		{label: "Hand-over, 10 million keys", metric: resumeSeconds, of: "many keys", atMost: 2},
	},
}

func prepareHandOver(ctx context.Context, env *environment) ([]contender, error) {
	b, err := env.startClusterBench()
	if err != nil {
		return nil, err
	}
	few, fewErr := b.newCounting(ctx, env, fewKeys)
	many, err := b.newCounting(ctx, env, env.size(manyKeys))
	return []contender{{"few keys", few.handOver}, {"many keys", many.handOver}}, errors.Join(fewErr, err)
}

// touch adds one to the counts of some keys in a row. With Ask, a timer then puts each count in the table.
type touch struct {
	Key, Keys int64
	Time      event.Time
	Ask       bool
}

// counting is an application that counts touches, and has counted each of its keys once.
type counting struct {
	*clusterBench
	app, url string
	db       *sqldb.DB
	keys     int64
	random   *rand.Rand
	time     event.Time
	counts   map[int64]int64 // beyond the first
	asked    map[int64]int64 // what the table must have
}

// newCounting fills the state in one process, which the workers then take over from.
func (b *clusterBench) newCounting(ctx context.Context, env *environment, keys int64) (c *counting, err error) {
	c = &counting{clusterBench: b, app: b.newName(), keys: keys, random: rand.New(rand.NewPCG(1, 0)), counts: map[int64]int64{}, asked: map[int64]int64{}}
	if c.url, c.db, err = b.newDatabase(ctx); err != nil {
		return nil, err
	}
	env.onClose(c.db.Close)
	var touches []touch
	for key := int64(0); key < keys; key += fewKeys {
		touches = append(touches, touch{Key: key, Keys: min(fewKeys, keys-key)})
	}
	if err := errors.Join(b.createTopic(ctx, c.app), c.send(ctx, touches)); err != nil {
		return nil, err
	}
	return c, c.topology(c.db, []kafka.Option{kafka.ReadToEnd()}, txn.BatchSize(500)).Run(ctx)
}

// send ends with a later time in every partition, which makes the timers due.
func (c *counting) send(ctx context.Context, touches []touch) error {
	var values []string
	for i, t := range append(touches, make([]touch, clusterPartitions)...) {
		if i == 0 || i == len(touches) {
			c.time++
		}
		values = append(values, fmt.Sprintf(`{"Key":%d,"Keys":%d,"Time":%d,"Ask":%t}`, t.Key, t.Keys, c.time, t.Ask))
	}
	return c.produce(ctx, c.app, values)
}

func (c *counting) topology(db *sqldb.DB, reading []kafka.Option, options ...gale.SpoutOption) *gale.Topology {
	t := gale.New("counting", clusterQuiet)
	source := kafka.Source(c.connection, []string{c.app}, kafka.JSON[touch], reading...)
	touches := txn.AddSpout(t, "touches", db, txn.Timed(source, func(t touch) time.Time { return t.Time.UTC() }, 0), options...)
	single := gale.AddBasicBolt(t, "split", touches.Shuffle(), state.Each(func(t touch, emit func(touch)) error {
		for i := range t.Keys {
			emit(touch{Key: t.Key + i, Ask: t.Ask})
		}
		return nil
	}))
	type count struct {
		key string
		n   int64
	}
	counts := state.Add(t, "count", state.ByInt(single, func(t touch) int64 { return t.Key }), state.Func[touch, int64, count]{
		Order: state.AnyOrder,
		OnEvent: func(k *state.Key[int64, count], e event.Of[touch]) error {
			if k.Value++; e.Value.Ask {
				k.SetTimer(e.Time + 1)
			}
			return nil
		},
		OnTimer: func(k *state.Key[int64, count], _ state.Timer) error {
			k.Emit(count{k.Name, k.Value})
			return nil
		},
	})
	txn.AddCommitter(t, "save", state.Values(counts), sqldb.Upsert(db, "word_counts",
		sqldb.Text("word", func(c count) string { return c.key }).Key(), sqldb.Int("count", func(c count) int64 { return c.n }).Max()))
	return t
}

// inBackground runs a worker in this process. Its error ends what fail belongs to.
func inBackground(ctx context.Context, fail func(error), run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); !errors.Is(err, context.Canceled) {
			fail(errors.Join(errors.New("a worker has ended"), err))
		}
	})
	return func() { cancel(); running.Wait() }
}

func (c *counting) work(ctx context.Context) error {
	db, err := postgres.Open(ctx, c.url)
	if err != nil {
		return err
	}
	defer db.Close()
	return cluster.Run(ctx, c.topology(db, nil), c.connection, c.app)
}

// touchSome sends touches of scattered keys.
func (c *counting) touchSome(ctx context.Context, n int64, ask bool) error {
	touches := make([]touch, n)
	for i := range touches {
		key := c.random.Int64N(c.keys)
		touches[i] = touch{Key: key, Keys: 1, Ask: ask}
		if c.counts[key]++; ask {
			c.asked[key] = 1 + c.counts[key]
		}
	}
	return c.send(ctx, touches)
}

// probe waits until the table has the right counts of some keys, which only their stored state can give.
func (c *counting) probe(ctx context.Context) error {
	if err := c.touchSome(ctx, probeKeys, true); err != nil {
		return err
	}
	var got, want int64
	for _, n := range c.asked {
		want += n
	}
	if err := awaitCluster(ctx, "the counts are in the table", func() bool { got = clusterSum(ctx, c.db, "count"); return got >= want }); err != nil {
		return err
	}
	return same(got, want)
}

func (c *counting) handOver(ctx context.Context, s sample) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stop := inBackground(ctx, fail, c.work)
	defer stop()
	defer inBackground(ctx, fail, c.work)()
	const groups = 2 // of the source and of the crossing
	if err := errors.Join(awaitCluster(ctx, "the workers share the work", func() bool { return c.shared(ctx, c.app, 2) == groups }), c.probe(ctx)); err != nil {
		return err
	}
	start := time.Now()
	err := c.probe(ctx)
	s[usualSeconds] = time.Since(start).Seconds()
	time.Sleep(rand.N(time.Second)) // or the stop would keep step with the heartbeats

	start = time.Now()
	stop()
	err = errors.Join(err, c.probe(ctx))
	s[resumeSeconds] = time.Since(start).Seconds()
	return err
}
