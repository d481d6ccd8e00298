package job_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/job"
)

func TestTrafficSample(t *testing.T) {
	j := runExample(t, "traffic", job.Set("db", filepath.Join(t.TempDir(), "traffic.db")))
	equal(t, query(t, j, "SELECT sum(requests), (SELECT count(*) FROM latency), (SELECT count(*) FROM top_pages) FROM visitors"), "40 12 10")
}

func TestTrafficAgreesWithSQL(t *testing.T) {
	const n, parts = 3000, 3
	text := content(t, "../examples/jobs/traffic.yaml")
	if lines := strings.Count(text, "\n"); lines > 50 {
		t.Errorf("the job has %d lines", lines)
	}
	inFolder(t)
	random, start := rand.New(rand.NewPCG(4, 4)), time.Date(2026, 1, 31, 20, 0, 0, 0, time.UTC)
	var rows []string
	var j *job.Job
	for part := range parts {
		var log strings.Builder
		for range n / parts {
			at := start.Add(time.Duration(10*len(rows)-random.IntN(80)) * time.Second)
			host, page, ms := fmt.Sprint("192.0.2.", random.IntN(250)), fmt.Sprint("/p", random.IntN(1+random.IntN(14))), 1+random.IntN(2000)
			fmt.Fprintf(&log, "%s - - [%s] \"GET %s?n=%d HTTP/1.1\" 200 5 \"-\" \"curl\" %.3f\n", host, at.In(time.FixedZone("", 3600)).Format("02/Jan/2006:15:04:05 -0700"), page, ms, float64(ms)/1000)
			rows = append(rows, fmt.Sprintf("(%d, %d, '%s', '%s', %d)", len(rows), at.Unix(), host, page, ms))
		}
		appendTo(t, "traffic.log", log.String())
		j = run(t, strings.ReplaceAll(text, "    input: requests", fmt.Sprintf("    parallelism: %d\n    input: requests", part+1)), job.Set("db", "test.db"))
	}
	execute(t, `CREATE TABLE log (line, at, host, page, ms); INSERT INTO log VALUES `+strings.Join(rows, ",")+`;
		CREATE TABLE timely AS SELECT *, at / 86400 * 86400 AS day FROM (SELECT *, max(at) OVER (ORDER BY line) AS newest FROM log) WHERE at >= newest - 60`)
	for _, q := range [][2]string{
		{`SELECT unixepoch(hour), visitors, requests FROM visitors`, `SELECT at / 3600 * 3600, count(DISTINCT host), count(*) FROM timely GROUP BY 1`},
		{`SELECT count(*) FROM dead_letters`, `SELECT count(*) FROM log WHERE line NOT IN (SELECT line FROM timely)`},
		{
			`SELECT unixepoch(day), place, page, requests FROM top_pages`,
			`SELECT * FROM (SELECT day, row_number() OVER (PARTITION BY day ORDER BY count(*) DESC, page) AS place, page, count(*) FROM timely GROUP BY day, page) WHERE place <= 10`,
		},
		{ // each p95 is within 1% of a value whose rank is next to 95% of the page's requests
			`SELECT DISTINCT r.day, r.page, requests FROM latency l JOIN
				(SELECT *, row_number() OVER (PARTITION BY day, page ORDER BY ms) AS rank FROM timely) r ON r.day = unixepoch(l.day) AND r.page = l.page
				WHERE abs(rank - 0.95 * requests) <= 1 AND abs(p95 * 1000.0 / ms - 1) <= 0.0105`,
			`SELECT day, page, count(*) FROM timely GROUP BY 1, 2`,
		},
	} {
		equal(t, query(t, j, q[0]), query(t, j, q[1]))
	}
}
