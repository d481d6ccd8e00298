//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestTheManualsExamples(t *testing.T) {
	t.Parallel()
	runExamples(t, t.TempDir(), readPage(t, "production.md"))
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	runExamples(t, t.TempDir(), strings.ReplaceAll(readPage(t, "tutorial.md"), "--ui 8080", "--ui 0"))
}

func TestTheReadmesJob(t *testing.T) {
	t.Parallel()
	before, after, _ := strings.Cut(readPage(t, "../README.md"), "```yaml\n")
	shown, _, _ := strings.Cut(after, "```")
	if !strings.HasSuffix(readPage(t, "../examples/jobs/busiest.yaml"), "\n"+shown) {
		t.Error("the README's job is not examples/jobs/busiest.yaml")
	}
	runExamples(t, "../..", strings.ReplaceAll(before, "go run ./cmd/gale", "gale"))
}

// runExamples runs a page's console blocks in order. A YAML block that starts
// with a file's name is saved under it.
func runExamples(t *testing.T, folder, page string) {
	user := &reader{T: t, folder: folder}
	ran := 0
	for _, block := range regexp.MustCompile("(?ms)^```(console|yaml)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		if block[1] == "yaml" {
			name, _, _ := strings.Cut(strings.TrimPrefix(block[2], "# "), "\n")
			writeFile(t, filepath.Join(folder, name), block[2])
			continue
		}
		for _, example := range regexp.MustCompile(`(?m)^\$ `).Split(block[2], -1)[1:] {
			line, want, _ := strings.Cut(example, "\n")
			user.enter(line, want)
			ran++
		}
	}
	if ran == 0 {
		t.Error("the page has no examples")
	}
}

// A reader enters a page's commands, and gives a job in the background time to work.
type reader struct {
	*testing.T
	folder     string
	background *exec.Cmd
}

func (t *reader) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.SysProcAttr = t.folder, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (t *reader) enter(line, want string) {
	switch {
	case strings.Contains(line, " & "):
		t.background = t.command(line + "; wait")
		if err := t.background.Start(); err != nil {
			t.Fatal(err)
		}
	case strings.HasPrefix(line, "kill "):
		t.checkDashboard()
		t.expect(line, want)
		_ = t.background.Wait() // how the job ends is the page's choice
		t.background = nil
	default:
		t.expect(line, want)
	}
}

func (t *reader) expect(line, want string) {
	varying := regexp.MustCompile(`\b[a-z2-7]{12}  \S+Z`)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got, err := t.command(line).CombinedOutput()
		if err == nil && varying.ReplaceAllString(string(got), "_") == varying.ReplaceAllString(want, "_") {
			return
		}
		if t.background == nil || want == "" || time.Now().After(deadline) {
			t.Fatalf("$ %s\nprinted (%v)\n%s\nand the manual says\n%s", line, err, got, want)
		}
	}
}

func (t *reader) checkDashboard() {
	log, _ := os.ReadFile(filepath.Join(t.folder, "log.txt"))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, regexp.MustCompile(`http://\S+`).FindString(string(log)), nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatalf("the dashboard: %v\n%s", err, log)
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("the dashboard answers %s", response.Status)
	}
}

func TestTheManualNamesEveryCommandFlagAndExitCode(t *testing.T) {
	t.Parallel()
	page := readPage(t, "production.md")
	found := func(pattern string, args ...string) (names []string) {
		help, err := exec.CommandContext(t.Context(), "gale", args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(help), -1) {
			names = append(names, match[1])
		}
		if names == nil {
			t.Fatalf("gale %q has nothing like %s", args, pattern)
		}
		return names
	}
	var wanted []string
	for _, command := range found(`(?m)^  ([a-z]+)  +[A-Z]`, "help") {
		wanted = append(wanted, "`gale "+command)
		wanted = append(wanted, found(`(--[a-z][a-z-]+)`, "help", command)...)
	}
	for _, code := range found(`(?m)^  (\d+) `, "help", "run") {
		wanted = append(wanted, "\n| "+code+" |")
	}
	for _, text := range wanted {
		if !strings.Contains(page, text) {
			t.Errorf("the manual lacks %q", text)
		}
	}
}
