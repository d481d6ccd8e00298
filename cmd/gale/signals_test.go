//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestASignalDrainsAnEndlessJob(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		p := command(t, copyFolder(t, `{"n":"a"}`+"\n"), "run", "job.yaml").start()
		p.expect(&p.stdout, `\n`)
		p.signal(signal)
		p.wantExit(0).expect(&p.stderr, `copy stopped after .*\n  read +1 record\b`)
		if got := p.stdout.String(); got != `{"n":"a"}`+"\n" {
			t.Errorf("standard output has %q", got)
		}
		if strings.ContainsAny(p.stderr.String(), "\x1b\r") {
			t.Errorf("the log is not plain: %q", p.stderr.String())
		}
	}
}

func TestAFiniteJobThatIsStoppedCommitsWhatItRead(t *testing.T) {
	t.Parallel()
	folder := starterFolder(t)
	writeLongInput(t, folder)
	p := command(t, folder, "run", "job.yaml", "--set", "input=long.gz").start()
	state := func() *process { return command(t, folder, "state", "job.yaml").start().wantExit(0) }
	p.until("a commit", func() bool { return strings.Contains(state().stdout.String(), "after line") })
	p.signal(syscall.SIGTERM)
	p.wantExit(143).expect(&p.stderr, "Run it again")

	read, shown := p.expect(&p.stderr, `read +([\d,]+) records`), state()
	shown.expect(&shown.stdout, "after line "+read+", byte")
	got, err := query(filepath.Join(folder, "wordcount.db"), `SELECT count FROM word_counts WHERE word = 'two'`)
	if want := strings.ReplaceAll(read, ",", ""); got != want || err != nil {
		t.Errorf("counted %s (%v), want %s", got, err, want)
	}
}

// startBlocked returns a job that is stuck writing to a full pipe, and the pipe.
func startBlocked(t *testing.T, settings string) (*process, *os.File) {
	t.Helper()
	folder := copyFolder(t, strings.Repeat(`{"n":`+strconv.Quote(strings.Repeat("x", 500_000))+"}\n", 8))
	writeFile(t, filepath.Join(folder, "job.yaml"), copyJob+settings)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	p := command(t, folder, "run", "job.yaml", "--quiet")
	p.Stdout = w
	p.start()
	w.Close()
	if _, err := r.Read(make([]byte, 1)); err != nil {
		t.Fatal(err, p.stderr.String())
	}
	return p, r
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	p, _ := startBlocked(t, "drain_timeout: 1h\n")
	p.until("the end", func() bool {
		_ = p.Process.Signal(os.Interrupt)
		return p.hasEnded()
	})
	p.wantExit(130)
}

func TestADrainThatRunsOutOfTimeIsAFailure(t *testing.T) {
	t.Parallel()
	p, _ := startBlocked(t, "drain_timeout: 10ms\n")
	p.signal(syscall.SIGTERM)
	p.wantExit(1).expect(&p.stderr, `left in "out"`)
}

func TestAClosedPipeEndsTheRunQuietly(t *testing.T) {
	t.Parallel()
	p, pipe := startBlocked(t, "")
	pipe.Close()
	if got := p.wantExit(141).stderr.String(); got != "" {
		t.Errorf("it said %q", got)
	}
	if letters, _ := os.ReadFile(filepath.Join(p.Dir, "copy.dead.jsonl")); len(letters) > 0 {
		t.Error("unwritten records became dead letters")
	}
}
