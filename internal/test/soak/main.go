// Command soak runs random topologies in child processes, through failures,
// kills and a full disk, and compares their results with an offline answer.
// CONTRIBUTING.md says what it checks.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"github.com/gale/gale/internal/test/testservice"
)

// The program starts copies of itself, and tells each its role in this variable.
const (
	roleVariable = "GALE_SOAK_ROLE"
	roleWorker   = "worker"  // runs one life of a topology
	roleState    = "state"   // the same for a stateful trial
	roleProbe    = "probe"   // finds out whether a tmpfs can be mounted
	roleMounter  = "mounter" // runs the campaign in a mount namespace of its own
)

// postgresVariable gives the mounter the URL of the database that was made for it.
const postgresVariable = "GALE_SOAK_POSTGRES"

func main() {
	var err error
	switch role := os.Getenv(roleVariable); role {
	case roleWorker:
		err = work(os.Stdin, os.Stdout)
	case roleState:
		err = workOnState(os.Stdin, os.Stdout)
	case roleProbe:
		err = probeTmpfs()
	default:
		err = soak(os.Args[1:], role == roleMounter, os.Stdout)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode()) // the copy has said why
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func soak(args []string, mayMount bool, out io.Writer) error {
	c := campaign{out: out, diskKind: fallbackDisk}
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	flags.DurationVar(&c.duration, "duration", 10*time.Minute, "how long to go on starting trials")
	flags.Uint64Var(&c.seed, "seed", 0, "fixes the topologies, the input and the schedule (default random)")
	flags.IntVar(&c.only, "trial", 0, "repeat only the trial with this number")
	flags.IntVar(&c.parallel, "parallel", 2, "trials at a time, beside the two long-lived ones")
	flags.DurationVar(&c.patience, "patience", time.Minute, "how long without progress is a hang")
	flags.BoolVar(&c.onlyEdits, "edits", false, "run only the trials that edit job files")
	flags.BoolVar(&c.onlyState, "state", false, "run only the stateful trials")
	mount := flags.Bool("tmpfs", true, "mount a tmpfs for each trial, where that is permitted")
	_ = flags.Parse(args) // it exits
	if flags.NArg() > 0 || c.duration <= 0 || c.patience <= 0 || c.parallel < 1 || c.only < 0 {
		return errors.New("it takes only flags, and their values must be positive; see -help")
	}
	// The server is started out here, since it cannot run as the root of a namespace.
	if mayMount {
		c.postgres = os.Getenv(postgresVariable)
	} else if c.onlyState || !c.onlyEdits && c.only == 0 {
		server, err := testservice.StartPostgres(testservice.Config{})
		if err == nil {
			defer server.Close()
			c.postgres, err = server.NewDatabase()
		}
		if err != nil && !errors.Is(err, testservice.ErrNotInstalled) {
			return err
		}
	}
	if mayMount {
		c.diskKind = tmpfsDisk
	} else if *mount && !c.onlyEdits && !c.onlyState && canMount() {
		if err := os.Setenv(postgresVariable, c.postgres); err != nil {
			return err
		}
		return runMounter(args, out)
	}
	if c.seed == 0 {
		c.seed = 1 + rand.Uint64N(1e9)
	}
	return c.run()
}

func selfAs(role string, args ...string) *exec.Cmd {
	path, err := os.Executable()
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Err = append(os.Environ(), roleVariable+"="+role), errors.Join(err, cmd.Err)
	return cmd
}
