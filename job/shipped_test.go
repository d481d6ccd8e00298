package job_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
)

// sample is seeded input for the shipped jobs, as lines and as rows of tables of the same names.
type sample struct {
	db    *sql.DB
	lines map[string][]string
}

// newSample makes about n clicks, and as many orders and payments together. Most are up
// to a minute out of order, some are late, and a few are unreadable.
func newSample(t *testing.T, n int) sample {
	opened, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "sample.db"))
	must(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	s, random := sample{opened.SQL(), map[string][]string{}}, rand.New(rand.NewPCG(17, uint64(n)))
	tx, err := s.db.Begin()
	must(t, err)
	for _, table := range []string{"clicks", "orders", "payments"} {
		_, err = tx.Exec(`CREATE TABLE ` + table + ` (line INTEGER PRIMARY KEY, ms INTEGER, a, b);
			CREATE VIEW timely_` + table + ` AS SELECT ms, a, b FROM (SELECT *, max(ms) OVER (ORDER BY line) AS newest FROM ` + table + `) WHERE ms >= newest - 60000`)
		must(t, err)
	}
	add := func(table, format string, ms int64, a, b any) {
		line, stored := fmt.Sprintf(format+`,"time":%q,"more":[1]}`, a, b, time.UnixMilli(ms).UTC().Format(time.RFC3339Nano)), any(ms)
		if random.IntN(300) == 0 {
			line, stored = strings.Replace(line, `"time"`, `"when"`, 1), nil
		}
		s.lines[table] = append(s.lines[table], line+"\n")
		_, err := tx.Exec(`INSERT INTO `+table+` VALUES (NULL, $1, $2, $3)`, stored, a, b)
		must(t, err)
	}
	start, step := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), max(4*3600_000/int64(n), 100)
	// Whole seconds meet the bounds of windows, gaps and joins.
	near := func(i int) int64 {
		return start + (int64(i)*step/1000-random.Int64N(64))*1000 + random.Int64N(4)/3
	}
	const firstOrder = 1<<53 + 1
	var ordered []int64
	for i := range n {
		add("clicks", `{"bytes":512,"visitor":%q,"page":%q`, near(i), fmt.Sprint("v", random.IntN(int(1200_000/step))), []string{"/", "/a", "/B", "/é", "/a,b", "/z"}[random.IntN(6)])
		if i%2 == 0 {
			ordered = append(ordered, near(i))
			add("orders", `{"order":%d,"account":%q`, ordered[i/2], firstOrder+i/2, fmt.Sprint("a", random.IntN(20)))
			continue
		}
		order, at := max(i/2-random.IntN(int(350_000/step)), 0), near(i)
		for _, bound := range []int64{ordered[order], ordered[order] + 600_000} {
			if at-bound < 20_000 && bound-at < 5_000 {
				at = bound + random.Int64N(3) - 1
			}
		}
		add("payments", `{"order":%d,"amount":%d`, at, firstOrder+order, random.IntN(5000))
	}
	must(t, tx.Commit())
	return s
}

// shippedJobs has, for each job, the sample's tables by its variables, and pairs of queries that must agree: of its results, and of the sample.
var shippedJobs = map[string]struct {
	inputs  map[string]string
	queries [][2]string
}{
	"pages": {map[string]string{"input": "clicks"}, [][2]string{{
		`SELECT minute, page, clicks, bytes FROM pages`,
		`SELECT strftime('%Y-%m-%dT%H:%M:00Z', ms / 1000, 'unixepoch'), b, count(*), 512 * count(*) FROM clicks WHERE ms NOT NULL GROUP BY 1, 2`,
	}}},
	"sessions": {map[string]string{"input": "clicks"}, [][2]string{{
		`SELECT visitor, MS(first_click), MS(last_click), clicks FROM sessions`,
		`WITH marked AS (SELECT a, ms, coalesce(ms - lag(ms) OVER (PARTITION BY a ORDER BY ms) > 1800000, 1) AS opens FROM timely_clicks),
		numbered AS (SELECT a, ms, sum(opens) OVER (PARTITION BY a ORDER BY ms) AS session FROM marked)
		SELECT a, min(ms), max(ms), count(*) FROM numbered GROUP BY a, session`,
	}, {`SELECT count(*) FROM dead_letters`, `SELECT (SELECT count(*) FROM clicks) - (SELECT count(*) FROM timely_clicks)`}}},
	"trending": {map[string]string{"input": "clicks"}, [][2]string{{
		`SELECT MS(window_start), place, page, clicks FROM trending`,
		`WITH back(n) AS (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)),
		minutes AS (SELECT ms / 60000 AS minute, b, count(*) AS clicks FROM timely_clicks GROUP BY 1, 2),
		counts AS (SELECT (minute - n) * 60000 AS start, b, sum(clicks) AS clicks FROM minutes, back GROUP BY 1, 2)
		SELECT * FROM (SELECT start, row_number() OVER (PARTITION BY start ORDER BY clicks DESC, b) AS place, b, clicks FROM counts) WHERE place <= 3`,
	}}},
	"payments": {map[string]string{"orders": "orders", "payments": "payments"}, [][2]string{{
		`SELECT account, total FROM balances`,
		`SELECT o.b, sum(p.b) FROM timely_orders o JOIN timely_payments p ON o.a = p.a AND p.ms - o.ms BETWEEN 0 AND 600000 GROUP BY 1`,
	}, {
		`SELECT "order" FROM unpaid`,
		`SELECT o.a FROM timely_orders o LEFT JOIN timely_payments p ON o.a = p.a AND p.ms - o.ms BETWEEN 0 AND 600000 WHERE p.a IS NULL`,
	}}},
}

// shippedRun is one of the shipped jobs, in the working directory, which holds its input.
type shippedRun struct {
	sample
	name, text, db string
}

// eachShippedJob calls f with each job, and with the function that compares its tables with the sample's.
func eachShippedJob(t *testing.T, n int, f func(t *testing.T, r shippedRun, compare func(*testing.T, shippedRun))) {
	s := newSample(t, n)
	for name, shipped := range shippedJobs {
		t.Run(name, func(t *testing.T) {
			text := content(t, "../examples/jobs/"+name+".yaml")
			if lines := strings.Count(text, "\n"); lines > 50 {
				t.Errorf("the job has %d lines", lines)
			}
			var want []string
			for _, q := range shipped.queries {
				want = append(want, rowsIn(t, s.db, q[1]))
			}
			f(t, shippedRun{s, name, text, "test.db"}, func(t *testing.T, r shippedRun) {
				j, err := load(t, r.text, r.options()...)
				must(t, err)
				ms := `CAST(round(unixepoch($1, 'subsec') * 1000) AS INTEGER)`
				if strings.Contains(r.db, "://") {
					ms = `CAST(extract(epoch FROM $1) * 1000 AS bigint)`
				}
				for i, q := range shipped.queries {
					if got := query(t, j, regexp.MustCompile(`MS\((\w+)\)`).ReplaceAllString(q[0], ms)); got != want[i] || len(got) < 1 {
						t.Errorf("%s\ngot  %d bytes: %.600s\nwant %d bytes: %.600s", q[0], len(got), got, len(want[i]), want[i])
					}
				}
			})
		})
	}
}

func (r shippedRun) variables() map[string]string {
	variables := map[string]string{"db": r.db}
	for variable, table := range shippedJobs[r.name].inputs {
		variables[variable] = table + ".jsonl"
	}
	return variables
}

func (r shippedRun) options() (options []job.Option) {
	for name, value := range r.variables() {
		options = append(options, job.Set(name, value))
	}
	return options
}

// feed appends one of some parts of the input. The inputs are cut at different times.
func (r shippedRun) feed(t *testing.T, part, parts int) {
	for _, table := range shippedJobs[r.name].inputs {
		lines := r.lines[table]
		cut := func(part int) int {
			if table == "payments" && part%parts != 0 {
				return len(lines) * (4*part + part%2*2 - 1) / (4 * parts)
			}
			return len(lines) * part / parts
		}
		appendTo(t, table+".jsonl", strings.Join(lines[cut(part):cut(part+1)], ""))
	}
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(t, err)
	_, err = f.WriteString(text)
	must(t, err)
	must(t, f.Close())
}

// tuned returns the job with a parallelism for each bolt, and a batch size for each spout.
func (r shippedRun) tuned(tasks, batch int) string {
	text := regexp.MustCompile(`(?m)^    (input|join):`).ReplaceAllString(r.text, fmt.Sprintf("    parallelism: %d\n$0", tasks))
	return strings.ReplaceAll(text, "    file:\n", fmt.Sprintf("    parallelism: %d\n    batch_size: %d\n    file:\n", tasks, batch))
}

func testShippedJobs(t *testing.T, n int, postgres func(*testing.T) string) {
	eachShippedJob(t, n, func(t *testing.T, r shippedRun, compare func(*testing.T, shippedRun)) {
		t.Run("in one run", func(t *testing.T) {
			inFolder(t)
			r.feed(t, 0, 1)
			run(t, r.text, r.options()...)
			compare(t, r)
		})
		inParts := func(t *testing.T, r shippedRun) {
			inFolder(t)
			for part, tasks := range []int{3, 1, 4} {
				r.feed(t, part, 3)
				run(t, r.tuned(tasks, n/(7+tasks)), r.options()...)
			}
			run(t, r.text, r.options()...)
			compare(t, r)
		}
		t.Run("in several runs at other parallelisms", func(t *testing.T) { inParts(t, r) })
		t.Run("the same on PostgreSQL", func(t *testing.T) {
			r := r
			r.db = postgres(t)
			inParts(t, r)
		})
	})
}

func postgresURL(t *testing.T) string {
	return testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t)
}

func TestShippedJobsAgreeWithSQL(t *testing.T) { testShippedJobs(t, 2000, postgresURL) }
