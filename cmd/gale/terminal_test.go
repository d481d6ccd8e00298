//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const ctrlC = "\x03"

var colour = regexp.MustCompile("\x1b\\[\\d+m")

// screen returns what is left to see of a terminal's output, without wrapping.
func screen(output string) string {
	var lines []string
	for _, written := range strings.Split(colour.ReplaceAllString(output, ""), "\n") {
		line := ""
		for pass := range strings.SplitSeq(written, "\r") {
			before, after, erased := strings.Cut(strings.ReplaceAll(pass, "\x1b[K", "\x1b[J"), "\x1b[J")
			if erased {
				line = before + after
			} else {
				line = pass + line[min(len(pass), len(line)):]
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestProgressGivesWayToLogsAndTheSummary(t *testing.T) {
	t.Parallel()
	folder := starterFolder(t)
	writeLongInput(t, folder)
	p := command(t, folder, "run", "job.yaml", "--set", "input=long.gz").startOnTerminal(100)
	p.expect(&p.stderr, `wordcount  \[[=>-]+\] +\d+%  [\d,]+ records  [\d.kM]+/s  [\d:]+ left`)
	p.press(ctrlC)
	p.wantExit(130)
	want := regexp.MustCompile(`^time=[\d:]+ level=INFO msg="draining[^"]+"\nwordcount stopped after \S+\n(  \w.*\n)+Run it again.*\n$`)
	if got := screen(p.stderr.String()); !want.MatchString(got) {
		t.Errorf("the screen shows\n%s", got)
	}
	if !colour.MatchString(p.stderr.String()) {
		t.Error("there is no colour")
	}
}

func TestTheStatusLineFitsANarrowWindowWithoutColour(t *testing.T) {
	t.Parallel()
	p := command(t, copyFolder(t, "not JSON\n"), "run", "job.yaml", "--set", "output=out.jsonl")
	p.Env = append(p.Env, "NO_COLOR=1")
	p.startOnTerminal(26).expect(&p.stderr, `/s  1 dead letter`)
	p.press(ctrlC)
	output := p.wantExit(0).stderr.String()
	for _, drawn := range regexp.MustCompile("\r([^\r\n\x1b]*)\x1b\\[J").FindAllStringSubmatch(output, -1) {
		if len(drawn[1]) >= 26 {
			t.Errorf("%q does not fit", drawn[1])
		}
	}
	if colour.MatchString(output) {
		t.Errorf("there is colour in %q", output)
	}
}

func TestADumbTerminalGetsPlainLogs(t *testing.T) {
	t.Parallel()
	p := command(t, starterFolder(t), "run", "job.yaml")
	p.Env = append(p.Env, "TERM=dumb")
	p.startOnTerminal(80).wantExit(0).expect(&p.stderr, `(?s)msg=starting.*wordcount finished`)
	if strings.Contains(p.stderr.String(), "\x1b") {
		t.Errorf("there are escapes in %q", p.stderr.String())
	}
}

func TestResetAsksFirst(t *testing.T) {
	t.Parallel()
	folder := starterFolder(t)
	command(t, folder, "run", "job.yaml").start().wantExit(0)
	const ctrlD = "\x04"
	for _, step := range []struct {
		keys  string
		code  int
		state string
	}{{"\n", 1, "txid 1"}, {"no\n", 1, "txid 1"}, {ctrlD, 1, "txid 1"}, {ctrlC, 130, "txid 1"}, {"y\n", 0, "no state"}} {
		p := command(t, folder, "state", "job.yaml", "--reset").startOnTerminal(80)
		p.expect(&p.stderr, `(?s)txid 1.*counted again.*word_counts.*\[y/N\]`)
		p.press(step.keys)
		p.wantExit(step.code)
		state := command(t, folder, "state", "job.yaml").start().wantExit(0)
		state.expect(&state.stdout, step.state)
	}
	if _, err := os.Stat(filepath.Join(folder, "wordcount.db")); err != nil {
		t.Error(err)
	}
}
