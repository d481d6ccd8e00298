package file_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
)

type lineSpout = gale.Spout[file.Record[string], file.ID]

func recordNumber(r file.Record[string]) int {
	if n, err := strconv.Atoi(r.Value); err == nil && r.Line == int64(n)+1 {
		return n
	}
	return -1
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		follow bool
		pack   func(string) string
	}{{"once", false, strings.Clone}, {"following", true, strings.Clone}, {"gzip", false, gzipped}, {"zstd, following", true, zstded}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			fixture := galetest.SpoutFixture[file.Record[string], lineSpout]{
				Load: func(t *testing.T, n int) string { return write(t, inTemp(t, "in"), c.pack(joined(numbers(0, n)))) },
				Spout: func(_ *testing.T, path string) func(gale.Task) (lineSpout, error) {
					options := []file.Option{file.Positions(path + ".positions")}
					if c.follow {
						options = append(options, file.Follow())
					}
					return file.Spout([]string{path}, file.Lines(), options...)
				},
				Record: recordNumber,
				Finite: !c.follow, Resumes: true,
			}
			if c.follow {
				fixture.Append = func(t *testing.T, path string, n int) { write(t, path, c.pack(joined(numbers(n, n+1)))) }
			}
			galetest.TestSpout(t, fixture)
		})
	}
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("logs/old", 0o777))
	for _, name := range []string{"logs/b.log", "logs/a.log", "logs/c.txt", "logs/.hidden.log", "logs/old/d.log", "odd[1].txt"} {
		write(t, name, filepath.Base(name)+"\n")
	}
	for paths, want := range map[string]string{
		"logs":                  "a.log b.log c.txt",
		"logs/*.log":            "a.log b.log",
		"**/*.log":              "a.log b.log d.log",
		"logs/c.txt logs/*":     "c.txt a.log b.log",
		"logs/c.txt logs/c.txt": "c.txt c.txt",
		"odd[1].txt":            "odd[1].txt",
	} {
		wantEqual(t, readAll(t, file.Spout(strings.Fields(paths), file.Lines())).clean(t), strings.Fields(want)...)
	}
	wantEqual(t, read(t, file.Lines(), "logs/a.log").records, file.Record[string]{Value: "a.log", File: "logs/a.log", Line: 1})
	wantEqual(t, read(t, file.Lines(), "logs", file.Positions("logs/positions")).clean(t), "a.log", "b.log", "c.txt")
	wantEqual(t, read(t, file.Lines(), "logs", file.Positions("logs/positions")).clean(t))

	wantError(t, read(t, file.Lines(), "nope").err, "file: nope: ")
	wantError(t, read(t, file.Lines(), "logs/*.csv").err, "logs/*.csv", "does not exist")
	wantError(t, read(t, file.Lines(), "nope/app.log", file.Follow()).err, "nope/app.log")
	wantError(t, readAll(t, file.Spout(nil, file.CSV[int](), file.Encoding("x"), file.MaxRecordSize(0))).err, "no paths", "unknown encoding", "size is 0", "cannot be a int")
}

func TestTasksShareTheFiles(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	dir, total := t.TempDir(), 0
	for i := range 5 {
		total += len(content(t, write(t, filepath.Join(dir, fmt.Sprint(i)), []func(string) string{strings.Clone, gzipped}[i%2](joined(numbers(i*20_000, (i+1)*20_000))))))
	}
	spout := file.Spout([]string{dir}, file.Lines(), file.Positions(inTemp(t, "positions")))
	o := readAll(t, spout, gale.Parallelism(3))
	wantEqual(t, slices.Sorted(slices.Values(o.clean(t))), numbers(0, 100_000)...)
	g := o.stats.Gauges
	wantEqual(t, []float64{g[gale.GaugeInputDone], g[gale.GaugeInputTotal], g[gale.GaugeLagBytes]}, float64(total), float64(total), 0)

	write(t, filepath.Join(dir, "2"), "more\n")
	wantEqual(t, readAll(t, spout, gale.Parallelism(2)).clean(t), "more")
}

func TestPositionStopsAtTheFirstOpenRecord(t *testing.T) {
	for name, pack := range map[string]func(string) string{"plain": strings.Clone, "gzip": gzipped, "zstd": zstded, "UTF-16": utf16LE} {
		t.Run(name, func(t *testing.T) {
			path := write(t, inTemp(t, "in"), pack(joined(numbers(0, 30_000))))
			spout := file.Spout([]string{path}, file.Lines(), file.Positions(path+".positions"))
			topology := gale.New("test", quiet)
			galetest.Collect(topology, "collect", gale.AddSpout(topology, "in", spout))
			galetest.Inject(topology, "collect", func(r file.Record[string]) error {
				if r.Value == "0012345" {
					return gale.Permanent(errors.New("poison"))
				}
				return nil
			})
			wantError(t, topology.Run(t.Context()), path+":12346", "poison")
			if lag := topology.Stats().Component("in").Gauges[gale.GaugeLagBytes]; lag <= 0 && name == "plain" {
				t.Errorf("the lag is %v", lag)
			}
			o := readAll(t, spout)
			wantEqual(t, o.clean(t), numbers(12345, 30_000)...)
			wantEqual(t, []int64{o.records[0].Line}, 12346)
		})
	}
}

func TestLagRisesWhileNothingIsTaken(t *testing.T) {
	t.Parallel()
	text := joined(numbers(0, 200_000)) // more than is read ahead
	path, topology := write(t, inTemp(t, "in"), text), gale.New("test", quiet)
	galetest.Collect(topology, "collect", gale.AddSpout(topology, "in", file.Spout([]string{path}, file.Lines(), file.Follow())))
	topology.Pause()
	run := galetest.Start(t, topology)
	for i := range 3 {
		run.Until(func() bool {
			return topology.Stats().Component("in").Gauges[gale.GaugeLagBytes] == float64(len(text)+2*i)
		})
		write(t, path, "x\n")
	}
}

func TestLastLineWithoutBreak(t *testing.T) {
	path := finished(t, inTemp(t, "in"), "a\nb")
	again := func() outcome[string] { return read(t, file.Lines(), path, file.Positions(path+".positions")) }
	wantEqual(t, again().clean(t), "a", "b")
	wantEqual(t, again().clean(t))
	finished(t, path, "\nc")
	wantEqual(t, again().clean(t), "c")
	write(t, path, "d\n")
	o := again()
	wantEqual(t, o.values(), "cd")
	wantError(t, fmt.Errorf("%v", o.stats.Errors), path, "line 3", "continued")
}

func TestOversizedRecordIsNotLoaded(t *testing.T) {
	path := write(t, inTemp(t, "in"), "a\n"+strings.Repeat("x", 40<<20)+"\nb\n")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	o := read(t, file.Lines(), path, file.MaxRecordSize(100_000))
	runtime.ReadMemStats(&after)
	wantEqual(t, o.records, file.Record[string]{Value: "a", File: path, Line: 1}, file.Record[string]{Value: "b", File: path, Line: 3, Order: 2})
	wantLetters(t, o.letters, ":2: the record is longer than 100000 bytes")
	if used := after.TotalAlloc - before.TotalAlloc; used > 10<<20 {
		t.Errorf("%d bytes were allocated", used)
	}
	wantLetters(t, read(t, file.Lines(), path).letters, "longer than 16777216 bytes")
	if got := read(t, file.Lines(), path, file.MaxRecordSize(40<<20)).clean(t); len(got) != 3 || len(got[1]) != 40<<20 {
		t.Errorf("%d lines were read at the limit", len(got))
	}
}

func TestStandardInput(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer func(was *os.File) { os.Stdin = was }(os.Stdin)
	os.Stdin = r
	topology := gale.New("test", quiet)
	got := galetest.Collect(topology, "collect", gale.AddSpout(topology, "in", file.Spout([]string{"-"}, file.Lines())))
	run := galetest.Start(t, topology)
	for i, text := range []string{"a\n", "b\nhal"} {
		_, err = w.WriteString(text)
		must(t, err)
		run.Until(func() bool { return len(got.Values()) > i })
	}
	_, err = w.WriteString("f")
	must(t, errors.Join(err, w.Close()))
	run.Wait()
	wantEqual(t, outcome[string]{records: got.Values()}.values(), "a", "b", "half")
}

func TestSpreadsheetIsRefused(t *testing.T) {
	wantError(t, read(t, file.Lines(), write(t, inTemp(t, "in.xlsx"), "PK\x03\x04 and more")).err, "a spreadsheet")
}

func TestPositionsHaveOneOwner(t *testing.T) {
	path := write(t, inTemp(t, "in"), "a\n")
	topology := gale.New("first", quiet)
	got := galetest.Collect(topology, "collect", gale.AddSpout(topology, "in", file.Spout([]string{path}, file.Lines(), file.Follow(), file.Positions(path+".positions"))))
	galetest.Start(t, topology).Until(func() bool { return len(got.Values()) > 0 })
	wantError(t, read(t, file.Lines(), path, file.Positions(path+".positions")).err, "in use by another run")
}

func TestMalformedRecordWithoutHandlerEndsTheRun(t *testing.T) {
	path := write(t, inTemp(t, "in"), "1\n{\n")
	topology := gale.New("test", quiet)
	gale.AddBasicBolt(topology, "drop", gale.AddSpout(topology, "in", file.Spout([]string{path}, file.JSONLines[int]())).Shuffle(),
		gale.Func(func(context.Context, file.Record[int], *gale.Emitter[gale.None]) error { return nil }))
	if bad, ok := errors.AsType[*file.RecordError](topology.Run(t.Context())); !ok || bad.File != path || bad.Line != 2 {
		t.Errorf("the error is %v", bad)
	}
}
