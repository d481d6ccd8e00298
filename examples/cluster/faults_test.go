//go:build soak && unix

package main

import (
	"bytes"
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	soak = flag.Duration("soak", 0, "how long TestSoak goes on")
	seed = flag.Uint64("seed", 1, "chooses TestSoak's input and faults")
)

func TestFaults(t *testing.T) {
	r := newTrial(t, 1)
	r.start()
	r.settle(1)
	r.start()
	r.start()
	r.settle(3)
	r.end(0, syscall.SIGKILL)
	r.settle(2)
	r.start()
	r.settle(3)
	r.freeze(1)
	r.settle(3)
	r.restart("broker", r.broker.Server, time.Second)
	r.settle(3)
	r.restart("database", r.database.Server, time.Second)
	r.settle(3)
	r.end(2, syscall.SIGTERM)
	r.end(0, syscall.SIGTERM)
	r.settle(1)
	r.finish()
}

// TestSoak has faults follow each other at random, often before the last has been got over.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak DURATION, and -timeout 0")
	}
	t.Logf("seed %d", *seed)
	r, random := newTrial(t, *seed), rand.New(rand.NewPCG(*seed, 2))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	r.start()
	r.settle(1)
	for time.Since(r.began) < *soak {
		n := len(r.machines)
		switch fault, which := random.IntN(8), random.IntN(n); {
		case n == 1 || fault < 2 && n < 4:
			r.start()
			r.settle(n + 1) // a worker refuses to start in an outage
		case fault <= 2:
			r.end(which, syscall.SIGKILL)
		case fault == 3:
			r.settle(n)
			r.end(which, syscall.SIGTERM)
		case fault == 4:
			r.settle(n)
			r.freeze(which)
		case fault == 5:
			r.step("freeze a machine for about the session timeout")
			from := time.Now()
			r.signal(r.machines[which], syscall.SIGSTOP)
			time.Sleep(upTo(2 * session))
			r.signal(r.machines[which], syscall.SIGCONT)
			for _, p := range r.machines[which] {
				p.frozen = append(p.frozen, [2]time.Time{from, time.Now()})
			}
		case fault == 6:
			r.restart("broker", r.broker.Server, upTo(3*session))
		default:
			r.restart("database", r.database.Server, upTo(3*session))
		}
		time.Sleep(upTo(session))
	}
	r.settle(len(r.machines))
	r.finish()
}

func (r *trial) table(shape string) (counts map[string]int64, total int, err error) {
	db, err := sql.Open("pgx", r.urls[shape])
	if err != nil {
		return nil, 0, err
	}
	defer db.Close()
	rows, err := db.QueryContext(r.Context(), "SELECT word, count FROM word_counts")
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	for counts = map[string]int64{}; rows.Next(); {
		var word string
		var n int64
		if err := rows.Scan(&word, &n); err != nil {
			return nil, 0, err
		}
		counts[word], total = n, total+int(n)
	}
	return counts, total, rows.Err()
}

// catchUp waits until every shape has results for as many words as have been fed by now.
func (r *trial) catchUp() {
	r.Helper()
	r.mu.Lock()
	fed := len(r.ids)
	r.mu.Unlock()
	r.until(func() string {
		r.readJournals()
		r.mu.Lock()
		done := map[string]int{intoKafka: len(r.results), keyed: len(r.journal.seen)}
		r.mu.Unlock()
		_, done[intoPostgres], _ = r.table(intoPostgres) // an error counts as 0
		_, done[crossing], _ = r.table(crossing)
		if slices.Min(slices.Collect(maps.Values(done))) < max(fed, 1) {
			return fmt.Sprintf("of %d words, these are done: %v", fed, done)
		}
		return ""
	})
}

// finish stops everything, and compares the results with the input.
func (r *trial) finish() {
	r.stopFeeding()
	r.catchUp()
	r.step("wait for the crossings to be trimmed")
	r.until(r.untrimmed)
	for len(r.machines) > 0 {
		r.end(0, syscall.SIGTERM)
	}
	r.step(fmt.Sprintf("compare %d words", len(r.ids)))
	for _, shape := range []string{intoPostgres, crossing} {
		counts, total, err := r.table(shape)
		if r.must(err); !maps.Equal(counts, r.counts) {
			r.Errorf("%s: the table differs from the offline count; it has %d words, want %d", shape, total, len(r.ids))
		}
	}
	results := map[string]bool{}
	for _, record := range r.kafka.Records(resultsTopic) {
		if id := string(record.Value); results[id] {
			r.Fatalf("kafka: result %s is there twice", id)
		}
		results[string(record.Value)] = true
	}
	if !maps.Equal(results, r.ids) {
		r.Errorf("kafka: the %d results are not the %d words fed", len(results), len(r.ids))
	}
	if r.readJournals(); !maps.Equal(r.journal.seen, r.ids) {
		r.Errorf("keyed: the %d words seen are not the %d fed", len(r.journal.seen), len(r.ids))
	}
	r.checkOwners()
}

func (r *trial) untrimmed() string {
	starts, startErr := r.kafka.Admin.ListStartOffsets(r.Context())
	ends, endErr := r.kafka.Admin.ListEndOffsets(r.Context())
	if err := cmp.Or(startErr, endErr); err != nil {
		return err.Error()
	}
	trimmed := 0
	for topic, numbers := range ends {
		ours := strings.HasPrefix(topic, "crossing.count.") || strings.HasPrefix(topic, "keyed.own.")
		for number, end := range numbers {
			switch start := starts[topic][number].Offset; {
			case ours && start == end.Offset && start > 0:
				trimmed++
			case !ours && start > 0:
				r.Fatalf("topic %s was trimmed, and is no crossing's", topic)
			}
		}
	}
	if trimmed < 2*partitions {
		return fmt.Sprintf("only %d partitions are trimmed to their ends", trimmed)
	}
	return ""
}

// journal is what the keyed shape's bolts have written.
type journal struct {
	read   map[string]int // bytes, by file
	seen   map[string]bool
	spells []*spell
}

// spell is the time during which a process had a partition.
type spell struct {
	pid       int
	partition string
	from, to  time.Time
	evicted   bool
}

func (r *trial) readJournals() {
	j := &r.journal
	if j.read == nil {
		j.read, j.seen = map[string]int{}, map[string]bool{}
	}
	files, err := os.ReadDir(r.journals)
	r.must(err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(r.journals, file.Name()))
		r.must(err)
		text = text[j.read[file.Name()] : bytes.LastIndexByte(text, '\n')+1]
		j.read[file.Name()] += len(text)
		pid, _ := strconv.Atoi(file.Name())
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			nanos, _ := strconv.ParseInt(fields[2], 10, 64)
			switch event, about, at := fields[0], fields[1], time.Unix(0, nanos); event {
			case "saw":
				j.seen[about] = true
			case "stray":
				r.Fatalf("keyed: word %s reached a task that did not have its partition", about)
			case "gained":
				j.spells = append(j.spells, &spell{pid: pid, partition: about, from: at})
			default:
				s := j.spells[slices.IndexFunc(j.spells, func(s *spell) bool { return s.pid == pid && s.partition == about && s.to.IsZero() })]
				s.to, s.evicted = at, event == "evicted"
			}
		}
	}
}

// checkOwners lets two tasks have a partition at once only if one of them could not know.
func (r *trial) checkOwners() {
	spells := r.journal.spells
	unaware := func(s *spell) bool {
		return s.evicted || slices.ContainsFunc(r.workers[s.pid].frozen, func(f [2]time.Time) bool { return f[0].Before(s.to) && s.from.Before(f[1].Add(session)) })
	}
	for _, s := range spells {
		if p := r.workers[s.pid]; s.to.IsZero() {
			if s.to = p.ended; p.ProcessState.Success() {
				r.Errorf("keyed: %s stopped without losing partition %s", p.log, s.partition)
			}
		}
	}
	for i, a := range spells {
		for _, b := range spells[:i] {
			if a.partition == b.partition && a.from.Before(b.to) && b.from.Before(a.to) && !unaware(a) && !unaware(b) {
				r.Errorf("keyed: two owners at once: %+v and %+v", a, b)
			}
		}
	}
	if len(spells) <= partitions {
		r.Errorf("keyed: no partition ever moved")
	}
}
