package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// suites are in the order in which they run and are shown.
var suites = slices.Concat(
	jobSuites(), []suite{wordCountSuite, jobFileSuite, chainSuite, linesSuite}, nexmarkSuites(),
	[]suite{kafkaSuite, stateSuite, keysSuite, latencySuite, startSuite, tridentSuite, multilangSuite, clusterSuite, handOverSuite, databaseSuite})

// suite is one piece of work, done by several contenders.
type suite struct {
	name  string
	about string
	// prepare starts what the contenders share. An error that wraps
	// testservice.ErrNotInstalled leaves the suite out.
	prepare func(ctx context.Context, env *environment) ([]contender, error)
	targets []target
	// group, if set, takes the first target into a mean.
	group *group
	// chart, if set, is the title of a panel with the first target's figures.
	chart string
}

// group is suites whose ratios have a target as their geometric mean.
type group struct {
	name, label string
	atLeast     float64
}

// contender is one way to do a suite's work.
type contender struct {
	name string
	// run does the work once, from a fresh state, and enters its figures in s.
	// It returns an error if the result is wrong.
	run func(ctx context.Context, s sample) error
}

// environment is what a suite has to work with.
type environment struct {
	settings
	suite   string
	text    *text
	dir     string // a temporary folder
	runners *runners
	closers []func() error
	cold    map[string]bool // the contenders that no earlier run can warm
}

// onClose has f called when the suite ends, last registered first.
func (env *environment) onClose(f func() error) { env.closers = append(env.closers, f) }

// size scales a number of records, to a multiple of 100 so that peers can split it evenly.
func (env *environment) size(n int64) int64 { return max(int64(float64(n)*env.scale)/100, 1) * 100 }

// profile names the file for a contender's CPU profile, if one is wanted.
func (env *environment) profile(contender string) (string, error) {
	if env.profiles == "" {
		return "", nil
	}
	name := strings.NewReplacer(", ", "-", " ", "-").Replace(env.suite + " " + contender + ".pprof")
	path, err := filepath.Abs(filepath.Join(env.profiles, name))
	return path, errors.Join(err, os.MkdirAll(env.profiles, 0o777))
}

func suiteNames() (names []string) {
	for _, s := range suites {
		if s.group != nil && !slices.Contains(names, s.group.name) {
			names = append(names, s.group.name)
		}
		names = append(names, s.name)
	}
	return names
}

func chooseSuites(list string) ([]suite, error) {
	var chosen []suite
	for wanted := range strings.SplitSeq(list, ",") {
		wanted, before := strings.TrimSpace(wanted), len(chosen)
		for _, s := range suites {
			if list == "" || s.name == wanted || s.group != nil && s.group.name == wanted {
				chosen = append(chosen, s)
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
	env := &environment{settings: set, suite: s.name, text: text, runners: runners, cold: map[string]bool{}}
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
		results = append(results, result{c.name, map[metric][]float64{}})
	}
	for round := range set.warmups + set.rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			c, taken := contenders[i], sample{}
			if round < set.warmups && env.cold[c.name] {
				continue
			}
			if err := errors.Join(c.run(ctx, taken), ctx.Err()); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if set.tune { // which takes long
				fmt.Fprintln(os.Stderr, c.name, taken)
			}
			if round >= set.warmups {
				for m, value := range taken {
					results[i].Figures[m] = append(results[i].Figures[m], value)
				}
			}
		}
	}
	return results, nil
}
