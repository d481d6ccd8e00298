package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale/bench/internal/work"
)

// Times are milliseconds since 1970.
const (
	firstMoment = 1_767_225_600_000
	minute      = 60_000
	disorder    = 20_000
	sessionGap  = 30 * minute
)

type click struct{ time, visitor, page, bytes int64 }

// makeClicks has a hundred clicks a second, on a thousand pages of which few get most.
// Some 5,000 visitors are there at a time, and one click in a hundred is by one of any earlier time.
func makeClicks(n int64) []click {
	random, clicks := rand.New(rand.NewPCG(1, 0)), make([]click, n)
	for i := range n {
		visitor := i/20 + random.Int64N(5000)
		if random.IntN(100) == 0 {
			visitor = random.Int64N(visitor + 1)
		}
		clicks[i] = click{firstMoment + 10*i - random.Int64N(disorder), visitor, int64(math.Pow(1000, random.Float64())), random.Int64N(50_000)}
	}
	return clicks
}

func timeText(millis int64) string {
	return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z")
}

// String is about 180 bytes of JSON.
func (c click) String() string {
	return fmt.Sprintf(`{"time":"%s","visitor":"v%d","page":"/p/%d","bytes":%d,"referrer":"https://example.com/s?q=%d","agent":"Mozilla/5.0 (X11; Linux x86_64)","status":200}`,
		timeText(c.time), c.visitor, c.page, c.bytes, c.bytes%1000)
}

// writeLines syncs the file, so that no contender's commit waits for it.
func writeLines[T any](path string, lines []T) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	for _, line := range lines {
		fmt.Fprintln(w, line)
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

func clickInput(query string, answer func([]click) work.Digest) jobInput {
	return func(dir string, n int64) (map[string]string, map[string]work.Digest, error) {
		clicks, path := makeClicks(n), filepath.Join(dir, "clicks.jsonl")
		return map[string]string{"input": path}, map[string]work.Digest{query: answer(clicks)}, writeLines(path, clicks)
	}
}

func pageTotals(clicks []click) (rows work.Digest) {
	totals := map[[2]int64][2]int64{}
	for _, c := range clicks {
		key := [2]int64{c.page, c.time / minute * minute}
		totals[key] = [2]int64{totals[key][0] + 1, totals[key][1] + c.bytes}
	}
	for key, total := range totals {
		rows.Add(key[0], key[1], total[0], total[1])
	}
	return rows
}

func sessionsOf(clicks []click) (rows work.Digest) {
	visits := map[int64][]int64{}
	for _, c := range clicks {
		visits[c.visitor] = append(visits[c.visitor], c.time)
	}
	for visitor, times := range visits {
		slices.Sort(times)
		first := 0
		for i, at := range times {
			if i == len(times)-1 || times[i+1]-at > sessionGap {
				rows.Add(visitor, times[first], at, int64(i+1-first))
				first = i + 1
			}
		}
	}
	return rows
}

func trendingPages(clicks []click) (rows work.Digest) {
	windows := map[int64]map[int64]int64{}
	for _, c := range clicks {
		for back := range int64(10) {
			start := (c.time/minute - back) * minute
			if windows[start] == nil {
				windows[start] = map[int64]int64{}
			}
			windows[start][c.page]++
		}
	}
	for start, counts := range windows {
		pages := slices.SortedFunc(maps.Keys(counts), func(a, b int64) int {
			return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(strconv.FormatInt(a, 10), strconv.FormatInt(b, 10)))
		})
		for i, page := range pages[:min(3, len(pages))] {
			rows.Add(start, int64(i+1), page, counts[page])
		}
	}
	return rows
}
