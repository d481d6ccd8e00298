package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/job"
)

const recordRate metric = "M records/s"

func init() {
	register(suite{
		name:    "parse-json",
		about:   "a job that counts JSON clicks of 180 bytes by page and minute, and a plain loop that does so with encoding/json",
		prepare: prepareClicks,
		targets: []target{{metric: cpuSeconds, of: "job", to: "encoding/json", atMost: 1}},
	})
	register(suite{
		name:    "parse-growth",
		about:   "a CSV job with ten times the columns, and ten times the stray quotes",
		prepare: prepareParseGrowth,
		targets: []target{
			{metric: cpuSeconds, of: "columns x10", to: "columns", atMost: 12},
			{metric: cpuSeconds, of: "stray quotes x10", to: "stray quotes", atMost: 12},
		},
	})
}

// countingJob reads input with a spout's settings, and must count want records by an aggregate's.
func countingJob(env *environment, name, input, spout, aggregate string, records, want int64) (contender, error) {
	path := filepath.Join(env.dir, name+".txt")
	return contender{name, func(ctx context.Context, s *sample) error {
		dir, err := os.MkdirTemp(env.dir, "job")
		if err != nil {
			return err
		}
		text := fmt.Sprintf(`name: parse
guarantee: exactly-once
state: state.db
spouts:
  in: {file: {path: %q, %s}}
bolts:
  counts: {input: in, aggregate: {count: n, %s}}
  save: {input: counts, sql: counts}
`, path, spout, aggregate)
		if err := os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(text), 0o600); err != nil {
			return err
		}
		return s.measure(recordRate, records, func() error {
			j, err := job.Load(filepath.Join(dir, "job.yaml"), job.Logger(slog.New(slog.DiscardHandler)))
			if err != nil {
				return err
			}
			return j.Run(ctx)
		}, func() error {
			db, err := sqlite.Open(ctx, filepath.Join(dir, "state.db"), sqlite.ReadOnly())
			if err != nil {
				return err
			}
			defer db.Close()
			var got int64
			if err = db.SQL().QueryRowContext(ctx, "SELECT sum(n) FROM counts").Scan(&got); err == nil && got != want {
				err = fmt.Errorf("%d records were counted, want %d", got, want)
			}
			return err
		})
	}}, os.WriteFile(path, []byte(input), 0o600)
}

func prepareClicks(_ context.Context, env *environment) ([]contender, error) {
	var input strings.Builder
	var clicks int64
	for start := time.Date(2026, 3, 3, 0, 0, 0, 0, time.UTC); int64(input.Len()) < 2*env.text.bytes; clicks++ {
		fmt.Fprintf(&input, `{"id":%d,"user":"user-%05d","page":"/products/item-%d","at":%q,"referer":"https://example.com/search?q=shoes","agent":"Mozilla/5.0 (X11)","ms":%d}`+"\n",
			clicks, clicks*7919%100000, clicks*31%100, start.Add(time.Duration(clicks)*10*time.Millisecond).Format("2006-01-02T15:04:05.000Z"), clicks%500)
	}
	counting, err := countingJob(env, "job", input.String(), "format: json, fields: {page: text, at: time}", "by: page, bucket: {field: at, every: 1m}", clicks, clicks)
	loop := contender{"encoding/json", func(_ context.Context, s *sample) error {
		type click struct {
			Page string    `json:"page"`
			At   time.Time `json:"at"`
		}
		counts := map[click]int64{}
		return s.measure(recordRate, clicks, func() error {
			for line := range strings.Lines(input.String()) {
				var c click
				if err := json.Unmarshal([]byte(line), &c); err != nil {
					return err
				}
				c.At = c.At.Truncate(time.Minute)
				counts[c]++
			}
			return nil
		}, func() error {
			left := clicks
			for _, n := range counts {
				left -= n
			}
			if left != 0 {
				return fmt.Errorf("%d clicks were not counted", left)
			}
			return nil
		})
	}}
	return []contender{loop, counting}, err
}

func prepareParseGrowth(_ context.Context, env *environment) (contenders []contender, err error) {
	for _, size := range []struct {
		suffix string
		n      int64
	}{{"", min(env.text.bytes/5000, 1000)}, {" x10", 10 * min(env.text.bytes/5000, 1000)}} {
		names := make([]string, size.n)
		for i := range names {
			names[i] = fmt.Sprint("c", i)
		}
		columns, err := countingJob(env, "columns"+size.suffix, strings.Join(names, ",")+"\n"+strings.Repeat("1,", len(names)-1)+"1\n",
			"format: csv, fields: {"+strings.Join(names, ": int, ")+": int}", "by: c0", 1, 1)
		if err != nil {
			return nil, err
		}
		// Each bad row opens a quote again. The good ones keep the run from failing as one of mostly dead letters.
		bad := 4 * size.n
		quotes, err := countingJob(env, "stray quotes"+size.suffix, "k,v\n"+strings.Repeat("a,1\n", int(10*bad))+strings.Repeat(`a","b,1`+"\n", int(bad)),
			"format: csv, fields: {k: text, v: int}", "by: k", 11*bad, 10*bad)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, columns, quotes)
	}
	return contenders, nil
}
