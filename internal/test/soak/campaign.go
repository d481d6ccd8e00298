package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// tally counts what was done, by the name that the summary prints.
type tally map[string]int64

const (
	countPlain    = "trials, plain"
	countBatches  = "trials, transactional"
	countLives    = "processes"
	countRecords  = "records"
	countResults  = "results checked"
	countRepeats  = "results repeated by plain topologies"
	countLetters  = "records in dead letters"
	countFailed   = "messages failed"
	countTimedOut = "messages timed out"
	countCommits  = "batches committed"
	countReplays  = "batches replayed"
	countSpells   = "full disks"
	countRefusals = "full disks that failed a start or a last save"
)

func (t tally) add(more tally) {
	for name, n := range more {
		t[name] += n
	}
}

// Trials are numbered from 1, and the even ones are transactional. The first two last the whole campaign.
const longLived = 2

// campaign runs trials until its time is up.
type campaign struct {
	seed      uint64
	duration  time.Duration
	only      int
	onlyEdits bool
	onlyState bool
	postgres  string // a database's URL, if PostgreSQL is installed
	parallel  int
	patience  time.Duration
	diskKind  diskKind
	out       io.Writer

	dir      string
	mu       sync.Mutex
	counts   tally
	failures int
}

func (c *campaign) run() (err error) {
	if c.dir, err = os.MkdirTemp("", "gale-soak-"); err != nil {
		return err
	}
	fmt.Fprintf(c.out, "seed %d, for %v; full disk: %s\n", c.seed, c.duration, c.diskKind)
	c.counts = tally{}
	start := time.Now()
	var running sync.WaitGroup
	general := !c.onlyEdits && !c.onlyState
	for number := 1; number <= longLived; number++ {
		if general && (c.only == 0 || c.only == number) {
			running.Go(func() { c.try(number) })
		}
	}
	var started atomic.Int64
	for i := 0; i < c.parallel && general && (c.only == 0 || c.only > longLived); i++ {
		running.Go(func() {
			for time.Since(start) < c.duration {
				if c.only == 0 {
					c.try(longLived + int(started.Add(1)))
				} else if !c.try(c.only) {
					return
				}
			}
		})
	}
	if general && c.only == 0 || c.onlyEdits {
		running.Go(func() {
			for number := 1; number == 1 || time.Since(start) < c.duration; number++ {
				if !c.tryEdits(cmp.Or(c.only, number)) && c.only > 0 {
					return
				}
			}
		})
	}
	for first := 1; first <= 2 && (general && c.only == 0 || c.onlyState); first++ {
		if first == 2 && c.postgres == "" {
			fmt.Fprintln(c.out, "PostgreSQL is not installed, so the even stateful trials are left out")
		} else if c.only == 0 || c.only%2 == first%2 {
			running.Go(func() {
				for turn := first; turn == first || time.Since(start) < c.duration; turn += 2 {
					if !c.tryState(cmp.Or(c.only, turn), turn) && c.only > 0 {
						return
					}
				}
			})
		}
	}
	running.Wait()

	for _, name := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(c.out, "%10d  %s\n", c.counts[name], name)
	}
	if c.failures > 0 {
		return fmt.Errorf("seed %d: %d trials failed", c.seed, c.failures)
	}
	fmt.Fprintf(c.out, "seed %d: no violation in %v\n", c.seed, time.Since(start).Round(time.Second))
	return os.RemoveAll(c.dir)
}

func (c *campaign) try(number int) (passed bool) {
	t := &trial{seed: newDice(c.seed, fmt.Sprint("trial", number)).Uint64(), batches: number%2 == 0, patience: c.patience, diskKind: c.diskKind}
	if number <= longLived {
		t.endure = c.duration
	}
	var err error
	if t.dir, err = os.MkdirTemp(c.dir, fmt.Sprint("trial", number, "-")); err == nil {
		err = t.run(t.schedule())
	}
	if err == nil {
		err = os.RemoveAll(t.dir)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts.add(t.counts); t.batches {
		c.counts[countBatches]++
	} else {
		c.counts[countPlain]++
	}
	if t.memory != "" {
		fmt.Fprintf(c.out, "trial %d, long-lived, %d records: %s\n", number, t.input.records, t.memory)
	}
	if err != nil {
		c.failures++
		fmt.Fprintf(c.out, "FAIL trial %d: %v\n%v\nfiles: %s\nagain: go run ./internal/test/soak -seed %d -trial %d -duration %v -tmpfs=%v\n",
			number, err, t.design(), t.dir, c.seed, number, c.duration, c.diskKind == tmpfsDisk)
	}
	return err == nil
}

func (c *campaign) tryEdits(number int) (passed bool) {
	t := &editsTrial{dice: newDice(c.seed, fmt.Sprint("edits", number)), counts: tally{"trials, with edits": 1}}
	var err error
	if t.dir, err = os.MkdirTemp(c.dir, fmt.Sprint("edits", number, "-")); err == nil {
		err = t.run(editRounds)
	}
	if err == nil {
		err = os.RemoveAll(t.dir)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts.add(t.counts); err != nil {
		c.failures++
		fmt.Fprintf(c.out, "FAIL edits trial %d: %v\n%s\nfiles: %s\nagain: go run ./internal/test/soak -edits -seed %d -trial %d -duration %v\n",
			number, err, strings.Join(t.history, "\n"), t.dir, c.seed, number, c.duration)
	}
	return err == nil
}

// tryState runs an odd trial on SQLite, and an even one on PostgreSQL.
func (c *campaign) tryState(number, turn int) (passed bool) {
	t := &stateTrial{dice: newDice(c.seed, fmt.Sprint("state", number)), patience: c.patience, counts: tally{}}
	t.order.Name = fmt.Sprint("t", turn)
	if number%2 == 0 {
		t.order.Postgres, t.counts["trials, stateful, on PostgreSQL"] = c.postgres, 1
	} else {
		t.counts["trials, stateful, on SQLite"] = 1
	}
	var err error
	if t.order.Dir, err = os.MkdirTemp(c.dir, fmt.Sprint("state", number, "-")); err == nil {
		err = t.run()
	}
	if err == nil {
		err = os.RemoveAll(t.order.Dir)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts.add(t.counts); err != nil {
		c.failures++
		fmt.Fprintf(c.out, "FAIL stateful trial %d: %v\nfiles: %s\nagain: go run ./internal/test/soak -state -seed %d -trial %d -duration %v\n",
			number, err, t.order.Dir, c.seed, number, c.duration)
	}
	return err == nil
}
