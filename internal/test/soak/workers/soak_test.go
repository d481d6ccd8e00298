//go:build soak && unix

package workers

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

var (
	rounds     = flag.Int("rounds", 1, "how often each fault happens")
	pace       = flag.Duration("pace", 250*time.Millisecond, "how often input comes; a slow machine needs more")
	partitions = flag.Int("partitions", 6, "of the clicks and of each crossing; 3 or more")
	seed       = flag.Uint64("seed", 1, "chooses the input, and the order and the moments of the faults")
)

// TestSoak starts in one process and goes on with three workers. Input never rests while the faults
// happen, and the next often comes before the last has been got over.
func TestSoak(t *testing.T) {
	broker, database := testservice.Own(t, testservice.StartKafka, testservice.Config{}), testservice.Own(t, testservice.StartPostgres, testservice.Config{})
	r := newTrial(t, kafkatest.At(t, broker.Addr), database, shape{clicks: *partitions, orders: *partitions - 1, payments: *partitions / 3, silent: 1, crossings: *partitions}, *seed)
	r.patience = 5 * time.Minute
	random := rand.New(rand.NewPCG(*seed, 2))
	pause := func() { time.Sleep(time.Second + time.Duration(random.Int64N(int64(8*time.Second)))) }

	r.start(alone)
	r.feed(60)
	r.check(r.now - lateness) // after a minute, which the silent partition takes to fall quiet
	stopFeeding := r.feedMeanwhile()
	pause()
	r.end(0, syscall.SIGKILL)
	for range 3 {
		r.start(onCluster)
	}
	r.awaitProgress()

	restart := func(name string, server *testservice.Server) {
		r.step("crash and restart the %s", name)
		server.Crash()
		time.Sleep(2 * time.Second)
		r.must(server.Start())
		r.awaitProgress() // a worker that starts in an outage would end
	}
	faults := []func(){
		func() { r.end(random.IntN(3), syscall.SIGKILL); pause(); r.join() },
		func() { r.stop(random.IntN(3)); pause(); r.join() },
		func() { r.start(onCluster); pause(); r.awaitProgress(); r.stop(random.IntN(3)) },
		func() { r.freeze(r.machines[random.IntN(3)]) },
		func() { restart("broker", broker.Server) },
		func() { restart("database", database.Server) },
	}
	for range *rounds {
		for _, i := range random.Perm(len(faults)) {
			faults[i]()
			pause()
		}
	}
	stopFeeding()
	r.check(r.now - lateness)
	for range 3 {
		r.stop(0)
	}
	r.check(r.now - lateness)
}

func (r *trial) feedMeanwhile() (stop func()) {
	done, client := make(chan struct{}), r.kafka.Client()
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(*pace):
			}
			if err := client.ProduceSync(r.Context(), slices.Concat(r.nextMinute(10), r.nextMinute(10), r.nextMinute(10))...).FirstErr(); err != nil && r.Context().Err() == nil {
				r.Errorf("feeding: %v", err)
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); feeding.Wait() })
	r.Cleanup(func() {
		client.Close() // or records that were sent would wait for a broker that is down
		stop()
	})
	return stop
}

// join starts a machine, and waits until it has work.
func (r *trial) join() {
	r.start(onCluster)
	r.awaitLog(r.machines[len(r.machines)-1], "partitions assigned", nil)
}

// awaitLog waits until each process has logged a text more often than before.
func (r *trial) awaitLog(m machine, text string, before map[*process]int) {
	for _, p := range m {
		r.until(func() string {
			if strings.Count(p.output(), text) > before[p] {
				return ""
			}
			return p.log + " does not say " + text
		})
	}
}

// freeze stops a machine until the others have closed windows without it, and then it must say so and rejoin.
func (r *trial) freeze(m machine) {
	const evicted = "evicted from group"
	before := map[*process]int{}
	for _, p := range m {
		before[p] = strings.Count(p.output(), evicted)
	}
	r.step("freeze a machine")
	r.signal(m, syscall.SIGSTOP)
	time.Sleep(8 * time.Second) // past the session timeout, and what was on its way
	r.awaitProgress()
	r.step("thaw it")
	r.signal(m, syscall.SIGCONT)
	r.awaitLog(m, evicted, before)
}

// awaitProgress waits for more closed windows of sessions and of trending. The silent partition holds those of payments up for long.
func (r *trial) awaitProgress() {
	for i, table := range []string{"sessions", "leaders"} {
		first := int64(-1)
		r.until(func() string {
			var rows int64
			if err := r.jobs[i].db.QueryRow("SELECT count(*) FROM " + table).Scan(&rows); err != nil {
				return err.Error()
			}
			if first < 0 {
				first = rows
			}
			if rows > first {
				return ""
			}
			return table + " gets no rows"
		})
	}
}
