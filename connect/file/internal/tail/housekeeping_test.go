package tail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/connect/file/internal/table"
)

func (w *world) put(name, text string) {
	w.must(os.MkdirAll(filepath.Dir(w.path(name)), 0o777))
	w.write(name, text)
}

// transfer copies a file, with its time if keep is set.
func (w *world) transfer(from, to string, keep bool) {
	info, err := os.Stat(w.path(from))
	w.must(err)
	if w.put(to, w.content(from)); keep {
		w.must(os.Chtimes(w.path(to), time.Time{}, info.ModTime()))
	}
}

func (w *world) link(target, name string) {
	_ = os.Remove(w.path(name)) // it may be new
	w.must(os.Symlink(target, w.path(name)))
}

// oldWorld reads files that were written an hour ago.
func oldWorld(t *testing.T, follow bool, pattern string) *world {
	w := newWorld(t, ".")
	w.put("in/1.csv", "a\n")
	w.clock = w.clock.Add(-time.Hour)
	w.write("in/1.csv", "")
	w.config.Follow, w.config.Exact = follow, true
	w.name(w.path(pattern))
	return w
}

// drain returns the lines that a new run reads.
func (w *world) drain() (lines []string) {
	for w.restart(); ; {
		block, err := w.reader.Next(1000)
		if errors.Is(err, io.EOF) || err == nil && block == nil && w.reader.surveyed {
			return lines
		}
		w.must(err)
		for i := 0; block != nil && i < len(block.Records); i++ {
			lines = append(lines, block.Raw(i))
		}
	}
}

// Each story begins with in/1.csv holding one line, which is read. What counts in the end
// is the same whether or not there is a run after each step.
func TestHousekeeping(t *testing.T) {
	type step = func(*world)
	put := func(name, text string) step { return func(w *world) { w.put(name, text) } }
	remove := func(name string) step { return func(w *world) { w.must(os.RemoveAll(w.path(name))) } }
	rename := func(from, to string) step { return func(w *world) { w.rename(from, to) } }
	transfer := func(from, to string, keep bool) step { return func(w *world) { w.transfer(from, to, keep) } }
	read := func(pattern string) step { return func(w *world) { w.config.Patterns = []string{w.path(pattern)} } }
	together := func(steps ...step) step {
		return func(w *world) {
			for _, step := range steps {
				step(w)
			}
		}
	}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"moved to another disk":        {[]step{transfer("in/1.csv", "in2/1.csv", true), together(remove("in"), read("in2"))}, ""},
		"moved, and its time not kept": {[]step{transfer("in/1.csv", "in2/1.csv", false), put("in2/1.csv", "b\n"), together(remove("in"), read("in2"))}, "b"},
		"copied, and removed later":    {[]step{transfer("in/1.csv", "in2/1.csv", true), read("in2"), remove("in")}, ""},
		"copied without its time": {[]step{
			together(put("in/2.csv", strings.Repeat("b\n", headSize)), func(w *world) { w.drain() }),
			together(transfer("in/2.csv", "in2/2.csv", false), put("in2/2.csv", "c\n")), read("in2"), remove("in"),
		}, "c"},
		"moved, with a link left":        {[]step{transfer("in/1.csv", "disk/1.csv", false), together(remove("in"), func(w *world) { w.link("disk", "in") })}, ""},
		"moved to a folder below":        {[]step{read("in/**"), transfer("in/1.csv", "1.csv", true), remove("in/1.csv"), transfer("1.csv", "in/old/1.csv", true)}, ""},
		"away and back":                  {[]step{rename("in/1.csv", "1.csv"), put("in/2.csv", "a\n"), rename("1.csv", "in/3.csv")}, "a"},
		"away and back by copying":       {[]step{transfer("in/1.csv", "1.csv", false), remove("in/1.csv"), put("in/2.csv", "a\n"), transfer("1.csv", "in/1.csv", false)}, "a"},
		"compressed and unpacked":        {[]step{put("in/1.csv.gz", packed("a\n")), remove("in/1.csv"), put("in/1.csv", "a\nb\n"), remove("in/1.csv.gz")}, "b"},
		"backup":                         {[]step{put("in/1.csv~", "a\n"), put("in/1.csv", "b\n"), put("in/1.csv~", "b\n"), put("in/#1.csv#", "x\n")}, "b"},
		"backup of a new file":           {[]step{put("in/2.csv", "b\n"), put("in/2.csv.bak", "typo\n")}, "b"},
		"backup that outlives it":        {[]step{put("in/1.csv~", "a\n"), remove("in/1.csv")}, ""},
		"backup by renaming":             {[]step{rename("in/1.csv", "in/1.csv~"), put("in/1.csv", "a\nb\n")}, "b"},
		"copies by a file manager":       {[]step{put("in/1 copy.csv", "a\n"), put("in/1 - Copy.csv", "a\n"), put("in/1 (1).csv", "a\n"), put("in/1.csv", "b\n")}, "b"},
		"copy that outlives it":          {[]step{put("in/1 (1).csv", "a\n"), remove("in/1.csv")}, ""},
		"download that begins alike":     {[]step{put("in/1 (1).csv", "a\nb\n")}, "a b"},
		"written under a temporary name": {[]step{put("in/1.csv.tmp", "b\n"), rename("in/1.csv.tmp", "in/2.csv")}, "b"},
		"equal export":                   {[]step{put("in/2.csv", "a\n"), remove("in/1.csv")}, "a"},
		"equal export after a removal":   {[]step{remove("in/1.csv"), put("in/2.csv", "a\n")}, "a"},
		"equal export in another place":  {[]step{read("in/**"), put("in/b/1.csv", "a\n"), remove("in/1.csv")}, "a"},
		"equal export of another day": {[]step{
			together(put("2026-03-01/x.csv", "b\n"), read("2026-03-01"), func(w *world) { w.drain() }),
			put("2026-03-02/x.csv", "b\n"), read("2026-03-02"), remove("2026-03-01"),
		}, "b"},
	} {
		for _, follow := range []bool{false, true} {
			for _, often := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", follow, "/", often), func(t *testing.T) {
					t.Parallel()
					w := oldWorld(t, follow, "in")
					w.want("a")
					var got []string
					for _, step := range c.steps {
						if step(w); often {
							got = append(got, w.drain()...)
						}
					}
					got = append(append(got, w.drain()...), w.drain()...)
					if strings.Join(got, " ") != c.want || w.reports != nil {
						t.Errorf("got %q, want %q; reports %q", got, c.want, w.reports)
					}
				})
			}
		}
	}
}

func TestManyEqualFilesLeaveAndComeBack(t *testing.T) {
	const files = 300
	w := oldWorld(t, false, "in")
	for i := range files - 1 {
		w.put(fmt.Sprint("in/x", i), "a\n")
	}
	read := len(w.drain())
	w.rename("in", "away")
	w.put("in/new", "a\n")
	read += len(w.drain())
	w.rename("in/new", "away/new")
	w.remove("in")
	w.rename("away", "in")
	if read += len(w.drain()); read != files+1 {
		t.Errorf("%d lines were read", read)
	}
}

func TestBackupThatIsNamedIsRead(t *testing.T) {
	w := oldWorld(t, false, "in")
	w.put("in/1.csv.bak", "b\n")
	w.config.Patterns = append(w.config.Patterns, w.path("in/1.csv.bak"))
	w.restart()
	w.want("a b")
}

func TestRewriteIsNotHidden(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"by a backup": func(w *world) { w.rename("in/1.csv", "in/1.csv~"); w.put("in/1.csv", "b\n") },
		"by a run while the file was away": func(w *world) {
			w.rename("in/1.csv", "1.csv")
			w.drain()
			w.truncate("1.csv")
			w.put("1.csv", "b\n")
			w.rename("1.csv", "in/1.csv")
		},
	} {
		w := oldWorld(t, false, "in")
		if w.want("a"); w.files()[0].Born == 0 {
			t.Skip("the file system does not record when a file was made")
		}
		edit(w)
		w.restart()
		var err error
		for err == nil {
			_, err = w.reader.Next(1)
		}
		if !errors.Is(err, errRewritten) {
			t.Errorf("%s: the error is %v", name, err)
		}
		w.remove("in/1.csv")
		if got := w.drain(); got != nil {
			t.Errorf("%s: got %q after the file was removed", name, got)
		}
	}
}

func TestEditOfAFollowedFileIsRefused(t *testing.T) {
	const edited = "a\nB\nc\nd\n"
	for name, save := range map[string]func(*world){
		"by renaming":   func(w *world) { w.put("new", edited); w.rename("new", "in/1.csv") },
		"in place":      func(w *world) { w.truncate("in/1.csv"); w.drain(); w.put("in/1.csv", edited) },
		"with a backup": func(w *world) { w.rename("in/1.csv", "in/1.csv~"); w.drain(); w.put("in/1.csv", edited) },
	} {
		w := oldWorld(t, true, "in")
		w.put("in/1.csv", "b\nc\nd\n")
		w.want("a b c d")
		save(w)
		for range 2 {
			var block *Block
			var err error
			for w.reader.nextSurvey = (time.Time{}); err == nil && block == nil; {
				block, err = w.reader.Next(1)
			}
			if !errors.Is(err, errRewritten) {
				t.Errorf("%s: the error is %v", name, err)
			}
			w.restart()
		}
		w.truncate("in/1.csv")
		w.put("in/1.csv", "a\nx\ny\nz\n")
		w.want("a x y z")
	}
}

func TestFollowedFileThatIsSavedOverIsReported(t *testing.T) {
	const edited = "a\nX\nY\nZ\n"
	for name, c := range map[string]struct {
		save    func(*world)
		reports int
	}{
		"by renaming":      {func(w *world) { w.put("new", edited); w.rename("new", "in/1.csv") }, 1},
		"removed first":    {func(w *world) { w.remove("in/1.csv"); w.want(""); w.put("in/1.csv", edited) }, 1},
		"with a backup":    {func(w *world) { w.rename("in/1.csv", "in/1.csv~"); w.put("in/1.csv", edited) }, 1},
		"while it is down": {func(w *world) { w.restart(); w.put("new", edited); w.rename("new", "in/1.csv") }, 1},
		"rotated":          {func(w *world) { w.rename("in/1.csv", "in/1.csv.1"); w.put("in/1.csv", edited) }, 0},
		"rotated away":     {func(w *world) { w.rename("in/1.csv", "1.csv"); w.put("in/1.csv", edited) }, 0},
	} {
		w := oldWorld(t, true, "in")
		w.put("in/1.csv", "b\nc\nd\n")
		w.want("a b c d")
		c.save(w)
		w.want("a X Y Z")
		w.want("")
		if len(w.reports) != c.reports || c.reports > 0 && !strings.Contains(w.reports[0], "read from its start") {
			t.Errorf("%s: the reports are %q", name, w.reports)
		}
	}
}

func TestFollowedTableIsKnownByItsFirstRows(t *testing.T) {
	w := newWorld(t, "1.csv")
	w.config.Exact, w.config.Table = true, &table.Search{}
	var rows strings.Builder
	for i := range headSize / 4 {
		fmt.Fprintf(&rows, "a,%d\n", i)
	}
	w.put("1.csv", "k,v\n"+rows.String())
	w.restart()
	w.want(rows.String())
	w.put("new", "k,v\n"+rows.String()[:headSize]+strings.ReplaceAll(rows.String()[headSize:], "a", "b"))
	w.rename("new", "1.csv")
	for range 2 {
		var block *Block
		var err error
		for w.reader.nextSurvey = (time.Time{}); err == nil && block == nil; {
			block, err = w.reader.Next(1)
		}
		if !errors.Is(err, errRewritten) {
			t.Errorf("the error is %v", err)
		}
		w.restart()
	}
}

func TestLinkThatMovedOnSeveralTimes(t *testing.T) {
	for _, c := range []struct{ pattern, link, target, file string }{
		{"app.log", "app.log", "app-2026-03-%02d.log", ""},
		{"current/app.log", "current", "v%d", "/app.log"},
		{"current/*.log", "current", "v%d", "/app.log"},
	} {
		for _, restarts := range []bool{false, true} {
			w := newWorld(t, "unused")
			generation := func(n int) string { return fmt.Sprintf(c.target, n) }
			w.put(generation(7)+c.file, "older\n")
			w.put(generation(8)+c.file, "early\n")
			w.link(generation(8), c.link)
			w.name(w.path(c.pattern))
			w.want("early")
			for n, text := range []string{"late", "9", "10", "11", "ahead"} {
				w.put(generation(8+n)+c.file, text+"\n")
			}
			if w.link(generation(11), c.link); restarts {
				w.restart()
			}
			w.want("late 9 10 11")
			w.put(generation(10)+c.file, "later\n")
			w.restart()
			if w.want("later"); w.reports != nil {
				t.Errorf("false alarms: %q", w.reports)
			}
		}
	}
}

func TestLinksInACircle(t *testing.T) {
	for _, stored := range []bool{false, true} {
		w := oldWorld(t, false, ".")
		w.put("in/web/2.csv", "b\n")
		w.put("elsewhere/3.csv", "c\n")
		for name, target := range map[string]string{"web/all": "..", "web/here": ".", "self.csv": "self.csv", "dangling.csv": "nowhere", "x": "../elsewhere", "y": "web"} {
			w.link(target, "in/"+name)
		}
		w.config.Stored = stored
		w.name(w.path("in/**/*.csv"))
		w.want("a b c")
	}
}

func TestPollsSeeWhatChangesAmongManyFiles(t *testing.T) {
	const files = polledFiles + 50
	w := oldWorld(t, true, "in")
	for i := range files - 1 {
		w.put(fmt.Sprintf("in/x%03d", i), "a\n")
	}
	w.must(os.Chtimes(w.path("in"), time.Time{}, w.clock))
	w.want(strings.Repeat("a ", files))
	w.files()
	later := time.Now().Add(time.Hour)
	w.reader.nextSurvey = later

	w.write("in/x000", "b\n")
	w.reader.poll()
	w.reader.poll()
	block, err := w.reader.Next(10)
	if w.must(err); block == nil || block.Raw(0) != "b" || len(w.reader.Changes()) != 1 || !w.reader.nextSurvey.Equal(later) {
		t.Fatalf("the block is %+v, and the next survey is due at %v", block, w.reader.nextSurvey)
	}
	w.write("in/new", "c\n")
	if w.reader.poll(); w.reader.nextSurvey.Equal(later) {
		t.Error("a new file does not call for a survey")
	}
}

func TestNamesOfCopies(t *testing.T) {
	for _, name := range strings.Split("a.csv~|a.csv.~2~|#a.csv#|a.csv.BAK|a.csv.orig|a.csv.tmp|a.csv.old|a.csv.gz|a.csv.bak.gz|a copy 2.csv|a - Copy (2).csv|a (copy).csv|a(1).csv|Copy of a.csv|a_backup.csv", "|") {
		if got := originalOf(name); got != "a.csv" {
			t.Errorf("%s is a copy of %s", name, got)
		}
	}
	for _, name := range []string{"a-1.csv", "a.csv.1", "gold.csv", "a (2026).csv", "photocopy.csv"} {
		if got := originalOf(name); got != name {
			t.Errorf("%s is a copy of %s", name, got)
		}
	}
}
