package redis

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

// childJob is the variable that makes the test binary run a job instead of the tests.
const childJob = "GALE_REDIS_TEST_JOB"

// runChild counts the stream "s" until it is killed. Its arguments are the URL, the state's path and a run number.
func runChild(kind, url, state string, run int) error {
	ctx := context.Background()
	// One attempt: an outage that counted as a failure would end the run.
	topology := gale.New("crash", gale.Retry(gale.RetryPolicy{Attempts: 1}))
	tasks := gale.Parallelism(1 + run%3)
	slowly := func(n int, c *Changes) error {
		if n%20 == 0 {
			time.Sleep(time.Millisecond)
		}
		return countInto("")(n, c)
	}
	if kind == "plain" {
		values := gale.AddSpout(topology, "in", Spout(url, "g", []string{"s"}, number, ClaimAfter(time.Second)), tasks)
		gale.AddBolt(topology, "count", values.Shuffle(), Sink(url, slowly), tasks)
		return topology.Run(ctx)
	}
	store, err := sqlite.Open(ctx, state)
	if err != nil {
		return err
	}
	defer store.Close()
	// The pause makes it likely that a kill falls between Redis's write and the store's.
	lingering := hookedStore{store, func(txn.Commit) error { time.Sleep(10 * time.Millisecond); return nil }}
	values := txn.AddSpout(topology, "in", lingering, Source(url, []string{"s"}, number), txn.BatchSize(100+run))
	txn.AddCommitter(topology, "count", values.Shuffle(), Committer(url, slowly), tasks)
	return topology.Run(ctx)
}

func TestKillsAndServerCrashes(t *testing.T) {
	for _, kind := range []string{"plain", "transactional"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			const runs, perRun = 6, 2000
			s := ownServer(t, testservice.Config{})
			s.prefix = ""
			state := filepath.Join(t.TempDir(), "state.db")
			for run := range runs {
				s.fill("s", run*perRun, (run+1)*perRun)
				child := exec.CommandContext(t.Context(), os.Args[0], s.URL(), state, fmt.Sprint(run))
				child.Env, child.Stderr = append(os.Environ(), childJob+"="+kind), t.Output()
				if err := child.Start(); err != nil {
					t.Fatal(err)
				}
				ended := make(chan error, 1)
				go func() { ended <- child.Wait() }()
				await := func(condition func() bool) {
					t.Helper()
					until(t, "the job gets on", func() bool { return len(ended) > 0 || condition() })
					if len(ended) > 0 {
						t.Fatalf("run %d ended by itself: %v", run, <-ended)
					}
				}
				reach := func(records int) {
					await(func() bool { return s.do("HLEN", "times").(int64) >= int64(records) })
				}
				reach(run*perRun + perRun/4)
				if run%2 == 1 {
					if err := s.Restart(); err != nil {
						t.Fatal(err)
					}
					reach(run*perRun + perRun/2)
				}
				if run == runs-1 {
					reach(runs * perRun)
					await(func() bool { return kind != "plain" || s.pending("s") == 0 })
				}
				_ = child.Process.Kill()
				<-ended
			}
			s.wantCounted(runs*perRun, kind == "transactional")
		})
	}
}
