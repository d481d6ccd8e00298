package job_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/job"
)

func TestBoltsGetTheCoresWhereNothingDependsOnIt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	const (
		spout = "spouts:\n  in: {file: {path: in.txt, format: json, fields: {k: text, at: time}}, time: {field: at, lateness: 1m}}\nbolts:\n"
		kept  = "  kept: {input: in, filter: k != ''}\n"
		sums  = "  sums: {input: kept, aggregate: {by: k, count: n}}\n  save: {input: sums, sql: sums}\n"
		hours = "  hours: {input: kept, window: {tumbling: 1h, by: k, count: n}}\n  out: {input: hours, file: out.txt}\n"
	)
	inFolder(t, "in.txt", "")
	for _, c := range [][2]string{
		{exactlyOnce + spout + kept + sums, "kept=8 sums=4"},
		{exactlyOnce + spout + kept + hours, "hours=8 kept=8"},
		{exactlyOnce + spout + strings.Replace(sums, "kept", "in", 1), "sums=2"},
		{exactlyOnce + spout + kept + sums + "  copy: {input: kept, file: out.txt}\n", "sums=2"},
		{exactlyOnce + spout + kept + strings.Replace(sums, "count: n", "min: [at]", 1), ""},
		{exactlyOnce + spout + kept + "  rows: {input: kept, sql: rows}\n", ""},
		{exactlyOnce + spout + strings.Replace(kept, "in,", "{from: in, grouping: all},", 1) + sums, "sums=2"},
		{exactlyOnce + spout + strings.Replace(kept, "in,", "in, parallelism: 1,", 1) + hours, "hours=8"},
		{atLeastOnce + spout + kept + "  sums: {input: kept, aggregate: {by: k, count: n}}\n  out: {input: sums, file: out.txt}\n", ""},
	} {
		j, err := load(t, c[0])
		must(t, err)
		var spread []string
		for _, component := range j.Plan().Components {
			if len(component.Tasks) > 1 {
				spread = append(spread, fmt.Sprint(component.Name, "=", len(component.Tasks)))
			}
		}
		slices.Sort(spread)
		equal(t, strings.Join(spread, " "), c[1])
	}
}

func TestSpreadBoltsKeepTheOrderOfTheirLetters(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	inFolder(t, "in.txt", strings.Repeat(strings.Repeat("1\n", 19)+"x\n", 100))
	j := run(t, exactlyOnce+`dead_letters: dead.jsonl
spouts:
  in: {file: in.txt}
bolts:
  numbers: {input: in, map: {n: int(line)}}
  sums: {input: numbers, aggregate: {by: n, count: c}}
  save: {input: sums, sql: sums}
`)
	equal(t, query(t, j, "SELECT n, c FROM sums"), "1 1900")
	line := 0
	must(t, j.Letters(t.Context(), job.Selection{}, func(l job.Letter) {
		line += 20
		equal(t, l.Origin, fmt.Sprint("in.txt:", line))
	}))
	equal(t, fmt.Sprint(line), "2000")
}

func TestWordsAreThoseBetweenAnyWhiteSpace(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 2)), []string{"a", "word", "incomprehensible", " ", " ", " ", "\t", "\u00a0", "é", "\x01", "!"}
	var text strings.Builder
	for range 200 {
		for range random.IntN(30) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		text.WriteString("\n")
	}
	inFolder(t, "in.txt", text.String())
	run(t, atLeastOnce+"spouts:\n  in: {file: in.txt}\nbolts:\n  words: {input: in, split: line}\n  out: {input: words, file: {path: out.txt, format: lines}}\n")
	equal(t, content(t, "out.txt"), strings.Join(strings.Fields(text.String()), "\n")+"\n")
}
