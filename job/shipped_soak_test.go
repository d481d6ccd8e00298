//go:build soak

package job_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var (
	soakRecords = flag.Int("records", 1_000_000, "for each shipped job")
	soakCommand = flag.String("gale", "", "the absolute `path` of the command to kill; by default it is built")
)

func TestSoakShippedJobs(t *testing.T) { testShippedJobs(t, *soakRecords, postgresURL) }

// TestSoakShippedJobsThroughKills gives each run a little longer than the last, until one finishes.
func TestSoakShippedJobsThroughKills(t *testing.T) {
	command := *soakCommand
	if command == "" {
		command = filepath.Join(t.TempDir(), "gale")
		if output, err := exec.Command("go", "build", "-o", command, "../cmd/gale").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	eachShippedJob(t, *soakRecords, func(t *testing.T, r shippedRun, compare func(*testing.T, shippedRun)) {
		inFolder(t)
		kills, random := 0, rand.New(rand.NewPCG(9, 9))
		for part := range 2 {
			r.feed(t, part, 2)
			for life := 100 * time.Millisecond; ; life += time.Duration(random.Int64N(int64(life / 2))) {
				path := filepath.Join(t.TempDir(), "job.yaml")
				appendTo(t, path, r.tuned(1+kills%4, *soakRecords/100))
				arguments := []string{"run", path}
				for name, value := range r.variables() {
					arguments = append(arguments, "--set", name+"="+value)
				}
				ctx, cancel := context.WithTimeout(t.Context(), life)
				output, err := exec.CommandContext(ctx, command, arguments...).CombinedOutput()
				killed := ctx.Err() != nil
				if cancel(); err == nil {
					break
				} else if kills++; !killed {
					t.Fatalf("%v: %s", err, output)
				}
			}
		}
		t.Logf("%d kills", kills)
		compare(t, r)
	})
}
