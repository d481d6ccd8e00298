package file_test

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

func onCores(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// manyBlocks has numbers from 0, of which sifted refuses some and passes over others.
func manyBlocks(t *testing.T) (path string, kept []int, refused []string) {
	lines := numbers(0, 6000)
	path = inTemp(t, "in")
	for i := range lines {
		if lines[i] += fmt.Sprintf("%100s", ""); i%1700 == 900 {
			refused = append(refused, fmt.Sprint(path, ":", i+1))
		} else if i%2500 != 2499 {
			kept = append(kept, i)
		}
	}
	return finished(t, path, joined(lines)), kept, refused
}

func sifted(goroutines *atomic.Int64) file.Format[int] {
	return file.Convert(file.Lines(), 0, func() func(file.Record[string]) (int, error) {
		goroutines.Add(1)
		return func(r file.Record[string]) (int, error) {
			n, err := strconv.Atoi(r.Value[:7])
			switch {
			case n == 0:
				for goroutines.Load() < 2 { // so the first block is finished after a later one has begun
					runtime.Gosched()
				}
			case n%1700 == 900:
				err = errors.New("unwanted")
			case n%2500 == 2499:
				err = file.ErrNoRecord
			}
			return n, err
		}
	})
}

func originsOf(letters []gale.DeadLetter) (origins []string) {
	for _, l := range letters {
		origins = append(origins, l.Origin)
	}
	return origins
}

func TestASpoutConvertsOnAllCoresInOrder(t *testing.T) {
	onCores(t, 4)
	path, kept, refused := manyBlocks(t)
	got := read(t, sifted(new(atomic.Int64)), path)
	must(t, got.err)
	wantEqual(t, got.values(), kept...)
	wantEqual(t, originsOf(got.letters), refused...)
}

func TestASourceConvertsOnAllCoresInOrder(t *testing.T) {
	onCores(t, 4)
	path, kept, refused := manyBlocks(t)
	topology := gale.New("test", quiet)
	stream := txn.AddSpout(topology, "in", txn.NewMemoryStore(), file.Source([]string{path}, sifted(new(atomic.Int64))), txn.BatchSize(2000), txn.MaxOpen(1))
	records, letters := galetest.Collect(topology, "records", stream), galetest.Collect(topology, "letters", txn.DeadLetters.Of(stream))
	must(t, topology.Run(t.Context()))
	wantEqual(t, outcome[int]{records: records.Values()}.values(), kept...)
	wantEqual(t, originsOf(letters.Values()), refused...)
}

func TestAPanicInConvertEndsTheRunAndNotTheProcess(t *testing.T) {
	onCores(t, 4)
	path, _, _ := manyBlocks(t)
	for message, leave := range map[string]func(){"out of cheese": func() { panic("out of cheese") }, "Goexit": runtime.Goexit} {
		format := file.Convert(file.Lines(), 0, func() func(file.Record[string]) (string, error) {
			return func(r file.Record[string]) (string, error) {
				if r.Line == 700 {
					leave()
				}
				return r.Value, nil
			}
		})
		wantError(t, read(t, format, path).err, message)
		topology := gale.New("test", quiet)
		galetest.Collect(topology, "records", txn.AddSpout(topology, "in", txn.NewMemoryStore(), file.Source([]string{path}, format), txn.BatchSize(5000)))
		wantError(t, topology.Run(t.Context()), message)
	}
}

// numbered is a type whose method is not safe for concurrent use.
type numbered struct{ n int }

var lastNumbered int

func (v *numbered) UnmarshalText([]byte) error {
	runtime.Gosched()
	lastNumbered++
	v.n = lastNumbered
	return nil
}

func TestATypesOwnMethodsAreCalledInOrder(t *testing.T) {
	onCores(t, 4)
	type row struct {
		V []numbered `csv:"-"`
		W numbered   `json:"-"`
	}
	jsonLines, csvLines := make([]string, 2000), []string{"w"}
	for i := range jsonLines {
		jsonLines[i], csvLines = fmt.Sprintf(`{"v":["%100d"]}`, i), append(csvLines, fmt.Sprintf("%0100d", i))
	}
	for text, format := range map[string]file.Format[row]{joined(jsonLines): file.JSONLines[row](), joined(csvLines): file.CSV[row]()} {
		lastNumbered = 0
		for i, r := range read(t, format, finished(t, inTemp(t, "in"), text)).clean(t) {
			if n := append(r.V, r.W)[0].n; n != i+1 {
				t.Fatalf("record %d was decoded as number %d", i+1, n)
			}
		}
	}
}
