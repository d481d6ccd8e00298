package main

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
)

// The test binary is also the program, so that the tests kill a real process.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_TXWORDCOUNT") != "" {
		main()
		return
	}
	testservice.Main(m)
}

// job is a database and an input file.
type job struct {
	*testing.T
	address, path string
	random        *rand.Rand
	db            *sqldb.DB
}

func newJob(t *testing.T, address string) *job {
	seed := rand.Uint64()
	t.Log("seed", seed)
	return &job{T: t, address: address, path: filepath.Join(t.TempDir(), "book.txt"), random: rand.New(rand.NewPCG(seed, 0))}
}

func sharedPostgres(t *testing.T) string {
	return testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t)
}

func onBoth(t *testing.T, test func(*job)) {
	t.Run("sqlite", func(t *testing.T) { test(newJob(t, filepath.Join(t.TempDir(), "counts.db"))) })
	t.Run("postgres", func(t *testing.T) { test(newJob(t, sharedPostgres(t))) })
}

func (j *job) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (j *job) appendText(text string) {
	f, err := os.OpenFile(j.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	j.must(err)
	_, err = f.WriteString(text)
	j.must(err)
	j.must(f.Close())
}

func (j *job) appendLines(n int) {
	var text strings.Builder
	for range n {
		for range j.random.IntN(8) {
			fmt.Fprintf(&text, "%03d%s", j.random.IntN(200), []string{" ", "\t", "é ", "\u2003"}[j.random.IntN(4)])
		}
		text.WriteByte('\n')
	}
	j.appendText(text.String())
}

type process struct {
	*exec.Cmd
	stderr bytes.Buffer
	ended  chan struct{}
}

func (j *job) start(flags ...string) *process {
	p := &process{ended: make(chan struct{})}
	p.Cmd = exec.CommandContext(j.Context(), os.Args[0], append(flags, "-db", j.address, j.path)...)
	p.Env, p.Stderr = append(os.Environ(), "RUN_AS_TXWORDCOUNT=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"), &p.stderr
	j.must(p.Start())
	go func() { _ = p.Wait(); close(p.ended) }()
	j.Cleanup(func() { <-p.ended })
	return p
}

// killed is the exit code after a kill.
var killed = map[bool]int{false: -1, true: 1}[runtime.GOOS == "windows"]

// wait returns the exit code.
func (p *process) wait() int {
	<-p.ended
	return p.ProcessState.ExitCode()
}

func (j *job) finish(p *process) (stderr string) {
	j.Helper()
	if code := p.wait(); code != 0 {
		j.Fatalf("exit code %d: %s", code, &p.stderr)
	}
	return p.stderr.String()
}

func (j *job) database() *sqldb.DB {
	if j.db == nil {
		db, err := open(j.Context(), j.address)
		j.must(err)
		j.Cleanup(func() { db.Close() })
		j.db = db
	}
	return j.db
}

// awaitCommit returns once the process has committed a batch, or has ended.
func (j *job) awaitCommit(p *process) {
	txid := func() (n int64) {
		_ = j.database().SQL().QueryRow("SELECT txid FROM gale_lanes").Scan(&n) // 0 while there is no lane
		return n
	}
	for before := txid(); txid() <= before; {
		select {
		case <-p.ended:
			return
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (j *job) counts() map[string]int64 {
	rows, err := j.database().SQL().Query("SELECT word, count FROM word_counts")
	j.must(err)
	defer rows.Close()
	counts := map[string]int64{}
	for rows.Next() {
		var word string
		var count int64
		j.must(rows.Scan(&word, &count))
		counts[word] = count
	}
	j.must(rows.Err())
	return counts
}

// verify compares the table with an offline count.
func (j *job) verify() {
	j.Helper()
	text, err := os.ReadFile(j.path)
	j.must(err)
	want, got := map[string]int64{}, j.counts()
	for _, word := range strings.Fields(string(text)) {
		want[word]++
	}
	for word, count := range want {
		if got[word] != count {
			j.Fatalf("%q was counted %d times, want %d", word, got[word], count)
		}
	}
	if len(got) != len(want) {
		j.Fatalf("%d distinct words, want %d", len(got), len(want))
	}
}

func TestKilledAtRandomMoments(t *testing.T) {
	onBoth(t, func(j *job) {
		for run, kills := 0, 0; kills < 12; run++ {
			if run == 200 {
				j.Fatalf("only %d of %d runs were killed before their end", kills, run)
			}
			j.appendLines(300)
			p := j.start("-batch", fmt.Sprint(1+j.random.IntN(40)), "-parallelism", fmt.Sprint(1+j.random.IntN(4)), "-fail-rate", fmt.Sprint(0.2*float64(run%2)))
			if run%4 != 0 { // the others may be killed while they set up
				j.awaitCommit(p)
			}
			time.Sleep(time.Duration(j.random.IntN(30_000)) * time.Microsecond)
			if p.Process.Kill() == nil && p.wait() == killed {
				kills++
			} else {
				j.finish(p)
			}
			if j.db != nil { // so that the next run has to recover a SQLite file by itself
				j.must(j.db.Close())
				j.db = nil
			}
		}
		j.finish(j.start())
		j.verify()
	})
}

func TestPostgresCrashesInTheMiddle(t *testing.T) {
	server := testservice.Own(t, testservice.StartPostgres, testservice.Config{})
	j := newJob(t, server.Database(t))
	j.appendLines(1500)
	p := j.start("-batch", "5", "-parallelism", "2")
	j.awaitCommit(p)
	// Holding the table keeps the run from ending before the crash.
	lock, err := j.database().SQL().Begin()
	j.must(err)
	_, err = lock.Exec("LOCK TABLE word_counts")
	j.must(err)
	j.must(server.Restart())
	_ = lock.Rollback()
	j.awaitCommit(p)
	j.must(server.Restart())
	j.finish(p)
	j.verify()
}

func TestTwoRunsAtOnce(t *testing.T) {
	onBoth(t, func(j *job) {
		for range 20 {
			j.appendLines(1000)
			first := j.start("-batch", "1")
			j.awaitCommit(first)
			j.finish(j.start("-batch", "50", "-parallelism", "2"))
			code := first.wait()
			j.verify()
			if code != 0 {
				if !strings.Contains(first.stderr.String(), "another run has taken over") {
					j.Fatalf("exit code %d: %s", code, &first.stderr)
				}
				return
			}
		}
		j.Fatal("the first run was never fenced")
	})
}

func TestFailRate(t *testing.T) {
	onBoth(t, func(j *job) {
		j.appendLines(200)
		summary := j.finish(j.start("-batch", "10", "-parallelism", "3", "-fail-rate", "0.8"))
		j.verify()
		found := regexp.MustCompile(`20 batches committed.* (\d+) replays`).FindStringSubmatch(summary)
		if found == nil {
			j.Fatalf("the summary is %q", summary)
		}
		if replays, _ := strconv.Atoi(found[1]); replays < 10 {
			j.Errorf("%d replays, want about 4 for each batch, or more", replays)
		}
	})
}

func TestAppendedAndRewrittenInput(t *testing.T) {
	onBoth(t, func(j *job) {
		for _, lines := range []int{0, 100, 0, 30} {
			j.appendLines(lines)
			j.finish(j.start())
			j.verify()
		}
		before := j.counts()
		j.must(os.Truncate(j.path, 0))
		j.appendLines(300)
		if p := j.start(); p.wait() != 1 || !strings.Contains(p.stderr.String(), j.path) {
			j.Errorf("exit code %d and %q, want 1 and an error that names the file", p.wait(), &p.stderr)
		}
		if !maps.Equal(j.counts(), before) {
			j.Error("the rewritten file changed the counts")
		}
	})
}

func TestWordsThatAreNotText(t *testing.T) {
	onBoth(t, func(j *job) {
		j.appendText("one caf\xe9 a\x00b one\n")
		summary := j.finish(j.start())
		if !strings.Contains(j.address, "://") {
			j.verify()
		} else if !maps.Equal(j.counts(), map[string]int64{"one": 2}) || !strings.Contains(summary, "2 words that the database cannot hold") {
			j.Errorf("got %v and %q", j.counts(), summary)
		}
	})
}
