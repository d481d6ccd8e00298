package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/job"
)

const (
	databaseCPU metric = "database CPU µs each"
	workerCPU   metric = "worker CPU µs each"
	logBytes    metric = "WAL bytes each"

	databaseRecords = 500_000
)

var databaseSuite = suite{
	name:    "database",
	about:   "what a cluster's worker costs PostgreSQL: for each click of sessions-cluster.yaml, for each update of a scattered key, and for each commit of a trickle",
	prepare: prepareDatabase,
}

func prepareDatabase(ctx context.Context, env *environment) ([]contender, error) {
	b, err := env.startClusterBench()
	if err != nil {
		return nil, err
	}
	n := env.size(databaseRecords)
	sessions, sessionsErr := b.sessions(ctx, n)
	few, fewErr := b.newCounting(ctx, env, fewKeys)
	many, err := b.newCounting(ctx, env, env.size(manyKeys))
	return []contender{sessions, {"few keys", few.updates(n)}, {"many keys", many.updates(n / 5)}, {"trickle", few.trickle}}, errors.Join(sessionsErr, fewErr, err)
}

// cost enters what some work takes for each of the items that it returns.
func (b *clusterBench) cost(ctx context.Context, s sample, db *sqldb.DB, work func() (items int64, _ error)) error {
	written := func() (bytes int64, err error) {
		err = db.SQL().QueryRowContext(ctx, "SELECT CAST(pg_current_wal_lsn() - '0/0' AS bigint)").Scan(&bytes)
		return bytes, err
	}
	logBefore, beforeErr := written()
	cpuBefore, meter := treeCPU(b.database.Pid()), race.StartMeter()
	items, workErr := work()
	reply, cpu := meter.Reading(), treeCPU(b.database.Pid())-cpuBefore
	logAfter, err := written()
	n := float64(items)
	if s[seconds], s[workerCPU], s[logBytes] = reply.Seconds, reply.CPUSeconds*1e6/n, float64(logAfter-logBefore)/n; cpu > 0 {
		s[databaseCPU] = float64(cpu.Microseconds()) / n
	}
	return errors.Join(beforeErr, workErr, err)
}

// treeCPU is the time that a process and its children, live or ended, have used. Only Linux tells.
func treeCPU(pid int) (total time.Duration) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if id := strconv.Itoa(pid); len(fields) < 15 || fields[1] != id && path != "/proc/"+id+"/stat" {
			continue
		}
		for _, field := range fields[11:15] {
			ticks, _ := strconv.ParseInt(field, 10, 64)
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}

// sessions has a worker go through a backlog of clicks.
func (b *clusterBench) sessions(ctx context.Context, n int64) (contender, error) {
	clicks := makeClicks(n)
	want, last := sessionsOf(clicks), click{time: clicks[n-1].time + sessionGap + 5*minute, visitor: 1 << 40}
	var lines []string
	for _, c := range clicks {
		lines = append(lines, c.String())
	}
	for range 2 * clusterPartitions {
		lines = append(lines, last.String())
	}
	root, err := checkout()
	return contender{"sessions", func(ctx context.Context, s sample) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		url, db, err := b.newDatabase(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		j, err := job.Load(filepath.Join(root, "examples", "jobs", "sessions-cluster.yaml"), job.Logger(slog.New(slog.DiscardHandler)),
			job.Set("brokers", b.connection.Brokers[0]), job.Set("topic", clickTopic), job.Set("db", url), job.Set("app", b.newName()))
		if err != nil {
			return err
		}
		defer inBackground(ctx, fail, j.Run)()
		err = b.cost(ctx, s, db, func() (int64, error) {
			return n, awaitCluster(ctx, "all sessions are in the table", func() bool {
				time.Sleep(250 * time.Millisecond) // counting them costs the database too
				var rows int64
				return db.SQL().QueryRowContext(ctx, "SELECT count(*) FROM sessions").Scan(&rows) == nil && rows >= want.Rows
			})
		})
		const ms = "CAST(extract(epoch FROM %s) * 1000 AS bigint)"
		got, readErr := sqlcount.Digest(ctx, db.SQL(), fmt.Sprintf("SELECT CAST(substr(visitor, 2) AS bigint), "+ms+", "+ms+", clicks FROM sessions", "first_click", "last_click"))
		return errors.Join(err, readErr, same(got, want))
	}}, errors.Join(err, b.createTopic(ctx, clickTopic), b.produce(ctx, clickTopic, lines))
}

// warmly measures work for a worker that has loaded its state. The probe at the end shows that all is done, and right.
func (c *counting) warmly(ctx context.Context, s sample, work func(context.Context) (items int64, _ error)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer inBackground(ctx, fail, c.work)()
	if err := c.probe(ctx); err != nil {
		return err
	}
	return c.cost(ctx, s, c.db, func() (int64, error) {
		items, err := work(ctx)
		return items, errors.Join(err, c.probe(ctx))
	})
}

func (c *counting) updates(n int64) func(context.Context, sample) error {
	return func(ctx context.Context, s sample) error {
		return c.warmly(ctx, s, func(ctx context.Context) (int64, error) { return n, c.touchSome(ctx, n, false) })
	}
}

// trickle gives every lane a few records for each batch.
func (c *counting) trickle(ctx context.Context, s sample) error {
	committed := func() (n int64) {
		_ = c.db.SQL().QueryRowContext(ctx, "SELECT sum(txid) FROM gale_lanes").Scan(&n) // the probes report a failure
		return n
	}
	return c.warmly(ctx, s, func(ctx context.Context) (_ int64, err error) {
		before := committed()
		for range 50 {
			err = errors.Join(err, c.touchSome(ctx, 50, false))
			time.Sleep(100 * time.Millisecond)
		}
		return max(committed()-before, 1), err
	})
}
