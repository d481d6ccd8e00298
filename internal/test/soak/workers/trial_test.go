//go:build soak && unix

package workers

import (
	"database/sql"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/internal/cli"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

const workerVariable = "GALE_TEST_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) == "" {
		kafkatest.Main(m)
	}
	go func() { // standard input ends with the test, however that ends
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	os.Exit(cli.Main(os.Args[1:]))
}

// job is a job file with a database of its own.
type job struct {
	name, text, url string
	db              *sql.DB
	want            func(watermark int64) results
}

// trial runs sessions, trending and payments side by side.
type trial struct {
	*testing.T
	*input
	kafka    *kafkatest.Cluster
	jobs     []*job
	dir      string
	began    time.Time
	patience time.Duration
	machines []machine // those that are running
	started  int
}

// machine has one process of each job.
type machine []*process

type process struct {
	*exec.Cmd
	log    string
	exited chan struct{}
}

// shape is the partitions of the topics. Those of payments that are silent never get a record.
type shape struct{ clicks, orders, payments, silent, crossings int }

func newTrial(t *testing.T, kafka *kafkatest.Cluster, database *testservice.Postgres, s shape, seed uint64) *trial {
	newTopic := func(used, silent int) topic {
		return topic{name: kafka.Topic(used + silent), newest: make([]int64, used)}
	}
	in := &input{
		random: rand.New(rand.NewPCG(seed, 1)), now: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), ordered: map[int64]order{},
		clicks: newTopic(s.clicks, 0), orders: newTopic(s.orders, 0), payments: newTopic(s.payments, s.silent),
	}
	r := &trial{T: t, input: in, kafka: kafka, dir: t.TempDir(), began: time.Now(), patience: kafkatest.Patience}
	add := func(name, path string, want func(int64) results) {
		text, err := os.ReadFile(path)
		r.must(err)
		j := &job{name: name, url: database.Database(t), want: want}
		db, err := postgres.Open(t.Context(), j.url)
		r.must(err)
		t.Cleanup(func() { _ = db.Close() })
		settings := fmt.Sprintf("  app: %s\n  partitions: %d\n  session_timeout: 6s\n", kafkatest.Name(name), s.crossings)
		j.db, j.text = db.SQL(), regexp.MustCompile(`cluster:\n.*\n`).ReplaceAllString(string(text), "drain_timeout: 2m\ncluster:\n"+settings)
		r.jobs = append(r.jobs, j)
	}
	add("sessions", "../../../../examples/jobs/sessions-cluster.yaml", in.sessions)
	add("trending", "testdata/trending.yaml", in.trending)
	add("payments", "testdata/payments.yaml", in.balances)
	return r
}

func (r *trial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *trial) step(format string, args ...any) {
	r.Logf("%5.1fs %s", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *trial) feed(minutes int) {
	for range minutes {
		r.kafka.Produce(r.nextMinute(5)...)
	}
}

// These are the ways to run a job.
func onCluster(text string) string { return text }

func alone(text string) string {
	return regexp.MustCompile(`cluster:\n(  .*\n)+`).ReplaceAllString(text, "")
}

func aloneToEnd(text string) string {
	return regexp.MustCompile(`kafka: (\$\{\w+\})`).ReplaceAllString(alone(text), `kafka: {topics: "$1", read_to_end: true}`)
}

func (r *trial) launch(how func(string) string) (m machine) {
	r.started++
	variables := map[string]string{"brokers": strings.Join(r.kafka.Brokers, ","), "topic": r.clicks.name, "orders": r.orders.name, "payments": r.payments.name}
	for _, j := range r.jobs {
		path := filepath.Join(r.dir, fmt.Sprint(j.name, "-", r.started))
		r.must(os.WriteFile(path+".yaml", []byte(how(j.text)), 0o600))
		p := &process{Cmd: exec.Command(os.Args[0], "run", path+".yaml", "--set", "db="+j.url), log: path + ".log", exited: make(chan struct{})}
		for name, value := range variables {
			if strings.Contains(j.text, "${"+name+"}") {
				p.Args = append(p.Args, "--set", name+"="+value)
			}
		}
		log, err := os.Create(p.log)
		r.must(err)
		p.Env, p.Stdout, p.Stderr = append(os.Environ(), workerVariable+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0"), log, log
		_, err = p.StdinPipe()
		r.must(err)
		r.must(p.Start())
		r.must(log.Close())
		go func() { _ = p.Wait(); close(p.exited) }()
		r.Cleanup(func() {
			_ = p.Process.Kill() // it has usually ended
			if <-p.exited; r.Failed() {
				text := p.output()
				r.Logf("%s, %v:\n%s", filepath.Base(p.log), p.ProcessState, text[max(len(text)-2000, 0):])
			}
		})
		m = append(m, p)
	}
	return m
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

func (r *trial) start(how func(string) string) {
	r.step("start machine %d", r.started+1)
	r.machines = append(r.machines, r.launch(how))
}

func (r *trial) signal(m machine, signal syscall.Signal) {
	for _, p := range m {
		r.must(p.Process.Signal(signal))
	}
}

// await waits for a machine's end, and reports whether all its processes have succeeded.
func (r *trial) await(m machine) (clean bool) {
	r.Helper()
	for _, p := range m {
		select {
		case <-p.exited:
		case <-time.After(r.patience):
			r.Fatalf("%s does not end", filepath.Base(p.log))
		}
	}
	return !slices.ContainsFunc(m, func(p *process) bool { return !p.ProcessState.Success() })
}

func (r *trial) end(i int, signal syscall.Signal) (clean bool) {
	r.step("machine %d of %d is %v", i+1, len(r.machines), signal)
	m := r.machines[i]
	r.machines = slices.Delete(r.machines, i, i+1)
	r.signal(m, signal)
	return r.await(m)
}

func (r *trial) stop(i int) {
	r.Helper()
	if !r.end(i, syscall.SIGTERM) {
		r.Fatal("it did not stop cleanly")
	}
}

// until waits for a condition that says what is missing, or "". No process may end meanwhile.
func (r *trial) until(missing func() string) {
	r.Helper()
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		for _, p := range slices.Concat(r.machines...) {
			select {
			case <-p.exited:
				r.Fatalf("%s ended by itself", filepath.Base(p.log))
			default:
			}
		}
		if what := missing(); what == "" {
			return
		} else if time.Since(start) > r.patience {
			r.Fatalf("after %v: %s", r.patience, what)
		}
	}
}

// check waits until the tables have just what has closed at a watermark.
func (r *trial) check(watermark int64) {
	r.Helper()
	for _, j := range r.jobs {
		for query, want := range j.want(watermark) {
			slices.Sort(want)
			r.until(func() string { return j.differences(query, want) })
			r.step("%s: %d rows agree: %s", j.name, len(want), query[strings.LastIndex(query, "FROM"):])
		}
	}
}

func (j *job) differences(query string, want []string) string {
	rows, err := j.db.Query("SELECT translate(CAST(r AS text), ',()', ' ') FROM (" + query + ") AS r")
	if err != nil {
		return err.Error()
	}
	defer rows.Close()
	var got []string
	for rows.Next() {
		var row string
		err = rows.Scan(&row)
		got = append(got, row+"\n")
	}
	if slices.Sort(got); err == nil && rows.Err() == nil && slices.Equal(got, want) {
		return ""
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	return fmt.Sprintf("%s: %s has %d rows, want %d; from the first difference it has %q, want %q (%v)",
		j.name, query, len(got), len(want), got[same:min(same+3, len(got))], want[same:min(same+3, len(want))], err)
}
