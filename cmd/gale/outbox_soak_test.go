//go:build soak && unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

// receiver fails a tenth of its calls, half of those after it has acted.
type receiver struct {
	t      *testing.T
	mu     sync.Mutex
	random *rand.Rand
	calls  int
	keys   map[string]string // by body, of any call
	bodies map[string]string // by key
	taken  map[string]bool
	latest map[string]string // each page's last minute
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	raw, err := io.ReadAll(request.Body)
	var alert struct{ Page, Minute string }
	if err != nil || json.Unmarshal(raw, &alert) != nil {
		return // the job was killed
	}
	time.Sleep(10 * time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	body, key, fate := string(raw), request.Header.Get("Idempotency-Key"), r.random.IntN(20)
	if r.calls++; key == "" || r.keys[body] != "" && r.keys[body] != key || r.bodies[key] != "" && r.bodies[key] != body {
		r.t.Errorf("%s came under %q, and before under %q; that key has had %s", body, key, r.keys[body], r.bodies[key])
	}
	if r.keys[body], r.bodies[key] = key, body; fate > 0 && !r.taken[body] {
		if alert.Minute < r.latest[alert.Page] {
			r.t.Errorf("%s came after %s", body, r.latest[alert.Page])
		}
		r.taken[body], r.latest[alert.Page] = true, alert.Minute
	}
	if fate < 2 {
		http.Error(w, request.RequestURI, http.StatusInternalServerError)
	}
}

func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls
}

func TestSoakAlertsArriveUnderOneKey(t *testing.T) {
	const pages, minutes, least = 30, 80, 4
	random, want := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	var input strings.Builder
	for m := range minutes {
		minute := time.Date(2026, 1, 1, 0, m, 0, 0, time.UTC)
		for page := range pages {
			clicks := 1 + random.IntN(9)
			for range clicks {
				fmt.Fprintf(&input, `{"page":"/p/%d","time":%q}`+"\n", page, minute.Add(time.Duration(random.IntN(60))*time.Second).Format(time.RFC3339))
			}
			if clicks >= least && m < minutes-2 { // the last two are open
				want[fmt.Sprintf(`{"page":"/p/%d","minute":%q,"clicks":%d}`, page, minute.Format(time.RFC3339), clicks)] = true
			}
		}
	}
	job, _ := filepath.Abs("../../examples/jobs/alerts.yaml")
	for name, database := range map[string]func(*testing.T) string{
		"sqlite": func(*testing.T) string { return "alerts.db" },
		"postgres": func(t *testing.T) string {
			return testservice.Own(t, testservice.StartPostgres, testservice.Config{}).Database(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := &receiver{t: t, random: rand.New(rand.NewPCG(2, 2)), keys: map[string]string{}, bodies: map[string]string{}, taken: map[string]bool{}, latest: map[string]string{}}
			server, folder, db := httptest.NewServer(r), t.TempDir(), database(t)
			defer server.Close()
			writeFile(t, filepath.Join(folder, "clicks.jsonl"), input.String())
			start := func() *process {
				return command(t, folder, "run", job, "--set", "input=clicks.jsonl", "--set", "db="+db, "--set", "hook="+server.URL+"/SECRET?t=SECRET", "--set", fmt.Sprint("least=", least)).start()
			}
			var shown string
			for range 15 {
				p, calls := start(), r.count()+1+random.IntN(100)
				p.until("calls", func() bool { return r.count() >= calls })
				p.signal(syscall.SIGKILL)
				shown += p.wantExit(137).stderr.String()
			}
			shown += start().wantExit(0).stderr.String()
			calls := r.count()
			start().wantExit(0)
			server.Close()
			for body := range want {
				if !r.taken[body] {
					t.Errorf("%s has not arrived", body)
				}
			}
			if len(r.keys) != len(want) || r.calls != calls || strings.Contains(shown, "SECRET") {
				t.Errorf("%d alerts, want %d; %d calls after the end; the runs showed:\n%s", len(r.keys), len(want), r.calls-calls, shown)
			}
			t.Logf("%d alerts took %d calls", len(want), calls)
		})
	}
}

const relayJob = `
name: relay
guarantee: exactly-once
state: ${db}
kafka: {brokers: "${brokers}"}
cluster: {session_timeout: 4s}
spouts:
  in: {kafka: {topics: "${in}", fields: [key, value]}, batch_interval: 20ms}
bolts:
  out: {input: in, kafka: {topic: "${out}", key: key, value: value}}
`

func TestSoakWorkersRelayExactlyOnce(t *testing.T) {
	const keys = 30
	c := kafkatest.At(t, testservice.Own(t, testservice.StartKafka, testservice.Config{}).Addr)
	db, in, out, folder := testservice.Own(t, testservice.StartPostgres, testservice.Config{}).Database(t), c.Topic(4), c.Topic(3), t.TempDir()
	writeFile(t, filepath.Join(folder, "job.yaml"), relayJob)
	start := func(job string) *process {
		return command(t, folder, "run", job, "--set", "db="+db, "--set", "brokers="+c.Brokers[0], "--set", "in="+in, "--set", "out="+out).start()
	}
	written := func() (n int64) {
		for _, end := range c.Ends(out) {
			n += end
		}
		return n
	}
	random, producer, sent := rand.New(rand.NewPCG(3, 3)), c.Client(), 0
	// feed goes on for a time, and until some worker has written.
	feed := func(d time.Duration) {
		end, before := time.Now().Add(d), written()
		kafkatest.Until(t, "records", func() bool {
			for range 50 {
				producer.Produce(t.Context(), &kgo.Record{Topic: in, Key: fmt.Append(nil, sent%keys), Value: fmt.Append(nil, sent)}, nil)
				sent++
			}
			time.Sleep(20 * time.Millisecond)
			return time.Now().After(end) && written() > before
		})
	}
	// One process is killed, and workers inherit its outbox.
	writeFile(t, filepath.Join(folder, "alone.yaml"), strings.Replace(relayJob, "cluster:", "#", 1))
	for range 4 {
		alone := start("alone.yaml")
		feed(0)
		alone.signal(syscall.SIGKILL)
		alone.wantExit(137)
	}
	workers := []*process{start("job.yaml"), start("job.yaml"), start("job.yaml")}
	for round := range 8 {
		feed(3 * time.Second)
		if i := random.IntN(len(workers)); round%3 == 2 {
			workers[i].signal(syscall.SIGSTOP)
			time.Sleep(7 * time.Second)
			workers[i].signal(syscall.SIGCONT)
		} else {
			workers[i].signal(syscall.SIGKILL)
			workers[i].wantExit(137)
			workers[i] = start("job.yaml")
		}
	}
	if err := producer.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	kafkatest.Until(t, "all records", func() bool { time.Sleep(time.Second); return len(c.Records(out)) >= sent })
	for _, p := range workers {
		p.signal(syscall.SIGTERM)
		p.wantExit(0)
	}
	records, seen := c.Records(out), make([]int, keys)
	for _, r := range records {
		n, _ := strconv.Atoi(string(r.Value))
		if key := n % keys; n != seen[key]*keys+key {
			t.Fatalf("key %d has %d after %d records", key, n, seen[key])
		}
		seen[n%keys]++
	}
	if t.Logf("%d records", sent); len(records) != sent {
		t.Errorf("got %d records", len(records))
	}
}
