package job_test

import (
	"strings"
	"testing"

	"github.com/gale/gale/job"
)

const traces = `spouts:
  log: {file: {path: in.log, format: lines, record_start: '^\d{4}-'}, batch_size: 1}
bolts:
  entries: {input: log, parallelism: 2, map: {line: 'replace(line, "\n", "|")', one: 1}}
  counts: {input: entries, aggregate: {by: line, sum: one}}
  save: {input: counts, sql: entries}
`

func TestStackTraces(t *testing.T) {
	inFolder(t)
	log := "2026-01 long\r\n" + strings.Repeat("at y\r\n", 20) + "2026-02 failed\r\nat x\r\n\r\nCaused by z\r\n\r\n2026-03 last\r\n"
	finishFile(t, "in.log", log)
	j := run(t, exactlyOnce+edited(traces, "format:", "max_record_size: 100, format:"))
	equal(t, query(t, j, "SELECT line FROM entries")+", "+refused(t, j), "2026-02 failed|at x||Caused by z; 2026-03 last, log in.log:1")

	finishFile(t, "in.log", log+"at w\r\n")
	j = run(t, exactlyOnce+traces)
	equal(t, query(t, j, "SELECT sum(one), max(length(line)) FROM entries")+", "+refused(t, j), "3 112, log in.log:28")
	contains(t, openLetters(t, j)[0].Cause, "the rest of the record above")
	equal(t, replay(t, j, job.Selection{}), "1 tried, 0 failed")
	equal(t, query(t, j, "SELECT line FROM entries WHERE line LIKE 'at%'"), "at w")
	refusal(t, exactlyOnce+edited(traces, `^\d{4}-`, `^\S`), "records that start at")
}

func TestContainerLogs(t *testing.T) {
	for name, log := range map[string]string{
		"cri": "2026-01-31T09:05:00Z stdout P 2026-01 caf\xc3\n2026-01-31T09:05:01Z stderr F 2026-02 oops\n2026-01-31T09:05:01Z stdout F \xa9\nnoise\n2026-01-31T09:05:01Z stderr F at x\n",
		"docker": `{"log":"2026-01 caf","stream":"stdout","time":"2026-01-31T09:05:00Z"}
{"log":"2026-02 oops\n","stream":"stderr","attrs":{"tag":"a"},"time":"2026-01-31T09:05:01Z"}
{"log":"\u00e9\n","stream":"stdout","time":"2026-01-31T09:05:01Z"}
noise
{"log":"at x\n","stream":"stderr","time":"2026-01-31T09:05:01Z"}
`} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, "in.log", log)
			j := run(t, atLeastOnce+`spouts: {log: {file: {path: in.log, format: container, record_start: '^\d'}}}
bolts: {out: {input: log, file: out.txt}}`)
			equal(t, sortedLines(t, "out.txt"), `{"line":"2026-01 café","stream":"stdout","time":"2026-01-31T09:05:00Z"}; {"line":"2026-02 oops\nat x","stream":"stderr","time":"2026-01-31T09:05:01Z"}`)
			equal(t, refused(t, j), "log in.log:4")
		})
	}
}

func TestMistakesInRecordsOfSeveralLines(t *testing.T) {
	for _, c := range [][3]string{
		{`^\d{4}-`, "^(", `job.yaml:5: spout "log": error parsing regexp`},
		{`^\d{4}-`, `^\d*`, "matches every line"},
		{"lines", "json, fields: line", "record_start is for the formats lines and container"},
		{"lines", "container, fields: line", "read line with a parse bolt"},
	} {
		_, err := load(t, edited(exactlyOnce+traces, c[0], c[1]))
		contains(t, err, c[2])
	}
}
