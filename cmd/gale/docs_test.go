//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// TestTheManualsExamples runs the console blocks in one folder, in order. A
// YAML block that starts with a file's name is saved under it.
func TestTheManualsExamples(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"command.md", "letters.md"} {
		runExamples(t, readPage(t, page))
	}
}

func runExamples(t *testing.T, page string) {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	varying := regexp.MustCompile(`time=\S+|\b[a-z2-7]{12}  \S+Z|after [\d.hm]+s\b|, [\d.kM]+/s`)
	steady := func(text string) string {
		return varying.ReplaceAllStringFunc(strings.ReplaceAll(text, folder, "/home/me"), func(match string) string {
			if match[0] == ',' {
				return ""
			}
			return "_"
		})
	}
	ran := 0
	for _, block := range regexp.MustCompile("(?ms)^```(console|yaml)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		if block[1] == "yaml" {
			name, _, _ := strings.Cut(strings.TrimPrefix(block[2], "# "), "\n")
			writeFile(t, filepath.Join(folder, name), block[2])
			continue
		}
		for _, example := range regexp.MustCompile(`(?m)^\$ `).Split(block[2], -1)[1:] {
			line, want, _ := strings.Cut(example, "\n")
			cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
			cmd.Dir = folder
			got, err := cmd.CombinedOutput()
			if steady(string(got)) != steady(want) || err != nil {
				t.Errorf("$ %s\nprinted (%v)\n%s\nand the manual says\n%s", line, err, got, want)
			}
			ran++
		}
	}
	if ran == 0 {
		t.Error("the manual has no examples")
	}
}

func TestTheManualNamesEveryCommandFlagAndExitCode(t *testing.T) {
	t.Parallel()
	page := readPage(t, "command.md")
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
