package job_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/job"
)

// clickLines fills several blocks. Some lines are no JSON, some have a bad field, and some are late.
func clickLines() string {
	var text strings.Builder
	for i := range 1500 {
		at, n := time.Unix(1767225600+int64(i), 0).UTC(), fmt.Sprint(i)
		switch i % 400 {
		case 100:
			n = "oops"
		case 200:
			n = `"many"`
		case 300:
			at = at.Add(-time.Hour)
		}
		fmt.Fprintf(&text, `{"n":%s,"at":%q,"k":"é\t%d","d":%d.50,"ok":true,"rest":[%120d]}`+"\n", n, at.Format(time.RFC3339), i%3, i, i)
	}
	return text.String()
}

func TestParsingAheadChangesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const (
		fields = `format: json, fields: {n: int, at: time, k: text, d: decimal, ok: bool, rest: any, none: "int?"}`
		copied = "  out: {input: parsed, file: out.txt}\n"
		timed  = ", time: {field: at, lateness: 1m}"
		summed = "  sums: {input: parsed, window: {tumbling: 5m, by: k, sum: [n, d]}}\n  out: {input: sums, file: out.txt}\n"
	)
	for _, c := range []struct{ name, head, time, tail string }{
		{"at least once", atLeastOnce, "", copied}, {"exactly once", exactlyOnce, "", copied}, {"timed", exactlyOnce, timed, summed},
	} {
		t.Run(c.name, func(t *testing.T) {
			outcome := func(spouts string) string {
				inFolder(t, "in.txt", clickLines())
				var origins []string
				must(t, run(t, c.head+"spouts:\n"+spouts+c.tail).Letters(t.Context(), job.Selection{}, func(l job.Letter) { origins = append(origins, l.Origin) }))
				slices.Sort(origins)
				return fmt.Sprintln(origins) + content(t, "out.txt")
			}
			byBolt := "  in: {file: in.txt}\nbolts:\n  parsed: {input: %s, parse: {" + fields + "}" + c.time + "}\n"
			want := outcome(fmt.Sprintf(byBolt, "{from: in, grouping: global}")) // with a grouping the bolt does its own work
			contains(t, want, "in.txt:101", "in.txt:201", `"k":"é\t2"`)
			if outcome(fmt.Sprintf(byBolt, "in")) != want {
				t.Error("a parse bolt gives something else when its spout parses")
			}
			if outcome("  parsed: {file: {path: in.txt, "+fields+"}"+c.time+"}\nbolts:\n") != want {
				t.Error("a spout with fields gives something else than a parse bolt")
			}
		})
	}
}
