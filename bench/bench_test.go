package main

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/internal/test/testservice"
)

var tiny = settings{rounds: 1, megabytes: 0.05, seed: 1}

func mustLoad(t *testing.T, s settings) *text {
	t.Helper()
	text, err := loadText(s)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// needsJVM reports whether a suite starts a peer or a broker. Those are tested in the soak.
func needsJVM(name string) bool {
	return strings.HasPrefix(name, "race") || slices.Contains([]string{"kafka", "cluster", "multilang"}, name)
}

func TestSuitesMeasureTheirTargets(t *testing.T) { testSuites(t, false) }

func testSuites(t *testing.T, withJVM bool) {
	text, runners := mustLoad(t, tiny), newRunners(t.TempDir())
	runners.quick = true
	defer func() {
		if err := runners.closeWarm(); err != nil {
			t.Error(err)
		}
	}()
	for _, name := range suiteNames() {
		if needsJVM(name) != withJVM {
			continue
		}
		t.Run(name, func(t *testing.T) {
			results, err := suites[name].run(t.Context(), tiny, text, runners)
			testservice.Require(t, err)
			for _, target := range suites[name].targets {
				if values := target.series(results); len(values) != tiny.rounds {
					t.Errorf("%+v has the figures %v", target, values)
				}
			}
			for _, p := range suites[name].panels {
				if bars := p.bars(results); len(bars) < 2 {
					t.Errorf("%+v has the bars %v", p, bars)
				}
			}
		})
	}
}

// runOnly runs the command on a suite that exists for this test alone.
func runOnly(t *testing.T, s settings, prepare func(*environment) ([]contender, error), targets ...target) (string, error) {
	t.Helper()
	register(suite{name: "test", targets: targets, prepare: func(_ context.Context, env *environment) ([]contender, error) {
		return prepare(env)
	}})
	defer delete(suites, "test")
	s.suites = "test"
	var out strings.Builder
	err := run(t.Context(), s, &out)
	return out.String(), err
}

func TestWrongResultIsCaught(t *testing.T) {
	for name, cheat := range map[string]func(*text) contender{
		"lost line": func(text *text) contender {
			return plainWordCount("cheat", text, func(lines []string, c work.Counter) { work.CountInLoop(lines[1:], c) })
		},
		"invented word": func(text *text) contender {
			return plainWordCount("cheat", text, func(lines []string, c work.Counter) { work.CountInLoop(lines, c); c.Add("?") })
		},
		"doubled words": func(text *text) contender {
			return trackedWordCount("cheat", text, func(t *gale.Topology, lines gale.Stream[string], newCounter func() work.Counter, _ ...gale.BoltOption) {
				words := gale.AddBasicBolt(t, "split", lines.All(), gale.Func(work.SplitLine), gale.Parallelism(2))
				gale.AddBasicBolt(t, "count", words.Global(), work.Instance(work.BasicCount(newCounter())))
			})
		},
		"no sink": func(*text) contender {
			return trackedRelay("cheat", 100, func(*gale.Topology, gale.Stream[int64], *work.Sink) {})
		},
	} {
		out, err := runOnly(t, tiny, func(env *environment) ([]contender, error) { return []contender{cheat(env.text)}, nil })
		if err == nil || !strings.Contains(err.Error(), "test: cheat: wrong result") || strings.Contains(out, string(cpuSeconds)) {
			t.Errorf("%s: error %v, output\n%s", name, err, out)
		}
	}
}

func TestRoundsAreInterleavedAndRatiosTakenWithinThem(t *testing.T) {
	var order string
	scripted := func(name string, rates ...float64) contender {
		return contender{name, func(_ context.Context, s *sample) error {
			order += name
			s.record(wordRate, rates[0])
			rates = rates[1:]
			return nil
		}}
	}
	s := tiny
	s.warmups, s.rounds = 1, 3
	out, err := runOnly(t, s, func(*environment) ([]contender, error) {
		return []contender{scripted("a", 99, 2, 9, 4), scripted("b", 99, 1, 3, 8)}, nil
	},
		target{metric: wordRate, of: "a", to: "b", atLeast: 2},
		target{metric: wordRate, of: "b", atMost: 2},
		target{metric: wordRate, of: "a", to: "absent", atLeast: 1})
	if err != nil || order != "abbaabba" {
		t.Errorf("error %v, order %s", err, order)
	}
	for _, want := range []string{
		"a 4 (2 - 9)",
		"a / b, M words/s 2 (0.5 - 3) target at least 2: met",
		"b, M words/s 3 (1 - 8) target at most 2: MISSED",
		"a / absent, M words/s - not measured",
	} {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestSuiteWithoutItsServiceIsLeftOutAndCleanedUp(t *testing.T) {
	var dir string
	out, err := runOnly(t, tiny, func(env *environment) ([]contender, error) {
		dir = env.dir
		return nil, testservice.NotInstalled("Kafka")
	})
	if err != nil || !strings.Contains(out, "left out: testservice: Kafka is not installed") {
		t.Errorf("error %v, output\n%s", err, out)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("%s is left", dir)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	blank, utf16 := filepath.Join(t.TempDir(), "blank.txt"), filepath.Join(t.TempDir(), "wide.txt")
	testservice.Require(t, os.WriteFile(utf16, []byte("\xff\xfea\x00"), 0o600))
	testservice.Require(t, os.WriteFile(blank, []byte("\n \n"), 0o600))
	for want, s := range map[string]settings{
		"-rounds":      {megabytes: 1},
		"the suites":   {rounds: 1, megabytes: 1, suites: "relay,nope"},
		"missing.txt":  {rounds: 1, megabytes: 1, input: "missing.txt"},
		"has no words": {rounds: 1, megabytes: 1, input: blank},
		"not UTF-8":    {rounds: 1, megabytes: 1, input: utf16},
	} {
		if err := run(t.Context(), s, t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInputIsRepeatedWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book.txt")
	testservice.Require(t, os.WriteFile(path, []byte("\uFEFFa b\r\na"), 0o600))
	text := mustLoad(t, settings{input: path, megabytes: 10e-6})
	if !slices.Equal(text.lines, []string{"a b", "a", "a b", "a"}) || !maps.Equal(text.counts, map[string]int64{"a": 4, "b": 2}) {
		t.Errorf("got %+v", text)
	}
}

func TestSeededTextResemblesProse(t *testing.T) {
	if seededBook(1, 1000) != seededBook(1, 1000) || seededBook(1, 1000) == seededBook(2, 1000) { //nolint:staticcheck // two calls must agree
		t.Error("the seed does not decide the text")
	}
	text := mustLoad(t, settings{seed: 1, megabytes: bookBytes / 1e6})
	words := float64(text.words)
	for name, c := range map[string]struct{ got, bible float64 }{
		"words a line":   {words / float64(len(text.lines)), 26.4},
		"bytes a word":   {float64(text.bytes) / words, 5.37},
		"distinct words": {float64(len(text.counts)), 59958},
		"top word":       {float64(slices.Max(slices.Collect(maps.Values(text.counts)))) / words, 0.0756},
	} {
		if ratio := c.got / c.bible; ratio < 0.85 || ratio > 1.15 {
			t.Errorf("%s: %.4g, and the Bible has %.4g", name, c.got, c.bible)
		}
	}
}
