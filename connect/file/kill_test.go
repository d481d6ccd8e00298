package file_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

const childVariable = "GALE_FILE_TEST_CHILD"

func TestMain(m *testing.M) {
	if mode := os.Getenv(childVariable); mode != "" {
		if err := copyLogs(mode, os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

type entry struct {
	Text string `csv:"text"`
}

// copyLogs is the process that gets killed. It copies the numbers in the logs to a table.
func copyLogs(mode, pattern string) error {
	ctx, topology := context.Background(), gale.New("copy")
	toEntry := gale.Func(func(_ context.Context, r file.Record[int], out *gale.Emitter[entry]) error {
		out.Emit(entry{fmt.Sprint(r.Value, "\n.")})
		return nil
	})
	paths, tasks := []string{pattern}, gale.Parallelism(1+rand.IntN(3))
	if mode == "plain" {
		in := gale.AddSpout(topology, "in", file.Spout(paths, file.JSONLines[int](), file.Follow(), file.Positions("positions")),
			tasks, gale.DeadLetters(file.DeadLetterHandler("dead")))
		entries := gale.AddBasicBolt(topology, "convert", in.Shuffle(), toEntry, tasks)
		gale.AddBolt(topology, "out", entries.Shuffle(), file.Sink("out", file.CSV[entry]()), tasks, gale.TickEvery(5*time.Millisecond))
		return topology.Run(ctx)
	}
	store, err := sqlite.Open(ctx, "state.db")
	if err != nil {
		return err
	}
	defer store.Close()
	var options []file.Option
	if mode == "following" {
		options = append(options, file.Follow())
	}
	in := txn.AddSpout(topology, "in", store, file.Source(paths, file.JSONLines[int](), options...), txn.BatchSize(50+rand.IntN(200)), txn.BatchInterval(time.Millisecond))
	entries := gale.AddBasicBolt(topology, "convert", in.Shuffle(), toEntry, tasks)
	txn.AddCommitter(topology, "out", entries.Global(), file.Committer("out", file.CSV[entry]()))
	txn.AddCommitter(topology, "dead", txn.DeadLetters.Of(in).Global(), file.DeadLetterCommitter("dead"))
	return topology.Run(ctx)
}

// logWriter writes numbered lines, and rotates as logrotate does.
type logWriter struct {
	t           *testing.T
	path        string
	lines       int
	generations int
}

const malformedEvery = 500

func (w *logWriter) add(n int) {
	var text strings.Builder
	for range n {
		if w.lines%malformedEvery == 0 {
			text.WriteByte('x')
		}
		fmt.Fprintln(&text, w.lines)
		w.lines++
	}
	write(w.t, w.path, text.String())
}

func (w *logWriter) rotate(byCopy bool) {
	name := func(generation int) string { return fmt.Sprint(w.path, ".", generation) }
	for g := w.generations; g >= 2; g-- {
		must(w.t, os.Rename(name(g)+".gz", name(g+1)+".gz"))
	}
	if w.generations++; w.generations > 1 {
		must(w.t, os.Rename(name(1), name(2)))
		info, err := os.Stat(name(2))
		must(w.t, err)
		write(w.t, name(2)+".gz", gzipped(content(w.t, name(2))))
		must(w.t, errors.Join(os.Chtimes(name(2)+".gz", info.ModTime(), info.ModTime()), os.Remove(name(2))))
	}
	if byCopy {
		write(w.t, name(1), content(w.t, w.path))
		must(w.t, os.Truncate(w.path, 0))
	} else {
		must(w.t, os.Rename(w.path, name(1)))
	}
	w.add(1)
}

func TestKilledAndRotated(t *testing.T) {
	for _, c := range [][2]string{{"plain", "app.log"}, {"plain", "app.log*"}, {"following", "app.log"}, {"following", "app.log*"}, {"once", "app.log*"}} {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			t.Parallel()
			testKilled(t, c[0], c[1])
		})
	}
}

func testKilled(t *testing.T, mode, pattern string) {
	dir, seed := t.TempDir(), rand.Uint64()
	random := rand.New(rand.NewPCG(seed, 0))
	t.Log("seed", seed)
	w, out, dead := &logWriter{t: t, path: filepath.Join(dir, "app.log")}, filepath.Join(dir, "out"), filepath.Join(dir, "dead")
	stored := func(path string) []byte {
		text, _ := os.ReadFile(path) // it may not be there yet
		return text
	}
	// run starts the process, calls during, and kills it once until is true.
	run := func(during func(), until func() bool) {
		program, err := os.Executable()
		must(t, err)
		var log bytes.Buffer
		child := exec.CommandContext(t.Context(), program, pattern)
		child.Dir, child.Env, child.Stderr = dir, append(os.Environ(), childVariable+"="+mode), &log
		must(t, child.Start())
		ended := make(chan error, 1)
		go func() { ended <- child.Wait() }()
		defer func() {
			_ = child.Process.Kill() // it may have ended
			if <-ended; child.ProcessState.ExitCode() > 0 && runtime.GOOS != "windows" || strings.Contains(log.String(), "lost") || t.Failed() {
				t.Errorf("the process said:\n%.3000s", &log)
			}
		}()
		during()
		await(t, func() bool { return until() || len(ended) > 0 })
	}

	w.add(2000)
	for range 4 {
		size := len(stored(out))
		run(func() {
			await(t, func() bool { return len(stored(out)) > size+100 })
			for i := 0; mode != "once" && i < 3; i++ {
				w.add(200 + random.IntN(400))
				time.Sleep(time.Duration(random.IntN(120)) * time.Millisecond)
				if random.IntN(3) == 0 {
					w.rotate(random.IntN(2) == 0)
				}
			}
			time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		}, func() bool { return true })
		for range random.IntN(3) {
			w.add(300)
			time.Sleep(20 * time.Millisecond) // generations are told apart by their times
			w.rotate(random.IntN(2) == 0)
		}
		w.add(1000)
	}

	var want, wantDead []int
	for i := range w.lines {
		if i%malformedEvery == 0 {
			wantDead = append(wantDead, i)
		} else {
			want = append(want, i)
		}
	}
	numbersIn := func(path, before, after string) (found []int) {
		for _, part := range strings.Split(string(stored(path)), before)[1:] {
			if digits, _, ok := strings.Cut(part, after); ok {
				n, err := strconv.Atoi(digits)
				must(t, err)
				found = append(found, n)
			}
		}
		slices.Sort(found)
		return found
	}
	got := func() []int { return numbersIn(out, "\n\"", "\n.\"") }
	gotDead := func() []int { return numbersIn(dead, `"text":"x`, `"`) }
	run(func() {}, func() bool {
		time.Sleep(50 * time.Millisecond)
		return len(slices.Compact(got())) >= len(want) && len(slices.Compact(gotDead())) >= len(wantDead)
	})
	if mode == "plain" {
		wantEqual(t, slices.Compact(got()), want...)
		wantEqual(t, slices.Compact(gotDead()), wantDead...)
		return
	}
	wantEqual(t, got(), want...)
	wantEqual(t, gotDead(), wantDead...)
	wantEqual(t, []int{len(read(t, file.CSV[entry](), out).clean(t))}, len(want))
}
