package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

const (
	clusterRate   metric = "records/s"
	clusterResume metric = "s past the timeout"

	clusterPartitions = 12
	clusterSession    = 4 * time.Second
	// clusterWorkerVariable makes this program a worker. It holds a clusterJob as JSON.
	clusterWorkerVariable = "GALE_BENCH_WORKER"
)

var clusterQuiet = gale.Logger(slog.New(slog.DiscardHandler))

func init() {
	if spec := os.Getenv(clusterWorkerVariable); spec != "" {
		if err := runClusterWorker(spec); !errors.Is(err, context.Canceled) {
			fmt.Fprintln(os.Stderr, "bench worker:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

var clusterSuite = suite{
	name:    "cluster",
	about:   "worker processes with a bolt that waits 1 ms a record, exactly once; word count over a crossing and a local edge; 12 partitions, and the servers share the cores",
	prepare: prepareCluster,
	targets: []target{
		{label: "Three workers, a slow bolt", metric: clusterRate, of: "three", to: "one", atLeast: 2.5},
		{label: "Resuming after a kill", metric: clusterResume, of: "three", atMost: 5},
		{label: "A crossing edge", metric: wordRate, of: "crossing", to: "local"},
	},
}

// clusterBench is the servers.
type clusterBench struct {
	*broker
	text     *text
	admin    *kadm.Client
	database *testservice.Postgres
}

func (env *environment) startClusterBench() (*clusterBench, error) {
	broker, err := env.startBroker(clusterPartitions)
	if err != nil {
		return nil, err
	}
	b := &clusterBench{broker: broker, text: env.text}
	if b.database, err = testservice.StartPostgres(testservice.Config{Benchmark: true}); err != nil {
		return nil, err
	}
	env.onClose(b.database.Close)
	b.admin = kadm.NewClient(b.client)
	return b, nil
}

func prepareCluster(ctx context.Context, env *environment) ([]contender, error) {
	b, err := env.startClusterBench()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.createTopic(ctx, "text"), b.produce(ctx, "text", env.text.lines)); err != nil {
		return nil, err
	}
	return []contender{b.scaling("one", 1), b.scaling("three", 3), b.edge("local", cluster.Local("count")), b.edge("crossing")}, nil
}

func awaitCluster(ctx context.Context, what string, condition func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for !condition() {
		if backoff.Sleep(ctx, 20*time.Millisecond) != nil {
			return fmt.Errorf("waiting until %s: %w", what, context.Cause(ctx))
		}
	}
	return nil
}

// shared counts an application's groups that have given even shares to so many workers.
func (b *clusterBench) shared(ctx context.Context, app string, workers int) (groups int) {
	described, _ := b.admin.DescribeGroups(ctx) // an error counts as no
	for name, g := range described {
		uneven := slices.ContainsFunc(g.Members, func(m kadm.DescribedGroupMember) bool {
			share, ok := m.Assigned.AsConsumer()
			return !ok || len(share.Topics) != 1 || len(share.Topics[0].Partitions) != clusterPartitions/workers
		})
		if strings.HasPrefix(name, app+".") && g.State == "Stable" && len(g.Members) == workers && !uneven {
			groups++
		}
	}
	return groups
}

// clusterJob is what a worker process does.
type clusterJob struct{ Broker, App, Database string }

func runClusterWorker(spec string) error {
	var job clusterJob
	if err := json.Unmarshal([]byte(spec), &job); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); stop() }()
	t, connection, topics := gale.New("wait", clusterQuiet), kafka.Connection{Brokers: []string{job.Broker}}, []string{job.App}
	wait := gale.Func(func(_ context.Context, record string, out *gale.Emitter[string]) error {
		time.Sleep(time.Millisecond)
		out.Emit(record)
		return nil
	})
	db, err := postgres.Open(ctx, job.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	records := txn.AddSpout(t, "records", db, kafka.Source(connection, topics, kafka.Text))
	sqlcount.Add(t, db, gale.AddBasicBolt(t, "wait", records.Shuffle(), wait))
	return cluster.Run(ctx, t, connection, job.App, cluster.SessionTimeout(clusterSession))
}

func (b *clusterBench) newDatabase(ctx context.Context) (url string, db *sqldb.DB, err error) {
	if url, err = b.database.NewDatabase(); err == nil {
		db, err = postgres.Open(ctx, url)
	}
	return url, db, err
}

// clusterSum is 0 while the table is missing.
func clusterSum(ctx context.Context, db *sqldb.DB, of string) (n int64) {
	_ = db.SQL().QueryRowContext(ctx, "SELECT sum("+of+") FROM word_counts").Scan(&n)
	return n
}

// scaling times a backlog that comes when the workers are ready. Then, with several,
// it kills one and times records for every partition.
func (b *clusterBench) scaling(name string, workers int) contender {
	const probes = 10 * clusterPartitions
	backlog := min(len(b.text.lines)/2, 9000)
	var numbers []string
	for n := range probes + backlog + probes {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return contender{name, func(ctx context.Context, s sample) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		url, db, err := b.newDatabase(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		job := clusterJob{Broker: b.connection.Brokers[0], App: b.newName(), Database: url}
		done, executed := func() int64 { return clusterSum(ctx, db, "1") }, func() int64 { return clusterSum(ctx, db, "count") }
		if err := b.createTopic(ctx, job.App); err != nil {
			return err
		}
		var kill func()
		for range workers {
			if kill, err = startClusterWorker(job, fail); err != nil {
				return err
			}
			defer kill()
		}
		fed := 0
		process := func(n int) (seconds float64, err error) {
			start := time.Now()
			err, fed = b.produce(ctx, job.App, numbers[fed:fed+n]), fed+n
			err = errors.Join(err, awaitCluster(ctx, "the records are done", func() bool { return done() >= int64(fed) }))
			if seconds = time.Since(start).Seconds(); err == nil && executed() != int64(fed) {
				err = fmt.Errorf("wrong result: %d records took effect, want %d", executed(), fed)
			}
			return seconds, err
		}
		if err := awaitCluster(ctx, "the workers share the work", func() bool { return b.shared(ctx, job.App, workers) > 0 }); err != nil {
			return err
		}
		_, startErr := process(probes)
		seconds, err := process(backlog)
		if s[clusterRate] = float64(backlog) / seconds; workers == 1 || startErr != nil || err != nil {
			return errors.Join(startErr, err)
		}
		kill()
		seconds, err = process(probes)
		s[clusterResume] = seconds - clusterSession.Seconds()
		return err
	}}
}

func startClusterWorker(job clusterJob, fail func(error)) (kill func(), err error) {
	spec, err := json.Marshal(job)
	self, selfErr := os.Executable()
	worker := exec.Command(self)
	worker.Env, worker.Stderr = append(os.Environ(), clusterWorkerVariable+"="+string(spec)), os.Stderr
	_, pipeErr := worker.StdinPipe() // it ends the worker if this process dies
	if err := errors.Join(err, selfErr, pipeErr); err != nil {
		return nil, err
	}
	if err := worker.Start(); err != nil {
		return nil, err
	}
	var killed atomic.Bool
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := worker.Wait(); !killed.Load() {
			fail(errors.Join(errors.New("a worker has ended"), err))
		}
	}()
	return func() {
		killed.Store(true)
		_ = worker.Process.Kill() // it may have ended
		<-exited
	}, nil
}

// countUntil runs one worker in this process, from its start until done, and then stops it.
func (b *clusterBench) countUntil(ctx context.Context, t *gale.Topology, done func() bool, options []cluster.Option) error {
	ctx, stop := context.WithCancel(ctx)
	go func() { _ = awaitCluster(ctx, "all is counted", done); stop() }() // the check of the result tells
	defer stop()
	if err := cluster.Run(ctx, t, b.connection, b.newName(), options...); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (b *clusterBench) edge(name string, options ...cluster.Option) contender {
	return contender{name, func(ctx context.Context, s sample) error {
		t, counts := gale.New("wordcount", clusterQuiet), work.Counter{}
		lines := gale.AddSpout(t, "lines", kafka.Spout(b.connection, b.newName(), []string{"text"}, kafka.Text))
		work.AddBasicCount(t, lines, func() work.Counter { return counts })
		done := func() bool { return t.Stats().Component("count").Acked >= b.text.words }
		return s.measure(wordRate, b.text.words,
			func() error { return b.countUntil(ctx, t, done, options) },
			func() error { return b.text.verify(work.Total(counts)) })
	}}
}
