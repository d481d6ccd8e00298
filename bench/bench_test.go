package main

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/internal/test/testservice"
)

var tiny = settings{rounds: 1, scale: 0.001, patience: 10 * time.Minute}

func mustLoad(t *testing.T, s settings) *text {
	t.Helper()
	text, err := loadText(s)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// needsServers lists the suites that are tested only in the soak, as are all peers.
var needsServers = []string{"kafka", "cluster", "handover", "database", "multilang"}

func TestGaleDoesEachSuiteRight(t *testing.T) { testSuites(t, false) }

func testSuites(t *testing.T, withPeers bool) {
	set, runners := tiny, newRunners(t.TempDir())
	set.alone, runners.quick = !withPeers, true
	text := mustLoad(t, set)
	defer func() {
		if err := runners.closeWarm(); err != nil {
			t.Error(err)
		}
	}()
	for _, s := range suites {
		if !withPeers && slices.Contains(needsServers, s.name) {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			results, err := s.run(t.Context(), set, text, runners)
			testservice.Require(t, err)
			o := outcome{Results: results}
			for _, target := range s.targets {
				if target.metric == peakMemory && runtime.GOOS != "linux" {
					continue
				}
				if cells, _ := target.row(o); o.best(target.of, target.metric) == nil || withPeers && cells == nil {
					t.Errorf("%+v is not among the figures %v", target, results)
				}
			}
		})
	}
}

// runOnly runs the command on a suite that exists for this test alone.
func runOnly(t *testing.T, s settings, prepare func(*environment) ([]contender, error), targets ...target) (string, error) {
	t.Helper()
	defer func(all []suite) { suites = all }(suites)
	suites = []suite{{name: "test", targets: targets, prepare: func(_ context.Context, env *environment) ([]contender, error) {
		return prepare(env)
	}}}
	var out strings.Builder
	err := run(t.Context(), s, &out)
	return strings.Join(strings.Fields(out.String()), " "), err
}

func TestWrongResultIsCaught(t *testing.T) {
	for name, cheat := range map[string]func([]string, work.Counter){
		"lost line":     func(lines []string, c work.Counter) { work.CountInLoop(lines[1:], c) },
		"invented word": func(lines []string, c work.Counter) { work.CountInLoop(lines, c); c.Add("?") },
	} {
		out, err := runOnly(t, tiny, func(env *environment) ([]contender, error) {
			return []contender{{"cheat", func(_ context.Context, s sample) error {
				c := work.Counter{}
				return s.measure(wordRate, env.text.words,
					func() error { cheat(env.text.lines, c); return nil }, func() error { return env.text.verify(work.Total(c)) })
			}}}, nil
		})
		if err == nil || !strings.Contains(err.Error(), "test: cheat: wrong result") || strings.Contains(out, string(cpuSeconds)) {
			t.Errorf("%s: error %v, output\n%s", name, err, out)
		}
	}
}

func TestRoundsAreInterleavedAndTheBestSettingsCount(t *testing.T) {
	var order string
	scripted := func(name string, rates ...float64) contender {
		return contender{name, func(_ context.Context, s sample) error {
			order += name[:1]
			s[wordRate], s[peakMemory], rates = rates[0], rates[0], rates[1:]
			return nil
		}}
	}
	s := tiny
	s.warmups, s.rounds = 1, 3
	out, err := runOnly(t, s, func(*environment) ([]contender, error) {
		return []contender{scripted("a", 99, 2, 9, 6), scripted("b", 99, 1, 2, 8), scripted("b (tuned)", 0, 3, 3, 3)}, nil
	},
		target{label: "one", metric: wordRate, of: "a", to: "b", atLeast: 2},
		target{label: "two", metric: peakMemory, of: "a", to: "b", atMost: 2},
		target{label: "three", metric: wordRate, of: "a", to: "absent", atLeast: 1})
	if err != nil || order != "abbbbabababb" {
		t.Errorf("error %v, order %s", err, order)
	}
	if want := "Target one, M words/s 6 b 3 2 ≥2 two, peak MB 6 b 2 3 ≤2 **missed**"; !strings.HasSuffix(out, want) || !strings.Contains(out, "a 6 (2 - 9)") {
		t.Errorf("got\n%s\nwant it to end in %s", out, want)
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
		"-rounds":         {scale: 1},
		"the suites":      {rounds: 1, scale: 1, suites: "chain,nope"},
		"missing.txt":     {rounds: 1, scale: 1, input: "missing.txt"},
		"has no words":    {rounds: 1, scale: 1, input: blank},
		"needs the peers": {rounds: 1, scale: 1, alone: true, publish: "docs"},
		"not UTF-8":       {rounds: 1, scale: 1, input: utf16},
	} {
		if err := run(t.Context(), s, t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInputIsRepeatedWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book.txt")
	testservice.Require(t, os.WriteFile(path, []byte("\uFEFFa b\r\na"), 0o600))
	text := mustLoad(t, settings{input: path, scale: 10.0 / textBytes})
	if !slices.Equal(text.lines, []string{"a b", "a", "a b", "a"}) || !maps.Equal(text.counts, map[string]int64{"a": 4, "b": 2}) {
		t.Errorf("got %+v", text)
	}
}

func TestSeededTextResemblesProse(t *testing.T) {
	text := mustLoad(t, settings{scale: 1.0 * bookBytes / textBytes})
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
