package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestMigrationGuidePrintsWhatItSays(t *testing.T) {
	guide, _, _ := strings.Cut(readFile(t, "storm.md"), "## Storm's names")
	source := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(source, []byte(strings.Join(fenced(guide, "go"), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", source)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if want := fenced(guide, "text")[0]; err != nil || string(out) != want {
		t.Errorf("the program printed %q (%v), and the guide says %q", out, err, want)
	}
}
