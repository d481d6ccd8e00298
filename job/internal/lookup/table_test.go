package lookup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// fixture is a table in a file, whose lines are a letter for the key and then the value.
type fixture struct {
	*testing.T
	path    string
	open    bool
	table   *Table
	reports int
}

func newFixture(t *testing.T, text string) *fixture {
	f := &fixture{T: t, path: filepath.Join(t.TempDir(), "table")}
	f.write(text)
	var err error
	if f.table, err = Open(t.Context(), File(f.path, f.read), 2); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) write(text string) {
	time.Sleep(10 * time.Millisecond)
	if err := errors.Join(os.WriteFile(f.path, []byte(text), 0o600), os.Chtimes(f.path, time.Now(), time.Now())); err != nil {
		f.Error(err)
	}
}

func (f *fixture) read(context.Context) (*Content, error) {
	text, err := os.ReadFile(f.path)
	c := &Content{Rows: map[string]Row{}, Open: f.open}
	for line := range strings.Lines(string(text)) {
		if line[0] == '!' {
			return nil, errors.New("a bad row")
		} else if !strings.HasSuffix(line, "\n") {
			c.Doubtful = []string{line[:1]}
		}
		c.Rows[line[:1]] = Row{Values: []record.Value{record.OfText(strings.TrimSpace(line))}}
	}
	return c, err
}

func (f *fixture) report(error) { f.reports++ }

func (f *fixture) wantIn(v *Version, want string) {
	f.Helper()
	var got []string
	for _, key := range []byte("abc") {
		if values := v.Find([]byte{key}); values != nil {
			got = append(got, values[0].Text)
		}
	}
	if strings.Join(got, " ") != want {
		f.Fatalf("got %q, want %q", got, want)
	}
}

func (f *fixture) wantAfter(wait time.Duration, want string) {
	f.Helper()
	time.Sleep(wait)
	f.wantIn(f.table.Current(f.Context(), f.report), want)
}

func TestBadVersionsMakeNoMisses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a1\nb10\nc1\n")
		for _, bad := range []string{"", "a2\n!\n"} {
			f.write(bad)
			f.wantAfter(0, "a1 b10 c1")
			f.wantAfter(time.Hour, "a1 b10 c1")
		}
		_ = os.Remove(f.path)
		f.wantAfter(time.Hour, "a1 b10 c1")
		if f.wantAfter(time.Hour, "a1 b10 c1"); f.reports != 3 {
			t.Errorf("%d reports of three problems", f.reports)
		}
		f.write("a2\nb2")
		f.wantAfter(0, "a2 b10 c1")
		f.open = true
		f.write("a2\nb20\n")
		f.wantAfter(0, "a2 b20 c1")
		f.wantAfter(time.Hour, "a2 b20 c1")
		f.open = false
		f.wantAfter(grace/2, "a2 b20 c1")
		f.wantAfter(grace, "a2 b20")
	})
}

func TestRecordsWaitForAFileThatIsBeingWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a1\n")
		f.write("a1\n")
		go func() {
			time.Sleep(stillTime / 2)
			f.write("a1\nb1\n")
		}()
		f.wantAfter(0, "a1 b1")
	})
}

func TestReplayedBatchSeesTheSameVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a1\n")
		in := func(txid int64) *Version { return f.table.For(t.Context(), txn.Attempt{TxID: txid}, f.report) }
		f.wantIn(in(1), "a1")
		f.write("b1\n")
		f.wantIn(in(2), "a1 b1")
		time.Sleep(2 * grace)
		f.wantIn(in(3), "b1")
		f.wantIn(in(1), "a1")
		if in(100); len(f.table.pinned) != 1 {
			t.Errorf("%d versions are kept", len(f.table.pinned))
		}
	})
}
