// Bench measures gale beside plain Go and other systems, in one run, and checks
// every result. docs/performance.md describes the method.
//
//	go run ./bench [-suite NAME,...] [-rounds N] [-mb SIZE] [-input FILE]
//
// A suite is one file, suite_NAME.go, that calls register from init. The tests
// run every registered suite on a tiny input.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strings"

	"github.com/gale/gale/internal/testservice"
)

type settings struct {
	suites     string
	rounds     int
	warmups    int
	megabytes  float64
	input      string
	seed       uint64
	cpuProfile string
}

func main() {
	var s settings
	flag.StringVar(&s.suites, "suite", "", "run only these comma-separated `names`, of "+strings.Join(suiteNames(), ", "))
	flag.IntVar(&s.rounds, "rounds", 7, "measured runs of each contender")
	flag.IntVar(&s.warmups, "warmup", 1, "runs of each contender before those")
	flag.Float64Var(&s.megabytes, "mb", 40, "repeat the text until it has at least this many `megabytes`")
	flag.StringVar(&s.input, "input", "", "use this text `file` in place of seeded text")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the text")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile, labelled by suite and contender, to this `file`")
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

	fmt.Fprintf(out, "%s on %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	fmt.Fprintf(out, "%s: %.1f MB, %d lines, %d words, %d distinct\n",
		text.name, float64(text.bytes)/1e6, len(text.lines), text.words, len(text.counts))
	fmt.Fprintf(out, "Medians of %d interleaved rounds, with (lowest - highest). Every result is checked.\n", s.rounds)
	var failures []error
	for _, suite := range chosen {
		fmt.Fprintf(out, "\n%s: %s\n", suite.name, suite.about)
		results, err := suite.run(ctx, s, text)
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
		}
	}
	return errors.Join(failures...)
}
