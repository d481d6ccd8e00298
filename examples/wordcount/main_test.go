package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func count(t *testing.T, parallelism int, failRate float64, paths ...string) (stdout, stderr string) {
	var out, summary strings.Builder
	if err := run(t.Context(), paths, parallelism, failRate, &out, &summary); err != nil {
		t.Fatal(err)
	}
	return out.String(), summary.String()
}

func parse(t *testing.T, output string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(output) {
		number, word, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		var n int
		if _, err := fmt.Sscan(number, &n); err != nil {
			t.Fatal(err)
		}
		counts[word] = n
	}
	return counts
}

func trueCounts(text string) map[string]int {
	counts := map[string]int{}
	for _, word := range strings.Fields(text) {
		counts[word]++
	}
	return counts
}

func TestOutput(t *testing.T) {
	stdout, stderr := count(t, 3, 0, save(t, "\uFEFFb a\r\n\nB c"), save(t, "c\u00a0b c\n"))
	if want := "3\tc\n2\tb\n1\tB\n1\ta\n"; stdout != want || !strings.HasPrefix(stderr, "4 lines acked, 0 failed") {
		t.Errorf("got %q and %q, want %q", stdout, stderr, want)
	}
}

func TestAnyBytesAndAnyLength(t *testing.T) {
	text := "caf\xe9 \x00 caf\xe9\n\x1a\n" + strings.Repeat(strings.Repeat("long", 250)+" ", 20_000) + "\nend"
	if stdout, _ := count(t, 2, 0, save(t, text)); !maps.Equal(parse(t, stdout), trueCounts(text)) {
		t.Errorf("got %.200q", stdout)
	}
}

func TestFailuresLoseNothing(t *testing.T) {
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintln(&text, "the word", i)
	}
	stdout, stderr := count(t, 4, 0.3, save(t, text.String()))
	got := parse(t, stdout)
	for word, want := range trueCounts(text.String()) {
		if got[word] < want {
			t.Fatalf("%q was counted %d times, want at least %d", word, got[word], want)
		}
	}
	if !regexp.MustCompile(`^2000 lines acked, [1-9]\d* failed.*\n$`).MatchString(stderr) {
		t.Errorf("the summary is %q", stderr)
	}
}

func TestLongLinesEndAtAnyFailRate(t *testing.T) {
	path := save(t, strings.Repeat(strings.Repeat("word ", 500)+"\n", 3))
	for _, rate := range []float64{0.3, 0.9} {
		stdout, stderr := count(t, 2, rate, path)
		if got := parse(t, stdout)["word"]; got < 1500 || !strings.HasPrefix(stderr, "3 lines acked, 30 failed") {
			t.Errorf("at %v the count is %d and the summary %q", rate, got, stderr)
		}
	}
}

func TestMistakes(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, err := range map[string]error{
		"stopped before": run(stopped, []string{"main.go"}, 1, 0, nil, nil),
		"missing.txt":    run(t.Context(), []string{"missing.txt"}, 1, 0, nil, nil),
		"-fail-rate":     run(t.Context(), []string{"main.go"}, 1, 1, nil, nil),
		"parallelism":    run(t.Context(), []string{"main.go"}, 0, 0, nil, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one about %s", err, want)
		}
	}
}
