package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/state"
)

const (
	keyCount    metric = "keys"
	keyRate     metric = "M keys/s"
	restartTime metric = "ms for a restart"
	storeGrowth metric = "growth of the file"
)

func init() {
	register(suite{
		name:    "state",
		about:   "keyed state with default settings, each run in a new process; a restart takes one more line, and is timed from the process's start to its exit",
		prepare: prepareState,
		targets: []target{
			{metric: peakMemory, of: "many keys", atMost: 256},
			{metric: restartTime, of: "many keys", atMost: 1000},
			{metric: restartTime, of: "few keys", atMost: 1000},
			{metric: storeGrowth, of: "expiring", atMost: 1.1},
		},
	})
}

// stateCase is a job over a file in which each line has a new key.
type stateCase struct {
	keys      int
	scattered bool // the keys come in no order, and not as ids that rise
	work      stateWork
	postgres  *testservice.Postgres
}

func prepareState(_ context.Context, env *environment) ([]contender, error) {
	many := max(min(int(env.text.bytes/4), 10_000_000), 2000)
	of := func(name string, c stateCase) contender {
		return contender{name, func(ctx context.Context, s *sample) error { return c.run(ctx, env.dir, s) }}
	}
	contenders := []contender{
		of("few keys", stateCase{keys: 1000}),
		of("many keys", stateCase{keys: many}),
		of("scattered keys", stateCase{keys: many / 20, scattered: true}),
		of("open sessions", stateCase{keys: many / 50, work: stateWork{Sessions: true}}),
		of("expiring", stateCase{keys: many / 20, work: stateWork{Living: many / 200}}),
	}
	server, err := testservice.StartPostgres(testservice.Config{Benchmark: true})
	if errors.Is(err, testservice.ErrNotInstalled) {
		return contenders, nil
	} else if err != nil {
		return nil, err
	}
	env.onClose(server.Close)
	return append(contenders, of("scattered, PostgreSQL", stateCase{keys: many / 20, scattered: true, postgres: server})), nil
}

func (c stateCase) key(i int) string {
	if c.scattered {
		return fmt.Sprintf("%08x", uint32(i)*2654435761) // odd, so no two are alike
	}
	return fmt.Sprintf("%08x", i)
}

func (c stateCase) run(ctx context.Context, parent string, s *sample) error {
	dir, err := os.MkdirTemp(parent, "state")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c.work.Input, c.work.Store = filepath.Join(dir, "input"), filepath.Join(dir, "state.db")
	if c.postgres != nil {
		if c.work.Store, err = c.postgres.NewDatabase(); err != nil {
			return err
		}
	}
	s.record(keyCount, float64(c.keys))
	if c.work.Living > 0 {
		return c.runOn(ctx, s)
	}
	first, _, err := c.feed(ctx, 0, c.keys, c.key)
	if err != nil {
		return err
	}
	again := c.key(c.keys / 2)
	second, took, err := c.feed(ctx, c.keys, c.keys+1, func(int) string { return again })
	if err != nil {
		return err
	}
	s.record(keyRate, float64(c.keys)/1e6/first.Seconds)
	s.record(cpuSeconds, first.CPUSeconds)
	s.record(peakMemory, float64(max(first.PeakBytes, second.PeakBytes))/1e6)
	s.record(restartTime, took.Seconds()*1e3)
	return c.verify(ctx, c.keys, func(db *sqldb.DB) error {
		var got int64
		want := int64(2)
		if c.work.Sessions {
			want, err = int64(c.keys+1), db.SQL().QueryRowContext(ctx, "SELECT sum(lines) FROM sessions").Scan(&got)
		} else {
			got, _, err = state.Read[int64](ctx, db, "state", "keep", again)
		}
		if err == nil && got != want {
			err = fmt.Errorf("wrong result: the count is %d, want %d", got, want)
		}
		return err
	})
}

// runOn compares the size of the store after half of the keys with that after all.
func (c stateCase) runOn(ctx context.Context, s *sample) error {
	var sizes [2]float64
	half := c.keys / 2
	for i := range sizes {
		_, _, err := c.feed(ctx, i*half, (i+1)*half, c.key)
		err = cmp.Or(err, c.verify(ctx, c.work.Living, func(db *sqldb.DB) error {
			return db.SQL().QueryRowContext(ctx, "PRAGMA page_count").Scan(&sizes[i])
		}))
		if err != nil {
			return err
		}
	}
	s.record(storeGrowth, sizes[1]/sizes[0])
	return nil
}

func (c stateCase) verify(ctx context.Context, keys int, more func(*sqldb.DB) error) error {
	db, err := c.work.open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	var stored int
	if err = db.SQL().QueryRowContext(ctx, "SELECT count(*) FROM gale_keys").Scan(&stored); err == nil && stored != keys {
		err = fmt.Errorf("wrong result: %d keys are stored, want %d", stored, keys)
	}
	return cmp.Or(err, more(db))
}

// feed adds lines to the input, and runs the job in a new process.
func (c stateCase) feed(ctx context.Context, from, to int, key func(int) string) (reply race.Reply, took time.Duration, err error) {
	f, err := os.OpenFile(c.work.Input, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return reply, 0, err
	}
	w := bufio.NewWriter(f)
	for i := from; i < to; i++ {
		fmt.Fprintln(w, key(i), i)
	}
	self, selfErr := os.Executable()
	order, err := json.Marshal(c.work)
	if err = errors.Join(err, selfErr, w.Flush(), f.Sync(), f.Close()); err != nil {
		return reply, 0, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), stateVariable+"="+string(order), "GORACE=atexit_sleep_ms=0"), os.Stderr
	start := time.Now()
	out, err := cmd.Output()
	took = time.Since(start)
	if err == nil {
		err = json.Unmarshal(out, &reply)
	}
	return reply, took, err
}
