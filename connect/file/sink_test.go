package file_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func sinkAll[T any](t *testing.T, format file.Format[T], path string, values ...T) error {
	topology := gale.New("test", quiet)
	gale.AddBolt(topology, "out", gale.AddSpout(topology, "in", gale.FromSeq(slices.Values(values))).Shuffle(), file.Sink(path, format))
	return topology.Run(t.Context())
}

func TestSinksAreReadBack(t *testing.T) {
	for _, format := range []file.Format[sale]{file.JSONLines[sale](), file.CSV[sale](), file.CSV[sale](file.Delimiter('\t'))} {
		path := inTemp(t, "new/out")
		must(t, sinkAll(t, format, path, sales...))
		must(t, sinkAll(t, format, path, sale{" padded ", 0}))
		wantEqual(t, read(t, format, path).clean(t), append(slices.Clone(sales), sale{" padded ", 0})...)
	}
}

func TestCSVSink(t *testing.T) {
	path, row := inTemp(t, "out"), map[string]string{"a": "=1+1", "b": "-1", "c": "left out"}
	must(t, sinkAll(t, file.CSV[map[string]string](file.Columns("b", "a")), path, row))
	must(t, sinkAll(t, file.CSV[map[string]string](file.Columns("b", "a"), file.KeepFormulas()), path, row))
	wantError(t, sinkAll(t, file.CSV[sale](), path, sales...), path, `its header is "b,a"`)
	wantError(t, sinkAll(t, file.CSV[map[string]string](), path, row), "Columns")
	wantEqual(t, []string{content(t, path)}, "b,a\n-1,'=1+1\n-1,=1+1\n")
}

func TestSinkRefusesWhatItCannotWrite(t *testing.T) {
	wantError(t, sinkAll(t, file.JSONLines[float64](), inTemp(t, "out"), math.NaN()), "NaN")
	wantError(t, sinkAll(t, file.Lines(), inTemp(t, "out"), "a\nb"), "line break")
	wantError(t, sinkAll(t, file.Lines(), t.TempDir(), "a"), "prepare")
}

func TestSinkKeepsALastRowWithoutABreak(t *testing.T) {
	for text, want := range map[string][]sale{"region,unit_price\na,1": {{"a", 1}, {"b", 2}}, "region,unit_price": {{"b", 2}}} {
		path := write(t, inTemp(t, "out"), text)
		must(t, sinkAll(t, file.CSV[sale](), path, sale{"b", 2}))
		wantEqual(t, read(t, file.CSV[sale](), path).clean(t), want...)
	}
}

func TestSinkMovesAsideWhatACrashCutShort(t *testing.T) {
	for _, c := range []struct {
		format     file.Format[sale]
		kept, torn string
	}{
		{file.JSONLines[sale](), `{"region":"a","price":1}` + "\n", `{"reg`},
		{file.CSV[sale](), "region,unit_price\na,1\n", "\"two\nlin"},
	} {
		dir := t.TempDir()
		path, torn := write(t, filepath.Join(dir, "out"), c.kept+c.torn), filepath.Join(dir, ".out.torn")
		must(t, os.Chmod(path, 0o600))
		write(t, filepath.Join(dir, ".out.write"), content(t, "testdata/write-v1.json"))
		must(t, sinkAll(t, c.format, path, sale{"b", 2}))
		wantEqual(t, read(t, c.format, path).clean(t), sale{"a", 1}, sale{"b", 2})
		wantEqual(t, []string{content(t, torn)}, c.torn+"\n")
		wantEqual(t, []os.FileMode{mode(t, torn)}, mode(t, path))
	}
}

func mode(t *testing.T, path string) os.FileMode {
	info, err := os.Stat(path)
	must(t, err)
	return info.Mode()
}

func TestHeaderIsGuardedAgainstFormulas(t *testing.T) {
	format, row := file.CSV[file.Row](file.Columns("=HYPERLINK(1)")), file.Row{Fields: []string{"a"}}
	for before, want := range map[string]string{"": "'=HYPERLINK(1)\na\na\n", "=HYPERLINK(1)\n": "=HYPERLINK(1)\na\na\n"} {
		path := write(t, inTemp(t, "out"), before)
		must(t, errors.Join(sinkAll(t, format, path, row), sinkAll(t, format, path, row)))
		wantEqual(t, []string{content(t, path)}, want)
	}
}

func TestReplacingSink(t *testing.T) {
	const old = "something else\n"
	path := write(t, inTemp(t, "out"), old)
	must(t, os.Chmod(path, 0o600))
	was := mode(t, path)
	build := func(feed *galetest.Feed[sale]) (*gale.Topology, gale.Stream[sale]) {
		topology := gale.New("test", quiet)
		in := gale.AddSpout(topology, "in", feed.Spout)
		gale.AddBolt(topology, "out", in.Shuffle(), file.ReplacingSink(path, file.CSV[sale]()), gale.Parallelism(2))
		return topology, in
	}

	topology, in := build(galetest.NewOpenFeed[sale]())
	gale.AddBolt(topology, "broken", in.Shuffle(), file.Sink(t.TempDir(), file.CSV[sale]()))
	wantError(t, topology.Run(t.Context()), "prepare")
	wantEqual(t, []string{content(t, path)}, old)

	feed := galetest.NewOpenFeed[sale]()
	topology, _ = build(feed)
	run := galetest.Start(t, topology)
	feed.Send(sale{"halfway", 1})
	run.Until(func() bool { return len(feed.Acked()) == 1 })
	run.Stop()
	wantEqual(t, []string{content(t, path), content(t, filepath.Join(filepath.Dir(path), ".out.new"))}, old, "region,unit_price\nhalfway,1\n")

	feed = galetest.NewOpenFeed[sale]()
	topology, _ = build(feed)
	run = galetest.Start(t, topology)
	feed.Send(sale{"a", 1}, sale{"a", 1})
	run.Until(func() bool { return len(feed.Acked()) == 2 })
	wantEqual(t, []string{content(t, path)}, old)
	feed.Close()
	run.Wait()
	wantEqual(t, []string{content(t, path)}, "region,unit_price\na,1\na,1\n")
	wantEqual(t, []os.FileMode{mode(t, path)}, was)

	feed = galetest.NewOpenFeed[sale]()
	feed.Close()
	topology, _ = build(feed)
	must(t, topology.Run(t.Context()))
	wantEqual(t, []string{content(t, path)}, "region,unit_price\n")
}

func TestSinkAcksOnlyWhatIsWrittenAndWaitsOutAnOutage(t *testing.T) {
	path, feed := inTemp(t, "out"), galetest.NewOpenFeed[string]()
	topology := gale.New("test", quiet)
	in := gale.AddSpout(topology, "in", feed.Spout, gale.Retry(gale.RetryPolicy{Attempts: 1}))
	gale.AddBolt(topology, "out", in.Shuffle(), file.Sink(path, file.Lines()), gale.Parallelism(3))
	run := galetest.Start(t, topology)
	feed.Send(numbers(0, 100)...)
	run.Until(func() bool { return len(feed.Acked()) == 100 })
	wantEqual(t, slices.Sorted(slices.Values(strings.Fields(content(t, path)))), numbers(0, 100)...)

	must(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o777)))
	feed.Send("later")
	run.Until(func() bool { return topology.Stats().Component("out").Outage != "" })
	wantEqual(t, []int{len(feed.Acked())}, 100)
	must(t, os.Remove(path))
	feed.Close()
	run.Wait()
	wantEqual(t, []string{content(t, path)}, "later\n")
}

// commit writes one attempt by hand.
func commit(t *testing.T, path string, a txn.Attempt, regions ...string) error {
	newCommitter, err := file.Committer(path, file.CSV[sale]())(gale.Task{Count: 1})
	if err != nil {
		return err
	}
	c := newCommitter(a)
	for _, region := range regions {
		must(t, c.Execute(t.Context(), sale{region, 1}, nil))
	}
	return c.FinishBatch(t.Context(), nil)
}

func attempt(txid, id int64) txn.Attempt {
	return txn.Attempt{Lane: txn.Lane{Topology: "test", Spout: "in"}, Lineage: "first", TxID: txid, ID: id}
}

func TestReplayTakesThePlaceOfWhatWasWritten(t *testing.T) {
	t.Parallel()
	const first = "region,unit_price\na,1\n"
	for cut := range len("b,1\nc,1\n") + 1 {
		for _, replay := range [][]string{{"b", "c"}, {"c"}, {"b", "c", "d"}, {}} {
			path := inTemp(t, "out")
			must(t, commit(t, path, attempt(1, 1), "x"))
			must(t, commit(t, path, attempt(1, 2), "a"))
			must(t, commit(t, path, attempt(2, 1), "b", "c"))
			must(t, os.Truncate(path, int64(len(first)+cut)))
			must(t, commit(t, path, attempt(2, 2), replay...))
			must(t, commit(t, path, attempt(3, 1), "z"))
			wantEqual(t, []string{content(t, path)}, first+strings.Join(append(replay, "z"), ",1\n")+",1\n")
		}
	}
}

func TestCommitterRefusesWhatWouldDouble(t *testing.T) {
	const written = "region,unit_price\na,1\nb,1\n"
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "out"), written)
	receipt := write(t, filepath.Join(dir, ".out.commit"), content(t, "testdata/commit-v1.json"))
	must(t, commit(t, path, attempt(2, 5), "b"))

	reset, other := attempt(1, 1), attempt(3, 1)
	reset.Lineage, other.Lineage, other.Lane.Partition = "second", "third", "1"
	wantError(t, commit(t, path, reset, "a"), path, "lost or reset")
	wantError(t, commit(t, path, other, "a"), "each lane")
	wantError(t, commit(t, path, attempt(1, 9), "a"), "already at txid 2")
	wantError(t, commit(t, path, attempt(2, 4), "a"), "already at txid 2")
	wantEqual(t, []string{content(t, path)}, written)
	write(t, path, "mine,1\n")
	wantError(t, commit(t, path, attempt(2, 6), "b"), "changed or moved")

	must(t, os.Remove(path))
	must(t, commit(t, path, reset, "a"))
	must(t, os.WriteFile(receipt, []byte(strings.Replace(content(t, receipt), `"version":1`, `"version":2`, 1)), 0o666))
	wantError(t, commit(t, path, reset, "a"), receipt, "version 2")
	_, err := file.Committer(path, file.Lines())(gale.Task{Count: 2})
	wantError(t, err, "Parallelism(1)")
}

func TestDeadLettersAreReadBack(t *testing.T) {
	in, dead := write(t, inTemp(t, "in"), "1\n\xff\n-3\n"), inTemp(t, "new/dead")
	topology := gale.New("test", quiet, gale.DeadLetters(file.DeadLetterHandler(dead)))
	records := gale.AddSpout(topology, "in", file.Spout([]string{in}, file.JSONLines[int]()))
	gale.AddBasicBolt(topology, "check", records.Shuffle(), gale.Func(func(_ context.Context, r file.Record[int], _ *gale.Emitter[gale.None]) error {
		if r.Value < 0 {
			return gale.Permanent(errors.New("negative"))
		}
		return nil
	}))
	must(t, topology.Run(t.Context()))
	write(t, dead, `{"version":1,"torn`)
	must(t, file.DeadLetterHandler(dead)(t.Context(), gale.DeadLetter{Stream: "default", Value: math.Inf(1)}))

	letters := read(t, file.Letters[file.Record[int]](), dead).clean(t)
	if len(letters) != 3 || letters[0].Text != "\xff" || letters[0].Origin != in+":2" || letters[2].Text != "+Inf" ||
		letters[1].Value != (file.Record[int]{Value: -3, File: in, Line: 3}) || !strings.Contains(letters[1].Cause, "negative") {
		t.Errorf("the letters are %+v", letters)
	}
}

func TestDeadLetterFormat(t *testing.T) {
	var got []string
	for _, l := range read(t, file.Letters[file.Record[int]](), "testdata/letters-v1.jsonl").clean(t) {
		got = append(got, fmt.Sprintf("%d %s %s %s %d %d %q", l.Time.Year(), l.Component, l.Origin, l.Cause, l.Attempts, l.Value.Value, l.Text))
	}
	wantEqual(t, got, `2026 in a:1 negative 6 -3 ""`, `2026 in a:2 not JSON 0 0 "{"`, `2026 in a:3 not UTF-8 0 0 "\xff"`)
	wantLetters(t, read(t, file.Letters[int](), write(t, inTemp(t, "in"), "{\"version\":3}\n{}\n")).letters, "version 3", "not a dead letter")
}
