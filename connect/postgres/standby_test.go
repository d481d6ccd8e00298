//go:build soak

package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
)

// Three workers count into one row. The primary crashes among their commits, and its synchronous standby takes over.
func TestStandbyIsPromotedDuringARun(t *testing.T) {
	const workers, batches = 3, 100
	for _, route := range []string{"both hosts", "pooler"} {
		t.Run(route, func(t *testing.T) {
			primary := testservice.Own(t, testservice.StartPostgres, testservice.Config{})
			direct := primary.Database(t)
			standby := testservice.Own(t, primary.StartStandby, testservice.Config{})
			wantRefusal(t, strings.Replace(direct, primary.Addr, standby.Addr, 1), "takes no writes")
			hosts, redirect := standby.Addr+","+primary.Addr, func(*testservice.Postgres) error { return nil }
			if route == "pooler" {
				pooler := testservice.Own(t, primary.StartPooler, testservice.Config{})
				hosts, redirect = pooler.Addr, pooler.Redirect
			}

			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			var running sync.WaitGroup
			var commits atomic.Int64
			underWay := make(chan struct{})
			for worker := range workers {
				db := open(t, strings.Replace(direct, primary.Addr, hosts, 1))
				topology := wordCount(fmt.Sprint("w", worker), db, slices.Repeat([]string{"a"}, batches), func(context.Context, *sqldb.Tx) error {
					if commits.Add(1) == batches {
						close(underWay)
					}
					return nil
				})
				running.Go(func() {
					if err := topology.Run(ctx); err != nil {
						t.Error(err)
					}
				})
			}
			select {
			case <-underWay:
			case <-ctx.Done():
			}
			primary.Crash()
			before := commits.Load()
			must(t, standby.Promote())
			must(t, redirect(standby))
			running.Wait()
			wantValue(t, open(t, strings.Replace(direct, primary.Addr, standby.Addr, 1)), "SELECT count FROM words", fmt.Sprint(workers*batches))
			t.Logf("%d commits were begun before the crash, and %d in all, for %d batches", before, commits.Load(), workers*batches)
			if before >= workers*batches {
				t.Error("the run was over before the crash")
			}
		})
	}
}
