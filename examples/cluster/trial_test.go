//go:build soak && unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

const (
	partitions = 12
	session    = 4 * time.Second
	groups     = 6 // one for each shape's source, and one for each crossing
	patience   = 4 * time.Minute
)

// trial runs the four shapes side by side on one input that never rests.
type trial struct {
	*testing.T
	began    time.Time
	broker   *testservice.Kafka
	database *testservice.Postgres
	kafka    *kafkatest.Cluster
	lines    string
	urls     map[string]string
	logs     string
	journals string

	machines []machine // those running
	workers  map[int]*process

	stopFeeding func()
	mu          sync.Mutex
	counts      map[string]int64 // of the words that the broker has confirmed
	ids         map[string]bool
	results     map[string]int // how often each id was read from the results topic
	journal     journal
}

// machine has one worker of each shape.
type machine []*process

type process struct {
	*exec.Cmd
	log    string
	exited chan struct{}
	ended  time.Time
	frozen [][2]time.Time
}

func newTrial(t *testing.T, seed uint64) *trial {
	r := &trial{
		T: t, broker: testservice.Own(t, testservice.StartKafka, testservice.Config{}), database: testservice.Own(t, testservice.StartPostgres, testservice.Config{}),
		began: time.Now(), logs: t.TempDir(), journals: t.TempDir(), workers: map[int]*process{},
		counts: map[string]int64{}, ids: map[string]bool{}, results: map[string]int{},
	}
	r.kafka = kafkatest.At(t, r.broker.Addr)
	r.lines = r.kafka.Topic(partitions)
	r.urls = map[string]string{intoPostgres: r.database.Database(t), crossing: r.database.Database(t)}
	_, err := r.kafka.Admin.CreateTopic(t.Context(), 3, 1, nil, resultsTopic)
	r.must(err)

	var helpers sync.WaitGroup
	t.Cleanup(helpers.Wait)
	reader := r.kafka.Client(kgo.ConsumeTopics(resultsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	helpers.Go(func() { r.readResults(reader) })
	feeding, stop := context.WithCancel(t.Context())
	writer, fed := r.kafka.Client(), make(chan struct{})
	helpers.Go(func() { defer close(fed); r.feed(feeding, writer, rand.New(rand.NewPCG(seed, 1))) })
	r.stopFeeding = func() { stop(); <-fed }
	return r
}

func (r *trial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *trial) feed(feeding context.Context, client *kgo.Client, random *rand.Rand) {
	zipf := rand.NewZipf(random, 1.2, 4, 500)
	for n := 0; backoff.Sleep(feeding, 150*time.Millisecond) == nil; {
		var records []*kgo.Record
		for range 1 + random.IntN(20) {
			var line []byte
			for range random.IntN(8) {
				line = fmt.Appendf(line, "w%d ", zipf.Uint64())
			}
			n++
			records = append(records, &kgo.Record{Topic: r.lines, Partition: random.Int32N(partitions), Key: fmt.Append(nil, n), Value: line})
		}
		if err := client.ProduceSync(r.Context(), records...).FirstErr(); err != nil {
			if r.Context().Err() == nil {
				r.Errorf("feeding: %v", err)
			}
			return
		}
		r.mu.Lock()
		for _, record := range records {
			for i, word := range strings.Fields(string(record.Value)) {
				r.counts[word]++
				r.ids[fmt.Sprintf("%s.%d", record.Key, i)] = true
			}
		}
		r.mu.Unlock()
	}
}

func (r *trial) readResults(client *kgo.Client) {
	for r.Context().Err() == nil {
		fetches := client.PollFetches(r.Context())
		r.mu.Lock()
		for record := range fetches.RecordsAll() {
			r.results[string(record.Value)]++
		}
		r.mu.Unlock()
	}
}

func (r *trial) step(what string) { r.Logf("%5.1fs %s", time.Since(r.began).Seconds(), what) }

// until waits for a condition that says what is missing, or "". No worker may end meanwhile.
func (r *trial) until(missing func() string) {
	r.Helper()
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		for _, p := range slices.Concat(r.machines...) {
			select {
			case <-p.exited:
				r.Fatalf("a worker ended by itself, %v", p.ProcessState)
			default:
			}
		}
		if what := missing(); what == "" {
			return
		} else if time.Since(start) > patience {
			r.Fatalf("after %v: %s", patience, what)
		}
	}
}

func (r *trial) start() {
	r.step("start a machine")
	var m machine
	for _, shape := range shapes {
		p := &process{log: filepath.Join(r.logs, fmt.Sprint(shape, "-", len(r.workers))), exited: make(chan struct{})}
		p.Cmd = exec.Command(os.Args[0], "-brokers", r.broker.Addr, "-topic", r.lines, "-group", shape, "-db", r.urls[shape], "-session-timeout", session.String())
		log, err := os.Create(p.log)
		r.must(err)
		p.Env, p.Stderr = append(os.Environ(), shapeVariable+"="+shape, journalVariable+"="+r.journals, "GORACE=halt_on_error=1"), log
		_, err = p.StdinPipe()
		r.must(err)
		r.must(p.Start())
		r.must(log.Close())
		go func() { _ = p.Wait(); p.ended = time.Now(); close(p.exited) }()
		r.Cleanup(func() {
			_ = p.Process.Kill() // it has usually ended
			if <-p.exited; r.Failed() {
				text := p.output()
				r.Logf("%s, %v:\n%s", filepath.Base(p.log), p.ProcessState, text[max(len(text)-2500, 0):])
			}
		})
		m, r.workers[p.Process.Pid] = append(m, p), p
	}
	r.machines = append(r.machines, m)
}

func (p *process) output() []byte {
	text, _ := os.ReadFile(p.log)
	return text
}

func (r *trial) signal(m machine, signal syscall.Signal) {
	for _, p := range m {
		r.must(p.Process.Signal(signal))
	}
}

// end sends a machine's workers a signal, and waits for them. After SIGTERM they must exit cleanly.
func (r *trial) end(i int, signal syscall.Signal) {
	r.step(fmt.Sprintf("machine %d of %d is %v", i+1, len(r.machines), signal))
	m := r.machines[i]
	r.machines = slices.Delete(r.machines, i, i+1)
	r.signal(m, signal)
	for _, p := range m {
		select {
		case <-p.exited:
		case <-time.After(patience):
			r.Fatalf("%s does not end", p.log)
		}
		if signal == syscall.SIGTERM && !p.ProcessState.Success() {
			r.Fatalf("%s did not stop cleanly", p.log)
		}
	}
}

// freeze stops a machine until the others have done its work, and then it must say so and rejoin.
func (r *trial) freeze(i int) {
	r.step(fmt.Sprintf("freeze machine %d of %d", i+1, len(r.machines)))
	m, from := r.machines[i], time.Now()
	evictions := func(p *process) int { return bytes.Count(p.output(), []byte("evicted from group")) }
	var before []int
	for _, p := range m {
		before = append(before, evictions(p))
	}
	r.signal(m, syscall.SIGSTOP)
	r.settle(len(r.machines) - 1)
	r.step("thaw it")
	r.signal(m, syscall.SIGCONT)
	for j, p := range m {
		p.frozen = append(p.frozen, [2]time.Time{from, time.Now()})
		r.until(func() string {
			if evictions(p) == before[j] {
				return p.log + " does not say that it was evicted"
			}
			return ""
		})
	}
}

func (r *trial) restart(name string, server *testservice.Server, down time.Duration) {
	r.step("crash and restart the " + name)
	server.Crash()
	time.Sleep(down)
	r.must(server.Start())
}

// settle waits until so many machines share the work, and have done all that was fed before that.
func (r *trial) settle(machines int) {
	r.Helper()
	r.until(func() string {
		described, err := r.kafka.Admin.DescribeGroups(r.Context())
		if err != nil || len(described) != groups {
			return fmt.Sprint("the groups are ", described.Names(), err)
		}
		for name, g := range described {
			idle := slices.ContainsFunc(g.Members, func(m kadm.DescribedGroupMember) bool {
				assigned, ok := m.Assigned.AsConsumer()
				return !ok || len(assigned.Topics) == 0 || len(assigned.Topics[0].Partitions) != partitions/machines
			})
			if g.State != "Stable" || len(g.Members) != machines || idle {
				return fmt.Sprintf("group %s is %s with %d members, want %d with even shares", name, g.State, len(g.Members), machines)
			}
		}
		return ""
	})
	r.catchUp()
}
