package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale/internal/test/testservice"
)

func wantCounts(t *testing.T, summary string, command ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(path, []byte("\uFEFFend é\r\n\n\"😀\\ é\nend\né"), 0o666); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	if err := run(t.Context(), []string{path}, command, &stdout, &stderr); err != nil {
		t.Fatal(err)
	}
	if want := "3\té\n2\tend\n1\t\"😀\\\n"; stdout.String() != want || !strings.HasPrefix(stderr.String(), summary) {
		t.Errorf("got %q and %q, want %q and %q", &stdout, &stderr, want, summary)
	}
}

func TestStormsplit(t *testing.T) {
	program := filepath.Join(t.TempDir(), "stormsplit.exe")
	if output, err := exec.Command("go", "build", "-o", program, "../stormsplit").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wantCounts(t, "5 lines acked, 0 failed", program)
}

func TestPystorm(t *testing.T) {
	python, err := testservice.Python()
	testservice.Require(t, err)
	wantCounts(t, "5 lines acked, 0 failed", python, "split.py")

	const failsEachLineOnce = `
import pystorm
class Split(pystorm.Bolt):
    exit_on_exception, seen = False, set()
    def process(self, tup):
        if tup.values not in self.seen:
            self.seen.add(tup.values)
            raise ValueError("not yet")
        for word in tup.values.line.split():
            self.emit([word])
Split().run()`
	wantCounts(t, "5 lines acked, 5 failed", python, "-c", failsEachLineOnce)
}
