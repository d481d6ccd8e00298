package tail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/gale/gale/connect/file/internal/charset"
)

// world is a directory and a reader of it, which looks at it only when told to.
type world struct {
	*testing.T
	dir     string
	config  Config
	reader  *Reader
	clock   time.Time // of the last write, or zero to leave times to the system
	reports []string
	stored  map[int64]File
}

func newWorld(t *testing.T, pattern string) *world {
	w := &world{T: t, dir: t.TempDir(), clock: time.Now(), stored: map[int64]File{}}
	w.config = Config{
		Patterns: []string{w.path(pattern)}, Follow: true, Stored: true, Charset: charset.UTF8, MaxSize: 1 << 20,
		Logger: slog.New(slog.DiscardHandler), Report: func(err error) { w.reports = append(w.reports, err.Error()) },
	}
	w.restart()
	t.Cleanup(func() { w.reader.Close() })
	return w
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) files() []File {
	for _, file := range w.reader.Changes() {
		w.stored[file.ID] = file
	}
	return slices.SortedFunc(maps.Values(w.stored), Compare)
}

func (w *world) restart() {
	var files []File
	if w.reader != nil {
		stored, err := json.Marshal(w.files())
		w.must(errors.Join(err, json.Unmarshal(stored, &files)))
		w.reader.Close()
	}
	var err error
	w.reader, err = Open(w.Context(), w.config, files)
	w.must(err)
}

func (w *world) write(name, text string) {
	file, err := os.OpenFile(w.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	w.must(err)
	_, err = file.WriteString(text)
	if !w.clock.IsZero() {
		w.clock = w.clock.Add(10 * time.Millisecond)
	}
	w.must(errors.Join(err, file.Close(), os.Chtimes(file.Name(), w.clock, w.clock)))
}

func (w *world) content(name string) string {
	text, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(text)
}

func (w *world) rename(from, to string) { w.must(os.Rename(w.path(from), w.path(to))) }
func (w *world) remove(name string)     { w.must(os.Remove(w.path(name))) }
func (w *world) truncate(name string)   { w.must(os.Truncate(w.path(name), 0)) }
func (w *world) copy(from, to string)   { w.write(to, w.content(from)) }

func packed(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = z.Write([]byte(text)) // a buffer cannot fail
	_ = z.Close()
	return out.String()
}

// want reads all that there is, and checks it against lines with spaces between them.
func (w *world) want(lines string) {
	w.Helper()
	var got []string
	for w.reader.nextSurvey = (time.Time{}); ; {
		block, err := w.reader.Next(1000)
		if errors.Is(err, io.EOF) || err == nil && block == nil && w.reader.surveyed {
			break
		}
		w.must(err)
		for i := 0; block != nil && i < len(block.Records); i++ {
			if got = append(got, block.Raw(i)); i == 0 && block.Refusal != nil {
				got[len(got)-1] = "REFUSED"
			}
		}
	}
	if !slices.Equal(got, strings.Fields(lines)) {
		w.Fatalf("got %.300q, want %.300q; reports %q", strings.Join(got, " "), strings.Join(strings.Fields(lines), " "), w.reports)
	}
}

func (w *world) wantReport(part string) {
	if w.Helper(); len(w.reports) != 1 || !strings.Contains(w.reports[0], part) || !strings.Contains(w.reports[0], "app.log") {
		w.Fatalf("the reports are %q, want one with %q", w.reports, part)
	}
	w.reports = nil
}

// banner is longer than a head, so only the whole checksum tells files that begin with it apart.
var banner = strings.Repeat("#", 2*headSize) + "\n"

func TestRotation(t *testing.T) {
	// Each begins with app.log holding a and b, both read. down restarts the reader, or does nothing.
	scenarios := map[string]func(w *world, down func()){
		"rename": func(w *world, down func()) {
			w.write("app.log", "c\n")
			w.rename("app.log", "app.log.1")
			w.write("app.log", "a\nd\n")
			down()
			w.want("c a d")
			w.write("app.log.1", "late\n")
			down()
			w.want("late")
		},
		"rename, and no new file yet": func(w *world, down func()) {
			w.write("app.log", "c\n")
			w.rename("app.log", "app.log-20260131")
			down()
			w.want("c")
		},
		"copy and truncate": func(w *world, down func()) {
			w.write("app.log", "c\n")
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			w.write("app.log", "a\nd\ne\nf\n")
			down()
			w.want("c a d e f")
		},
		"seen between copy and truncate": func(w *world, down func()) {
			w.write("app.log.1", "a\n")
			w.want("")
			w.write("app.log.1", "b\n")
			down()
			w.want("")
			w.truncate("app.log")
			w.write("app.log", "c\n")
			w.want("c")
		},
		"read beyond the copy": func(w *world, down func()) {
			w.copy("app.log", "app.log.1")
			w.write("app.log", "c\n")
			w.want("c")
			w.truncate("app.log")
			w.write("app.log", "d\n")
			down()
			w.want("d")
		},
		"three rotations, with compression": func(w *world, down func()) {
			w.write("app.log", "c\n")
			w.write("app.log.3.gz", packed(w.content("app.log")))
			w.remove("app.log")
			w.write("app.log.2.gz", packed("d\n"))
			w.write("app.log.1", "e\n")
			w.write("app.log", "f\n")
			down()
			w.want("c d e f")
		},
		"seen while being compressed": func(w *world, down func()) {
			w.rename("app.log", "app.log.1")
			w.want("")
			whole := packed("a\nb\n")
			w.write("app.log.1.gz", whole[:12])
			w.want("")
			w.write("app.log.1.gz", whole[12:])
			down()
			w.want("")
			w.remove("app.log.1")
			w.want("")
		},
		"copy and truncate twice, from empty": func(w *world, down func()) {
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			w.want("")
			w.write("app.log", "c\n")
			w.rename("app.log.1", "app.log.2")
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			w.write("app.log", "d\n")
			down()
			w.want("c d")
		},
		"an old generation stays unread": func(w *world, down func()) {
			if !strings.HasSuffix(w.config.Patterns[0], "app.log") {
				return
			}
			w.write("app.log.2", "old\n")
			w.must(os.Chtimes(w.path("app.log.2"), time.Time{}, w.clock.Add(-time.Hour)))
			w.rename("app.log", "app.log.1")
			down()
			w.want("")
		},
		"a writer that leaves a hole": func(w *world, down func()) {
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			w.write("app.log", "\x00\x00\x00\x00c\n")
			down()
			w.want("c")
		},
		"truncated with no copy": func(w *world, down func()) {
			w.truncate("app.log")
			w.write("app.log", "a\nc\nd\n")
			down()
			w.want("a c d")
			w.wantReport("after line 2 is lost")
		},
		"seen beyond the copy": func(w *world, down func()) {
			w.copy("app.log", "app.log.1")
			w.write("app.log", "half")
			w.want("")
			w.truncate("app.log")
			down()
			w.want("")
			w.wantReport("data is lost: at least 4 bytes")
		},
		"a copy that ends inside a line": func(w *world, down func()) {
			w.write("app.log", "c\nha")
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			down()
			w.want("c")
			w.wantReport("data is lost: the rest of a line")
		},
		"a hole that is longer than the copy": func(w *world, down func()) {
			w.copy("app.log", "app.log.1")
			w.truncate("app.log")
			w.write("app.log", "\x00\x00\x00\x00\x00\x00d\n")
			down()
			w.want("d")
			w.wantReport("data is lost: up to 2 bytes")
		},
		"saved by an editor": func(w *world, down func()) {
			w.write(".new", "a\nb\nc\n")
			w.rename(".new", "app.log")
			down()
			w.want("c")
		},
		"saved by an editor that is seen at each step": func(w *world, down func()) {
			for _, step := range []func(){
				func() { w.rename("app.log", "app.log~") },
				func() { w.write("app.log", "") },
				func() { w.write("app.log", "a\nb\n") },
				func() { w.remove("app.log~") },
			} {
				step()
				down()
				w.want("")
			}
			w.write("app.log", "c\n")
			w.want("c")
		},
		"saved in place, and seen empty": func(w *world, down func()) {
			w.truncate("app.log")
			down()
			w.want("")
			w.wantReport("truncated")
			w.write("app.log", "a\nb\nc\n")
			w.want("c")
		},
		"saved beside a numbered backup": func(w *world, down func()) {
			w.write("app.log.1", "a\nb\n")
			w.write(".new", "a\nb\nc\n")
			w.rename(".new", "app.log")
			down()
			w.want("c")
		},
		"replaced by a file that lacks what was unread": func(w *world, _ func()) {
			w.write("app.log", "c\n")
			w.write(".new", "a\nb\nd\n")
			w.rename(".new", "app.log")
			w.want("c a b d")
			w.wantReport("count again")
		},
		"half a line waits": func(w *world, down func()) {
			w.write("app.log", "c\r")
			w.want("")
			w.write("app.log", "\nha")
			down()
			w.want("c")
			w.write("app.log", "lf\n")
			down()
			w.want("half")
			if lines := w.files()[0].Mark.Lines; lines != 4 {
				w.Errorf("the position is after line %d", lines)
			}
		},
	}
	for name, scenario := range scenarios {
		for _, pattern := range []string{"app.log", "app.log*", "."} {
			for _, restarts := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", pattern, "/", restarts), func(t *testing.T) {
					t.Parallel()
					w := newWorld(t, pattern)
					w.write("app.log", "a\nb\n")
					w.want("a b")
					scenario(w, func() {
						if restarts {
							w.restart()
						}
					})
					w.restart()
					if w.want(""); w.reports != nil {
						t.Errorf("false alarms: %q", w.reports)
					}
				})
			}
		}
	}
}

func TestEqualBeginningOnTheSameInodeIsAnotherFile(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		w := newWorld(t, "app.log")
		w.write("app.log", banner+"a\n")
		w.want(banner + "a")
		w.truncate("app.log")
		w.write("app.log", banner+"b\nc\n")
		if restarts {
			w.restart()
		}
		w.want(banner + "b c")
		w.wantReport("truncated or replaced")
	}
}

func TestNewFileWithAllOfARemovedOneIsAnotherFile(t *testing.T) {
	w := newWorld(t, "*.log")
	w.write("monday.log", banner)
	w.want(banner)
	w.write("tuesday.log", banner+"a\n")
	w.remove("monday.log")
	w.restart()
	w.want(banner + "a")
}

func TestFileFirstSeenRotatedIsKnownWhenCompressed(t *testing.T) {
	w := newWorld(t, "app.log*")
	w.write("app.log.1", "a\n")
	w.want("a")
	w.write("app.log.2.gz", packed("a\n"))
	w.remove("app.log.1")
	w.restart()
	w.want("")
}

func TestSystemErrorIsWaitedOut(t *testing.T) {
	w := newWorld(t, "app.log")
	w.write("app.log", "a\n")
	w.want("a")
	w.rename("app.log", "away")
	w.must(os.Symlink("app.log", w.path("app.log"))) // a loop, which nobody can open
	w.want("")
	w.want("")
	w.wantReport("trying again")
	w.rename("away", "app.log")
	w.write("app.log", "b\n")
	w.want("b")
}

func TestFilesWithEqualContentAreBothRead(t *testing.T) {
	w := newWorld(t, "*.log")
	w.write("a.log", banner)
	w.want(banner)
	w.write("b.log", banner)
	w.must(os.Link(w.path("a.log"), w.path("c.log")))
	w.want(banner)
}

func TestRemovedFileIsReadToItsEnd(t *testing.T) {
	w := newWorld(t, "app.log")
	w.write("app.log", "a\n")
	w.want("a")
	w.write("app.log", "b\nunended")
	w.remove("app.log")
	w.write("app.log", "c\n")
	w.want("b c")
	w.wantReport("was replaced")
	w.reader.entries[0].changed = time.Time{}
	w.want("unended")
	if w.want(""); len(w.reader.entries) != 1 || len(w.reader.open) != 1 || w.reports != nil {
		t.Errorf("%d entries, %d open, reports %q", len(w.reader.entries), len(w.reader.open), w.reports)
	}
}

func TestUnreadDataThatIsGoneIsReported(t *testing.T) {
	w := newWorld(t, "app.log")
	w.write("app.log", "a\nhalf")
	w.want("a")
	w.remove("app.log")
	w.restart()
	w.want("")
	w.wantReport("data is lost")
}

func TestTruncationBetweenSurveyAndRead(t *testing.T) {
	w := newWorld(t, "app.log")
	w.write("app.log", "a\nb\n")
	_, err := w.reader.Next(1) // the beginning
	w.must(err)
	_, err = w.reader.Next(1)
	w.must(err)
	w.copy("app.log", "app.log.1")
	w.truncate("app.log")
	w.write("app.log", "xyz\n")
	w.reader.nextSurvey, w.reader.nextPoll = time.Now().Add(time.Hour), time.Now().Add(time.Hour)
	if block, err := w.reader.Next(1); block != nil || err != nil {
		t.Fatalf("got %+v, %v from the middle of new content", block, err)
	}
	w.want("b xyz")
}

func TestLinkThatIsPointedElsewhere(t *testing.T) {
	w := newWorld(t, "current")
	w.write("monday", "a\n")
	w.must(os.Symlink("monday", w.path("current")))
	w.want("a")
	w.write("monday", "b\n")
	w.write("tuesday", "c\n")
	w.remove("current")
	w.must(os.Symlink("tuesday", w.path("current")))
	w.restart()
	w.want("b c")
}

func TestManyFilesKeepFewOpen(t *testing.T) {
	w := newWorld(t, "*.log")
	for round := range 2 {
		var lines []string
		for i := range 1000 {
			lines = append(lines, fmt.Sprint(round, "-", i))
			w.write(fmt.Sprint(i, ".log"), lines[i]+"\n")
		}
		w.want(strings.Join(lines, " "))
	}
	if open, err := os.ReadDir("/proc/self/fd"); len(w.reader.open) > maxOpen || err == nil && len(open) > 2*maxOpen {
		t.Errorf("%d files are open, and %d descriptors", len(w.reader.open), len(open))
	}
}

func TestRotatedNames(t *testing.T) {
	for name, want := range map[string]bool{
		"app.log.1": true, "app.log.12.gz": true, "app.log-20260131.zst": true, "app.log.gz": true, "app.log.old": true,
		"app.1.log": true, "app-2026-01-31T09-05-00.000.log": true,
		"app.log": false, "app-2.log": false, "app-error.log": false, "app.log.positions": false, "app2.log": false,
	} {
		if slices.Contains(beforeRotation(name), "app.log") != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
