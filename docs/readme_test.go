// Package docs holds the manual, and the tests that keep it true.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// fenced returns a page's code blocks in the given language.
func fenced(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestReadmeProgramPrintsWhatTheReadmeSays(t *testing.T) {
	readme := readFile(t, "../README.md")
	blocks := fenced(readme, "go")
	whole := slices.IndexFunc(blocks, func(block string) bool { return strings.HasPrefix(block, "package main") })
	if whole < 0 {
		t.Fatal("the README has no program")
	}
	program := blocks[whole]

	source := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(source, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", source)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	modules, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", source).Output()
	if linked := slices.Compact(strings.Fields(string(modules))); err != nil || !slices.Equal(linked, []string{"github.com/gale/gale"}) {
		t.Errorf("the program links the modules %q (%v), want gale alone", linked, err)
	}
	_, after, _ := strings.Cut(readme, program)
	got, want := slices.Sorted(strings.Lines(string(out))), slices.Sorted(strings.Lines(fenced(after, "text")[0]))
	if !slices.Equal(got, want) {
		t.Errorf("the program printed %q, and the README says %q", got, want)
	}
}
