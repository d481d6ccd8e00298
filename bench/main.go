// Bench measures gale beside plain Go and other systems, in one run, and checks
// every result. docs/performance.md has the method, and README.md the flags.
//
//	go run ./bench [-suite NAME,...] [-rounds N] [-scale SHARE]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gale/gale/internal/test/testservice"
)

type settings struct {
	suites   string
	rounds   int
	warmups  int
	scale    float64
	patience time.Duration
	input    string
	alone    bool
	tune     bool
	profiles string
	publish  string
}

func main() {
	var s settings
	flag.StringVar(&s.suites, "suite", "", "run only these comma-separated `names`, of "+strings.Join(suiteNames(), ", "))
	flag.IntVar(&s.rounds, "rounds", 3, "measured runs of each contender")
	flag.IntVar(&s.warmups, "warmup", 2, "runs before those, of each contender whose process lasts")
	flag.Float64Var(&s.scale, "scale", 1, "multiply the size of every input by this `factor`")
	flag.DurationVar(&s.patience, "patience", 2*time.Minute, "fail a suite in which one run takes longer")
	flag.StringVar(&s.input, "input", "", "use this text `file` in place of seeded text")
	flag.BoolVar(&s.alone, "alone", false, "leave out Flink, Storm and Kafka Streams")
	flag.BoolVar(&s.tune, "tune", false, "also run each peer with other settings")
	flag.StringVar(&s.profiles, "cpuprofile", "", "write a CPU profile of each of gale's runners into this `folder`")
	flag.StringVar(&s.publish, "publish", "", "after each suite, rewrite the table of performance.md in this `folder`, and its chart")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q; use -suite NAME or -input FILE\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, s, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails for a wrong result, never for a missed target.
func run(ctx context.Context, s settings, out io.Writer) error {
	switch {
	case s.rounds < 1 || s.warmups < 0 || !(s.scale > 0):
		return errors.New("-rounds and -scale must be above 0, and -warmup 0 or more")
	case s.publish != "" && (s.alone || s.profiles != ""):
		return errors.New("-publish needs the peers and an undisturbed run; leave out -alone and -cpuprofile")
	}
	chosen, err := chooseSuites(s.suites)
	if err != nil {
		return err
	}
	text, err := loadText(s)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gale-runners-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	runners, conditions, measured := newRunners(dir), describeConditions(s, text), outcomes{}
	fmt.Fprintf(out, "%s\nMedians, with (lowest - highest). Every result is checked.\n", conditions)
	var failures []error
	for _, suite := range chosen {
		fmt.Fprintf(out, "\n%s: %s\n", suite.name, suite.about)
		began := time.Now()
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
			measured[suite.name] = outcome{conditions, results}
			printFigures(out, results)
			fmt.Fprintf(out, "  took %.0f s\n", time.Since(began).Seconds())
			if s.publish != "" {
				failures = append(failures, publish(s.publish, suite.name, measured[suite.name]))
			}
		}
	}
	fmt.Fprintln(out)
	printTable(out, measured.table())
	return errors.Join(failures...)
}
