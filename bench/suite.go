package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
)

// suite is one piece of work, done by several contenders.
type suite struct {
	name  string
	about string
	// prepare starts what the contenders share. An error that wraps
	// testservice.ErrNotInstalled leaves the suite out.
	prepare func(ctx context.Context, env *environment) ([]contender, error)
	targets []target
	panels  []panel // its part of the chart
}

// contender is one way to do a suite's work.
type contender struct {
	name string
	// run does the work once, from a fresh state, and enters its figures in s.
	// It returns an error if the result is wrong.
	run func(ctx context.Context, s *sample) error
}

// environment is what a suite has to work with.
type environment struct {
	text    *text
	dir     string // a temporary folder
	runners *runners
	tune    bool
	closers []func() error
}

// onClose has f called when the suite ends, last registered first.
func (e *environment) onClose(f func() error) { e.closers = append(e.closers, f) }

// result is one contender's samples, by round.
type result struct {
	contender string
	samples   []sample
}

var suites = map[string]suite{}

func register(s suite) {
	if _, taken := suites[s.name]; taken {
		panic("two suites are named " + s.name)
	}
	suites[s.name] = s
}

func suiteNames() []string { return slices.Sorted(maps.Keys(suites)) }

func chooseSuites(list string) ([]suite, error) {
	var chosen []suite
	for wanted := range strings.SplitSeq(list, ",") {
		wanted, before := strings.TrimSpace(wanted), len(chosen)
		for _, name := range suiteNames() {
			if list == "" || name == wanted || wanted == "race" && strings.HasPrefix(name, "race-") {
				chosen = append(chosen, suites[name])
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no suite is named %q; the suites are %s", wanted, strings.Join(suiteNames(), ", "))
		}
	}
	return chosen, nil
}

// run gives every contender one turn per round, so that a slow spell of the
// machine hits all alike. Each round starts with a different one.
func (s suite) run(ctx context.Context, set settings, text *text, runners *runners) (results []result, err error) {
	env := &environment{text: text, runners: runners, tune: set.tune}
	if env.dir, err = os.MkdirTemp("", "gale-bench-"); err != nil {
		return nil, err
	}
	env.onClose(func() error { return os.RemoveAll(env.dir) })
	defer func() {
		for _, closer := range slices.Backward(env.closers) {
			err = errors.Join(err, closer())
		}
	}()
	contenders, err := s.prepare(ctx, env)
	if err != nil {
		return nil, err
	}
	for _, c := range contenders {
		results = append(results, result{contender: c.name})
	}
	for round := range set.warmups + set.rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			c, taken := contenders[i], sample{}
			pprof.Do(ctx, pprof.Labels("suite", s.name, "contender", c.name), func(ctx context.Context) {
				err = errors.Join(c.run(ctx, &taken), ctx.Err())
			})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if set.tune { // which takes long
				fmt.Fprintln(os.Stderr, c.name, taken.values)
			}
			if round >= set.warmups {
				results[i].samples = append(results[i].samples, taken)
			}
		}
	}
	return results, nil
}
