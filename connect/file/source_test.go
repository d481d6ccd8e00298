package file_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

// ledger commits what each batch had, and remembers every attempt.
type ledger[T any] struct {
	store txn.Store
	// fail, if set, is asked before each commit.
	fail func(txn.Attempt) error

	mu       sync.Mutex
	attempts map[int64][][]file.Record[T]
	added    []T
	letters  []gale.DeadLetter
}

func newLedger[T any]() *ledger[T] {
	return &ledger[T]{store: txn.NewMemoryStore(), attempts: map[int64][][]file.Record[T]{}}
}

type gatherer[T any] struct {
	values []T
	finish func([]T) error
}

func (g *gatherer[T]) Execute(_ context.Context, value T, _ *gale.Emitter[gale.None]) error {
	g.values = append(g.values, value)
	return nil
}

func (g *gatherer[T]) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	return g.finish(g.values)
}

func (l *ledger[T]) topology(source txn.Source[file.Record[T]], options ...gale.SpoutOption) *gale.Topology {
	l.added, l.letters = nil, nil
	topology := gale.New("test", quiet)
	records := txn.AddSpout(topology, "in", l.store, source, options...)
	txn.AddCommitter(topology, "keep", records.Global(), txn.PerAttempt(func(a txn.Attempt) *gatherer[file.Record[T]] {
		return &gatherer[file.Record[T]]{finish: func(records []file.Record[T]) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.attempts[a.TxID] = append(l.attempts[a.TxID], records); l.fail != nil {
				if err := l.fail(a); err != nil {
					return err
				}
			}
			l.added = append(l.added, outcome[T]{records: records}.values()...)
			return nil
		}}
	}))
	txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(records).Global(), txn.PerAttempt(func(txn.Attempt) *gatherer[gale.DeadLetter] {
		return &gatherer[gale.DeadLetter]{finish: func(letters []gale.DeadLetter) error {
			l.letters = append(l.letters, letters...)
			return nil
		}}
	}))
	return topology
}

// run returns what a run added.
func (l *ledger[T]) run(t *testing.T, format file.Format[T], paths ...string) ([]T, error) {
	err := l.topology(file.Source(paths, format), txn.BatchSize(7)).Run(t.Context())
	return l.added, err
}

func (l *ledger[T]) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.added)
}

func (l *ledger[T]) adds(t *testing.T, format file.Format[T], paths ...string) []T {
	t.Helper()
	added, err := l.run(t, format, paths...)
	must(t, err)
	return added
}

func TestSourceConformance(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]file.Option{"once": nil, "following": {file.Follow()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			galetest.TestSource(t, galetest.SourceFixture[file.Record[string]]{
				Load: func(t *testing.T, n int) string { return write(t, inTemp(t, "in"), joined(numbers(0, n))) },
				Source: func(_ *testing.T, path string) txn.Source[file.Record[string]] {
					return file.Source([]string{path}, file.Lines(), options...)
				},
				Record: recordNumber,
				Finite: options == nil,
				Append: func(t *testing.T, path string, n int) { write(t, path, joined(numbers(n, n+1))) },
			})
		})
	}
}

func TestSourceAddsWhatWasAppended(t *testing.T) {
	l, dir := newLedger[string](), t.TempDir()
	a, b := write(t, filepath.Join(dir, "a"), joined(numbers(0, 20))), write(t, filepath.Join(dir, "b"), gzipped("b\n"))
	wantEqual(t, l.adds(t, file.Lines(), a, a), numbers(0, 20)...)
	commits := len(l.attempts)
	wantEqual(t, l.adds(t, file.Lines(), a))
	wantEqual(t, []int{len(l.attempts)}, commits)

	finished(t, a, "unended")
	wantEqual(t, l.adds(t, file.Lines(), b), "b")
	wantEqual(t, l.adds(t, file.Lines(), dir), "unended")
	write(t, a, "\nnext\n")
	write(t, b, gzipped("c\n"))
	wantEqual(t, l.adds(t, file.Lines(), dir), "next", "c")

	// An editor saves to a new file, and a user may move it.
	must(t, os.Rename(write(t, a+".new", content(t, a)+"edited\n"), a))
	wantEqual(t, l.adds(t, file.Lines(), a), "edited")
	must(t, os.Rename(a, a+".txt"))
	wantEqual(t, l.adds(t, file.Lines(), write(t, a+".txt", "moved\n")), "moved")
}

func TestSourceRefusesChangedInput(t *testing.T) {
	t.Parallel()
	text := joined(numbers(0, 500)) + "last"
	for name, c := range map[string]struct{ text, want string }{
		"shorter":         {text[:100], "rewritten"},
		"emptied":         {"", "rewritten"},
		"one byte inside": {strings.Replace(text, "0000250", "0000x50", 1) + "\nmore\n", "rewritten"},
		"last line":       {strings.Replace(text, "last", "lost", 1), "rewritten"},
	} {
		t.Run(name, func(t *testing.T) {
			l, path := newLedger[string](), finished(t, inTemp(t, "in"), text)
			l.adds(t, file.Lines(), path)
			must(t, os.WriteFile(path, []byte(c.text), 0o666))
			for range 2 {
				added, err := l.run(t, file.Lines(), path)
				wantError(t, err, path, c.want)
				wantEqual(t, added)
			}
			must(t, os.WriteFile(path, []byte(text+"\nrestored\n"), 0o666))
			wantEqual(t, l.adds(t, file.Lines(), path), "restored")
		})
	}
	for _, backup := range []string{".bak", "~"} {
		l, path := newLedger[string](), finished(t, inTemp(t, "in"), text)
		l.adds(t, file.Lines(), path)
		must(t, os.Rename(path, path+backup))
		_, err := l.run(t, file.Lines(), write(t, path, "edited"+text))
		wantError(t, err, path, "rewritten")
	}
	for _, backup := range []string{".gz", ".bak.gz"} {
		l, path := newLedger[string](), finished(t, inTemp(t, "in"), text)
		l.adds(t, file.Lines(), path)
		write(t, path+backup, gzipped(text))
		must(t, os.WriteFile(path, []byte("edited"+text), 0o666))
		_, err := l.run(t, file.Lines(), path)
		wantError(t, err, path, "rewritten")
	}
	_, err := newLedger[string]().run(t, file.Lines(), "-")
	wantError(t, err, "stdin", "cannot be read again")
}

func TestReplayInALaterRunIsIdentical(t *testing.T) {
	t.Parallel()
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			l, dir := newLedger[sale](), t.TempDir()
			var want []sale
			for f := range 3 {
				text := "Title\nregion,unit_price\nbad\n"
				for i := range 8 {
					want = append(want, sale{fmt.Sprint(f, "\n", i), 1})
					text += fmt.Sprintf("\"%d\n%d\",1\n", f, i)
				}
				write(t, filepath.Join(dir, fmt.Sprint(f)), save(text))
			}
			l.fail = func(a txn.Attempt) error {
				if len(l.attempts[a.TxID]) == 1 {
					return gale.Permanent(errors.New("crash"))
				}
				return nil
			}
			var got []sale
			for runs := 0; ; runs++ {
				added, err := l.run(t, file.CSV[sale](), dir)
				if got = append(got, added...); err == nil && runs >= 4 {
					break
				}
				wantError(t, err, "crash")
			}
			wantEqual(t, got, want...)
			for _, attempts := range l.attempts {
				wantEqual(t, attempts[1], attempts[0]...)
			}
		})
	}
}

func TestInputOfAnOpenBatchCanBeCorrected(t *testing.T) {
	before := joined(numbers(0, 9))
	for name, c := range map[string]struct {
		mend func(path string) error
		want []string
	}{
		"in place": {func(path string) error { return os.WriteFile(path, []byte(before+"ok\n"), 0o666) }, append(numbers(7, 9), "ok", "next")},
		"by an editor": {func(path string) error {
			return errors.Join(os.Rename(path, path+"~"), os.WriteFile(path, []byte(before+"better\n"), 0o666))
		}, append(numbers(7, 9), "better", "next")},
		"moved away": {func(path string) error { return os.Rename(path, inTemp(t, "away")) }, []string{"next"}},
	} {
		t.Run(name, func(t *testing.T) {
			l, dir := newLedger[string](), t.TempDir()
			path := write(t, filepath.Join(dir, "1"), before+"poison\n")
			write(t, filepath.Join(dir, "2"), "next\n")
			l.fail = func(a txn.Attempt) error {
				attempts := l.attempts[a.TxID]
				if slices.Contains(outcome[string]{records: attempts[len(attempts)-1]}.values(), "poison") {
					return gale.Permanent(errors.New("poisoned"))
				}
				return nil
			}
			added, err := l.run(t, file.Lines(), dir)
			wantError(t, err, "poisoned")
			wantEqual(t, added, numbers(0, 7)...)
			must(t, c.mend(path))
			wantEqual(t, l.adds(t, file.Lines(), dir), c.want...)
			wantEqual(t, l.adds(t, file.Lines(), dir))
		})
	}
}

func TestHalfWrittenLineIsLeftToItsWriter(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says whether a file has a writer")
	}
	l, dir := newLedger[string](), t.TempDir()
	path := finished(t, filepath.Join(dir, "1"), "a\n12")
	writer, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	write(t, filepath.Join(dir, "2"), "b\n")
	wantEqual(t, l.adds(t, file.Lines(), dir), "a", "b")
	_, err = writer.WriteString("34")
	must(t, errors.Join(err, writer.Close()))
	wantEqual(t, l.adds(t, file.Lines(), dir), "1234")
}

func TestContinuedLineCostsOnlyItself(t *testing.T) {
	l, dir := newLedger[sale](), t.TempDir()
	counted, refused := finished(t, filepath.Join(dir, "1"), "region,unit_price\na,12"), finished(t, filepath.Join(dir, "2"), "region,unit_price\nb")
	wantEqual(t, l.adds(t, file.CSV[sale](), dir), sale{"a", 12})
	write(t, counted, "34\nc,1\n")
	write(t, refused, ",56\n")
	wantEqual(t, l.adds(t, file.CSV[sale](), dir), sale{"c", 1}, sale{"b", 56})
	wantLetters(t, l.letters, counted+":2: the line has been continued")
}

func TestOrderDoesNotDependOnTheBatches(t *testing.T) {
	dir := t.TempDir()
	for i := range 3 {
		finished(t, filepath.Join(dir, fmt.Sprint(i)), joined(numbers(i*40, i*40+40)))
	}
	for _, size := range []int{1, 50} {
		for _, options := range [][]file.Option{nil, {file.Follow()}} {
			l := newLedger[string]()
			run := galetest.Start(t, l.topology(file.Source([]string{dir}, file.Lines(), options...), txn.BatchSize(size), txn.BatchInterval(0)))
			run.Until(func() bool { return l.count() == 120 })
			wantEqual(t, l.added, numbers(0, 120)...)
			for _, attempts := range l.attempts {
				for _, r := range attempts[0] {
					wantEqual(t, []string{r.Value}, numbers(int(r.Order), int(r.Order)+1)...)
				}
			}
		}
	}
}

func TestSourceRejectsMalformedRecords(t *testing.T) {
	l, path := newLedger[int](), write(t, inTemp(t, "in"), "1\nx\n3\n")
	topology := l.topology(file.Source([]string{path}, file.JSONLines[int]()))
	must(t, topology.Run(t.Context()))
	wantEqual(t, l.added, 1, 3)
	wantLetters(t, l.letters, path+":2: not valid JSON")
	g := topology.Stats().Component("in/coordinator").Gauges
	wantEqual(t, []float64{g[gale.GaugeInputDone], g[gale.GaugeInputTotal], g[gale.GaugeLagBytes]}, 6, 6, 0)
}

func TestFollowedSourceSurvivesReplaysAndRotation(t *testing.T) {
	t.Parallel()
	l, path := newLedger[string](), inTemp(t, "app.log")
	l.fail = func(a txn.Attempt) error {
		if a.TxID%3 == 0 && len(l.attempts[a.TxID]) == 1 {
			return errors.New("again")
		}
		return nil
	}
	ctx, stop := context.WithCancel(t.Context())
	done, topology := make(chan error, 1), l.topology(file.Source([]string{path + "*"}, file.Lines(), file.Follow()), txn.BatchSize(30), txn.BatchInterval(0))
	go func() { done <- topology.Run(ctx) }()
	for i := range 4 {
		write(t, path, joined(numbers(i*100, i*100+50)))
		await(t, func() bool { return l.count() >= i*100+50 })
		write(t, path, joined(numbers(i*100+50, i*100+100)))
		must(t, os.Rename(path, fmt.Sprint(path, ".", i)))
	}
	stop()
	wantError(t, <-done, context.Canceled.Error())
	got := slices.Clone(l.added)
	wantEqual(t, append(got, l.adds(t, file.Lines(), path+"*")...), numbers(0, 400)...)
}

func TestFilesAreKnownAlthoughNoRecordWasCommitted(t *testing.T) {
	l, path := newLedger[string](), write(t, inTemp(t, "app.log"), "a\n")
	l.fail = func(a txn.Attempt) error {
		if len(l.attempts[a.TxID][0]) > 0 {
			return gale.Permanent(errors.New("broken"))
		}
		return nil
	}
	wantError(t, l.topology(file.Source([]string{path}, file.Lines(), file.Follow())).Run(t.Context()), "broken")
	must(t, os.Rename(path, path+".1"))
	l.fail = nil
	wantEqual(t, l.adds(t, file.Lines(), write(t, path, "b\n")), "a", "b")
}
