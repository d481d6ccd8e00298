// Bench measures gale beside plain Go and other systems, in one run, and checks
// every result. docs/performance.md describes the method.
//
//	go run ./bench [-suite NAME,...] [-rounds N] [-mb SIZE] [-input FILE]
//
// A suite is one file, suite_NAME.go or race_NAME.go, that calls register from
// init. The tests run every registered suite on a tiny input.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"

	"github.com/gale/gale/internal/test/testservice"
)

type settings struct {
	suites     string
	rounds     int
	warmups    int
	megabytes  float64
	input      string
	seed       uint64
	cpuProfile string
	tune       bool
	publish    string
}

func main() {
	workIfAsked()
	var s settings
	flag.StringVar(&s.suites, "suite", "", "run only these comma-separated `names`, of "+strings.Join(suiteNames(), ", ")+"; race is all that begin so")
	flag.IntVar(&s.rounds, "rounds", 7, "measured runs of each contender")
	flag.IntVar(&s.warmups, "warmup", 1, "runs of each contender before those")
	flag.Float64Var(&s.megabytes, "mb", 40, "repeat the text until it has at least this many `megabytes`")
	flag.StringVar(&s.input, "input", "", "use this text `file` in place of seeded text")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the text")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile, labelled by suite and contender, to this `file`")
	flag.BoolVar(&s.tune, "tune", false, "also run each peer with other settings")
	flag.StringVar(&s.publish, "publish", "", "write the tables into figures.md in this `folder`, and after the whole race its chart to images/race.svg")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q; use -suite NAME or -input FILE\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt exits at once
	if err := run(ctx, s, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails for a wrong result, never for a missed target.
func run(ctx context.Context, s settings, out io.Writer) (err error) {
	if s.rounds < 1 || s.warmups < 0 || !(s.megabytes > 0) {
		return errors.New("-rounds and -mb must be above 0, and -warmup 0 or more")
	}
	chosen, err := chooseSuites(s.suites)
	if err != nil {
		return err
	}
	text, err := loadText(s)
	if err != nil {
		return err
	}
	if s.cpuProfile != "" {
		profile, createErr := os.Create(s.cpuProfile)
		if createErr != nil {
			return createErr
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, profile.Close())
		}()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
	}

	dir, err := os.MkdirTemp("", "gale-runners-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	runners, conditions := newRunners(dir), describeConditions(s, text)
	fmt.Fprintf(out, "%s\nMedians, with (lowest - highest). Every result is checked.\n", conditions)
	var failures []error
	var outcomes []outcome
	for _, suite := range chosen {
		fmt.Fprintf(out, "\n%s: %s\n", suite.name, suite.about)
		results, err := suite.run(ctx, s, text, runners)
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case errors.Is(err, testservice.ErrNotInstalled):
			fmt.Fprintf(out, "  left out: %v\n", err)
		case err != nil:
			fmt.Fprintf(out, "  FAILED: %v\n", err)
			failures = append(failures, fmt.Errorf("%s: %w", suite.name, err))
		default:
			report(out, results, suite.targets)
			outcomes = append(outcomes, outcome{suite, results})
		}
	}
	if s.publish != "" {
		failures = append(failures, publish(s.publish, conditions, outcomes))
	}
	return errors.Join(failures...)
}
