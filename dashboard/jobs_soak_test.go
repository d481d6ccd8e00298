//go:build soak && unix

package dashboard

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

// Each figure here is compared with what the test has written, or has counted in the outside system.

var guarantees = []string{"guarantee: exactly-once\nstate: state.db\n", "guarantee: at-least-once\n"}

func checkFileJob(b browser, program string) {
	s := newSite(b, program, "name: copy\n"+guarantees[0]+`spouts:
  in: {file: {path: in.jsonl, follow: true}}
bolts:
  check: {input: in, parse: {format: json, fields: {amount: int}}}
  save: {input: check, file: out.jsonl}
`)
	s.run()
	s.open()
	s.shows("#stuck", "waits for input that is not there", "in.jsonl")
	s.until(`!$(".finding.fine") && $("#lag b").textContent === "–"`)
	want(s.T, "gale_missing_inputs", s.metric("gale_missing_inputs", ""), 1)

	const row = `{"amount":12345}` + "\n"
	s.write("in.jsonl", strings.Repeat(row, 100))
	for i := range 16 {
		s.write("in.jsonl", fmt.Sprintf(`{"amount":"x%d"}`+"\n"+`{"other":1}`+"\n", i))
	}
	s.wantAcked("in", 132)
	s.wantAcked("save", s.lines("out.jsonl"))
	want(s.T, "rows written", s.lines("out.jsonl"), 100)
	s.until(`$(".finding.fine") && $$(".node").length === 3 && $("#failures b").textContent === "32"`)
	want(s.T, "a helper in the metrics", strings.Contains(s.get("metrics"), "/coordinator") || strings.Contains(s.get("metrics"), "/dead-letters"), false)
	s.wantLetters(32)

	s.press("Pause")
	s.write("in.jsonl", strings.Repeat(row, 10_000))
	s.wantLag("lag_bytes", 10_000*len(row), "170 kB")
	s.open()
	s.until(`$("#state").textContent === "paused"`)
	s.until(`$("#throughput b").textContent === "0/s"`)
	s.save("file-paused")
	s.press("Resume")
	s.wantLag("lag_bytes", 0, "0 B")
	s.wantAcked("save", 10_100)

	s.kill()
	s.shows("#alert", "The job has gone")
	s.run()
	s.until(`$("#alert").textContent === "" && $("#state").textContent === "running" && $("#failures b").textContent === "0"`)
	s.wantLetters(32)
	_, all := s.component("")
	s.must(os.Remove(filepath.Join(s.folder, "in.jsonl")))
	s.shows("#stuck", "waits for input that is not there", "in.jsonl")
	s.kill()
	s.write("in.jsonl", "")
	for _, g := range all.OpenLetters.Groups {
		want(s.T, "who refused them", g.Component, "check")
		for command, says := range map[string]string{g.List: "16 open letters", g.Replay: "Replayed 16 letters"} {
			if out := s.shell(command); !strings.Contains(out, says) {
				s.Errorf("%s: %s", command, out)
			}
		}
	}
}

func checkFiniteJob(b browser, program string) {
	s := newSite(b, program, "name: slow\n"+guarantees[1]+`spouts:
  in: {file: in.txt}
bolts:
  save: {input: in, file: {path: "-", format: lines}}
`)
	// The sink is a pipe, so the test sets the pace.
	s.write("in.txt", strings.Repeat(strings.Repeat("x", 99)+"\n", 5000))
	pipe, stdout, err := os.Pipe()
	s.must(err)
	defer pipe.Close()
	s.stdout = stdout
	s.run()
	s.must(stdout.Close())
	s.open()
	s.shows("#state", "running")
	_, err = io.Copy(io.Discard, pipe)
	s.must(err)
	s.must(s.process.Wait())
	time.Sleep(4 * time.Second) // in which a page takes a silent job to have gone
	s.until(`$("#state").textContent === "finished" && $("#alert").textContent === "" && $("#uptime").textContent.includes("100% of the input")`)
	s.shows("#components", "5,000")
	s.save("finished")
}

// checkStream gives a running job 300 records, and 450 more in a pause.
func checkStream(s *site, add func(from, to int)) {
	add(0, 300)
	s.wantAcked("in", 300)
	s.wantLag("lag", 0, "0")
	s.press("Pause")
	add(300, 750)
	s.wantLag("lag", 450, "450")
	s.press("Resume")
	s.wantLag("lag", 0, "0")
	s.wantAcked("in", 750)
	s.wantAcked("save", s.lines("out.jsonl"))
	want(s.T, "rows written", s.lines("out.jsonl"), 750)
	s.kill()
}

const saving = "\nbolts:\n  save: {input: in, file: out.jsonl}\n"

func checkKafkaJobs(b browser, program string) {
	c := kafkatest.At(b.T, testservice.Own(b.T, testservice.StartKafka, testservice.Config{}).Addr)
	for _, guarantee := range guarantees {
		topic := c.Topic(3)
		s := newSite(b, program, "name: topic\n"+guarantee+"kafka: "+c.Brokers[0]+"\nspouts:\n  in: {kafka: "+topic+"}"+saving)
		s.run()
		s.open()
		checkStream(s, func(from, to int) { c.Produce(kafkatest.Numbers(topic, 3, from, to)...) })
	}
}

func checkRedisJobs(b browser, program string) {
	server := testservice.Own(b.T, testservice.StartRedis, testservice.Config{})
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	defer client.Close()
	for i, guarantee := range guarantees {
		stream := fmt.Sprint("numbers", i)
		s := newSite(b, program, fmt.Sprintf("name: stream\n%sspouts:\n  in: {redis: {url: %q, streams: %s, fields: {n: int}}}%s", guarantee, server.URL(), stream, saving))
		s.run()
		s.open()
		s.shows("#stuck", "waits for input that is not there", "redis stream "+stream)
		checkStream(s, func(from, to int) {
			for n := from; n < to; n++ {
				s.must(client.XAdd(s.Context(), &goredis.XAddArgs{Stream: stream, Values: []any{"n", n}}).Err())
			}
		})
	}
}

type window struct {
	page string
	end  time.Time
}

// clickLog writes one server's clicks, and works out what gale should say of them.
type clickLog struct {
	name    string
	newest  time.Time
	late    []time.Duration
	windows map[window]bool
}

func (l *clickLog) write(s *site, random *rand.Rand, n int) {
	var text strings.Builder
	for range n {
		l.newest = l.newest.Add(time.Second)
		page := fmt.Sprint("/docs/", int(random.ExpFloat64()*5))
		l.windows[window{page, l.newest.Truncate(time.Hour).Add(time.Hour)}] = true
		fmt.Fprintf(&text, `{"time":%q,"page":%q}`+"\n", l.newest.Format(time.RFC3339), page)
		if random.IntN(400) == 0 {
			by := time.Minute + time.Duration(1+random.ExpFloat64()*200)*time.Second
			l.late = append(l.late, by)
			fmt.Fprintf(&text, `{"time":%q,"page":"/"}`+"\n", l.newest.Add(-by).Format(time.RFC3339))
		}
	}
	s.write(l.name, text.String())
}

func checkWindowedJob(b browser, program string) {
	url := testservice.Own(b.T, testservice.StartPostgres, testservice.Config{}).Database(b.T)
	var up atomic.Bool
	var received atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if up.Load() {
			received.Add(1)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer receiver.Close()
	s := newSite(b, program, "name: clicks\nguarantee: exactly-once\nstate: "+url+`
spouts:
  in:
    file: {path: "*.log", format: json, fields: {time: time, page: text}, follow: true}
    time: {field: time, lateness: 1m}
bolts:
  hours: {input: in, window: {tumbling: 1h, start: hour, by: page, count: clicks}}
  save: {input: hours, sql: {table: hourly, fields: [hour, page, clicks]}}
  post: {input: hours, http: {url: "`+receiver.URL+`"}}
`)
	db, err := pgx.Connect(s.Context(), url)
	s.must(err)
	defer db.Close(s.Context())
	count := func(query string) (n int) {
		s.must(db.QueryRow(s.Context(), query).Scan(&n))
		return n
	}
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now().UTC().Add(-6*time.Hour).Truncate(time.Hour)
	windows := map[window]bool{}
	east, west := &clickLog{name: "east.log", newest: start, windows: windows}, &clickLog{name: "west.log", newest: start, windows: windows}
	east.write(s, random, 1000)
	west.write(s, random, 1000)
	s.run()
	s.open()
	for range 28 {
		east.write(s, random, 400+random.IntN(300))
		west.write(s, random, 300+random.IntN(200))
		time.Sleep(time.Second)
	}
	s.save("windows-running")
	read, late := s.lines(east.name)+s.lines(west.name), append(east.late, west.late...)
	s.wantAcked("in", read)
	s.wantAcked("hours", read-len(late))
	s.wantAcked("save", count("SELECT count(*) FROM hourly"))
	s.wantLetters(count("SELECT count(*) FROM dead_letters"))

	watermark := west.newest.Add(-time.Minute)
	closes := watermark.Truncate(time.Hour).Add(time.Hour)
	s.shows("#time", watermark.Format(time.DateTime), "west.log of “in”", fmt.Sprint("Late records", len(late)), closes.Add(time.Minute).Format(time.DateTime))
	want(s.T, "gale_watermark_seconds", s.metric("gale_watermark_seconds", ""), float64(watermark.Unix()))
	want(s.T, "gale_late_records_total", s.metric("gale_late_records_total", ""), float64(len(late)))
	in, _ := s.component("in")
	for _, step := range in.Lanes[0].Time.Lateness[0].Steps {
		var saved int64
		for _, by := range late {
			if by.Seconds() <= step.Lateness {
				saved++
			}
		}
		want(s.T, fmt.Sprint("saved by ", step.Lateness, " s"), step.Records, saved)
	}

	closed := count("SELECT count(*) FROM hourly")
	pages := map[string]bool{}
	for w := range windows {
		pages[w.page] = pages[w.page] || w.end.After(watermark)
	}
	maps.DeleteFunc(pages, func(_ string, open bool) bool { return !open })
	s.shows("#keyed", fmt.Sprint("Keys", len(pages), "Stored"), fmt.Sprint("Open windows", len(windows)-closed, "Timers"), "Records lately/docs/0")
	want(s.T, "gale_open_windows", s.metric("gale_open_windows", ""), float64(len(windows)-closed))
	s.shows("#outbox", fmt.Sprint("Backlog", closed, " "), "Delivery fails", "503")
	want(s.T, "gale_outbox_backlog", s.metric("gale_outbox_backlog", ""), float64(closed))
	up.Store(true)
	s.shows("#outbox", "Backlog0", fmt.Sprint("Delivered", closed), "has worked since")
	want(s.T, "requests received", received.Load(), int64(closed))

	// A blocked commit stops the reading, and not the lag.
	lock, err := db.Begin(s.Context())
	s.must(err)
	_, err = lock.Exec(s.Context(), "LOCK TABLE hourly, dead_letters")
	s.must(err)
	bad := strings.Repeat("x", 99) + "\n"
	for range 10 {
		s.write(west.name, strings.Repeat(bad, 10))
		time.Sleep(400 * time.Millisecond)
	}
	s.wantLag("lag_bytes", 100*len(bad), "10 kB")
	s.shows("#time", "has not committed")
	s.until(`$("#batches .tag.problem") && $("#stuck .finding.problem")`)
	s.save("windows-blocked")
	s.must(lock.Rollback(s.Context()))
	s.wantLag("lag_bytes", 0, "0 B")
	s.wantLetters(len(late) + 100)
}
