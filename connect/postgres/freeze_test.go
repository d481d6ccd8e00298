//go:build unix

package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
)

var frozenInput = []string{"a", "a", "a"}

func init() { helpers["RUN_AS_FROZEN_WORKER"] = frozenWorker }

// frozenWorker stops itself in its first transaction, after the count and a query.
func frozenWorker(query string) {
	ctx := context.Background()
	db, err := postgres.Open(ctx, os.Getenv("WORKER_DB"), postgres.FreezeTimeout(2*time.Second))
	if err == nil {
		frozen := false
		err = wordCount("t", db, frozenInput, func(ctx context.Context, tx *sqldb.Tx) error {
			rows, err := tx.QueryContext(ctx, query)
			if err != nil {
				return err
			}
			if !frozen {
				frozen = true
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
				time.Sleep(100 * time.Millisecond) // the signal may reach another thread first
			}
			return rows.Close()
		}).Run(ctx)
	}
	fmt.Fprintln(os.Stderr, err)
}

func TestFrozenWorkerIsOvertaken(t *testing.T) {
	for name, c := range map[string]struct {
		query string
		// The successor's own timeout is long where the worker's must do.
		timeout time.Duration
	}{
		"between statements": {"SELECT 1", time.Hour},
		"within a statement": {"SELECT repeat('x', 100000) FROM generate_series(1, 10000)", 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			address := newDatabase(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var stderr bytes.Buffer
			worker := exec.CommandContext(ctx, os.Args[0])
			worker.Env, worker.Stderr = append(os.Environ(), "RUN_AS_FROZEN_WORKER="+c.query, "WORKER_DB="+address), &stderr
			must(t, worker.Start())
			var status syscall.WaitStatus
			if _, err := syscall.Wait4(worker.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.Exited() {
				t.Fatalf("the worker did not stop: %v, status %v", err, status)
			}

			db := open(t, address, postgres.FreezeTimeout(c.timeout))
			must(t, wordCount("t", db, frozenInput).Run(ctx))
			must(t, worker.Process.Signal(syscall.SIGCONT))
			must(t, worker.Wait())
			if !strings.Contains(stderr.String(), "another run has taken over") {
				t.Errorf("the worker woke and said: %s", &stderr)
			}
			wantValue(t, db, "SELECT count FROM words", "3")
		})
	}
}
