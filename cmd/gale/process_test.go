//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gale/gale/internal/test/transcript"
)

const patience = 2 * time.Minute

// copyJob copies JSON lines, and waits for more.
const copyJob = `
name: copy
guarantee: at-least-once
variables: {output: "-"}
spouts:
  in:
    file: {path: in.jsonl, format: json, fields: {n: text}, follow: true}
bolts:
  out:
    input: in
    file: {path: "${output}", format: json}
`

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// copyFolder has copyJob and its input.
func copyFolder(t *testing.T, input string) string {
	t.Helper()
	folder := t.TempDir()
	writeFile(t, filepath.Join(folder, "job.yaml"), copyJob)
	writeFile(t, filepath.Join(folder, "in.jsonl"), input)
	return folder
}

// starterFolder has the starter job.
func starterFolder(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	command(t, folder, "init").start().wantExit(0)
	return folder
}

// writeLongInput writes long.gz, which holds more than any test reads, and gives
// the job time to drain on a busy machine.
func writeLongInput(t *testing.T, folder string) {
	t.Helper()
	path := filepath.Join(folder, "job.yaml")
	job, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, path, string(job)+"drain_timeout: 2m\n")
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	if _, err := io.WriteString(w, strings.Repeat("one two three\n", 100_000)); err != nil || w.Close() != nil {
		t.Fatal("compressing failed", err)
	}
	writeFile(t, filepath.Join(folder, "long.gz"), strings.Repeat(member.String(), 2000))
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript.Text // a terminal's output is in stderr
	terminal       *os.File
	ended          chan struct{}
}

func command(t *testing.T, folder string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), "gale", args...), t: t, ended: make(chan struct{})}
	p.Dir, p.Env = folder, append(os.Environ(), "TERM=xterm", "NO_COLOR=")
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if p.Stdout == nil {
		p.Stdout = &p.stdout
	}
	p.Stderr = &p.stderr
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	return p.watch(func() {})
}

func (p *process) startOnTerminal(columns uint16) *process {
	p.t.Helper()
	terminal, err := pty.StartWithSize(p.Cmd, &pty.Winsize{Rows: 24, Cols: columns})
	if err != nil {
		p.t.Fatal(err)
	}
	p.terminal = terminal
	p.t.Cleanup(func() { terminal.Close() })
	return p.watch(func() { _, _ = io.Copy(&p.stderr, terminal) })
}

func (p *process) watch(read func()) *process {
	go func() {
		read()
		_ = p.Wait()
		close(p.ended)
	}()
	p.t.Cleanup(func() { <-p.ended })
	return p
}

func (p *process) press(keys string) {
	p.t.Helper()
	if _, err := p.terminal.WriteString(keys); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) until(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		ended := p.hasEnded()
		if holds() {
			return
		}
		if ended || time.Now().After(deadline) {
			p.t.Fatalf("waited in vain for %s; got %q", what, p.stderr.String())
		}
	}
}

// expect waits for a match of pattern, and returns its last group.
func (p *process) expect(in *transcript.Text, pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	p.until(pattern, func() bool {
		match = re.FindStringSubmatch(in.String())
		return match != nil
	})
	return match[len(match)-1]
}

// wantExit takes codes as a shell shows them.
func (p *process) wantExit(want int) *process {
	p.t.Helper()
	p.until("the end", p.hasEnded)
	code := p.ProcessState.ExitCode()
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		code = 128 + int(status.Signal())
	}
	if code != want {
		p.t.Fatalf("exit code %d, want %d, after %q", code, want, p.stderr.String())
	}
	return p
}
