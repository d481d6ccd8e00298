package tail

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// name restarts the reader on another pattern.
func (w *world) name(pattern string) {
	w.config.Patterns = []string{pattern}
	w.restart()
}

func TestFileNamedThroughALinkIsReadOn(t *testing.T) {
	for _, follow := range []bool{false, true} {
		w := newWorld(t, "app.log")
		w.write("app.log", "a\n")
		w.want("a")
		w.config.Follow, w.config.Exact = follow, true
		w.must(os.Symlink(".", w.path("here")))
		w.must(os.Link(w.path("app.log"), w.path("hard")))
		for _, name := range []string{"here/app.log", "hard", "app.log"} {
			w.write("app.log", name+"\n")
			w.name(w.path(name))
			w.want(name)
		}
	}
}

func TestRewriteIsNoticedThroughALink(t *testing.T) {
	w := newWorld(t, "app.log")
	w.write("app.log", "a\n")
	w.want("a")
	w.truncate("app.log")
	w.write("app.log", "b\n")
	w.must(os.Symlink(".", w.path("here")))
	w.name(w.path("here/app.log"))
	w.want("b")
	w.wantReport("truncated or replaced")
}

func TestWorkingDirectoryIsCopied(t *testing.T) {
	w := newWorld(t, "unused")
	for _, step := range []struct{ directory, text, want string }{
		{"first", "a\n", "a"}, {"copy", "a\nb\n", "b"}, {"other", "a\nc\n", "a c"},
	} {
		w.must(os.Mkdir(w.path(step.directory), 0o777))
		w.write(step.directory+"/app.log", step.text)
		t.Chdir(w.path(step.directory))
		w.name("app.log")
		w.want(step.want)
	}
}

func TestFilesThatComeBackAreReadOn(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		w := newWorld(t, "unused")
		w.must(os.Mkdir(w.path("logs"), 0o777))
		w.name(w.path("logs/*"))
		const files = maxOpen + 5
		for i := range files {
			w.write(fmt.Sprint("logs/", i), "a\n")
		}
		w.want(strings.Repeat("a ", files))
		w.rename("logs", "away")
		w.want("")
		for _, e := range w.reader.entries { // those that were open
			e.changed = e.changed.Add(-settleTime)
		}
		w.want("")
		w.write("away/0", "b\n")
		if w.rename("away", "logs"); restarts {
			w.restart()
		}
		w.want("b")

		w.restart()
		w.rename("logs", "away")
		w.must(os.Mkdir(w.path("logs"), 0o777))
		w.write("logs/new", "a\n")
		w.want("a")
		w.rename("logs/new", "away/new")
		w.remove("logs")
		w.rename("away", "logs")
		if w.want(""); w.reports != nil {
			t.Errorf("reports %q", w.reports)
		}
	}
}

func TestGlanceAcrossATruncation(t *testing.T) {
	for _, regrown := range []string{"", "longer\n"} {
		w := newWorld(t, "app.log")
		w.write("app.log", "old\n")
		rotated := false
		info, head, err := glance(func() (os.FileInfo, error) { return os.Stat(w.path("app.log")) }, func() []byte {
			if !rotated {
				rotated = true
				w.truncate("app.log")
				defer w.write("app.log", regrown)
			}
			return []byte(w.content("app.log"))
		})
		if w.must(err); string(head) != regrown || info.Size() != int64(len(regrown)) {
			t.Errorf("the size is %d and the head %q", info.Size(), head)
		}
	}
}

func TestCopyWaitsForAnOriginalThatWasTruncatedDuringTheSurvey(t *testing.T) {
	w := newWorld(t, "app.log*")
	w.write("app.log", "a\n")
	s := w.reader.newSurvey()
	s.probe(w.path("app.log"))
	w.copy("app.log", "app.log.1")
	w.truncate("app.log")
	if !s.mayBeCopy(s.probe(w.path("app.log.1")), w.path("app.log"), nil) {
		t.Error("the copy would be adopted beside an entry with the same content")
	}
}

func TestDatabaseIsRefused(t *testing.T) {
	w := newWorld(t, ".")
	w.write("counts.db", "SQLite format 3\x00\n")
	if _, err := w.reader.Next(1); err == nil || !strings.Contains(err.Error(), "counts.db: the file is a SQLite database") {
		t.Errorf("the error is %v", err)
	}
}
