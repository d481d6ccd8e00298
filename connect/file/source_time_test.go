package file_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

type timedLine = event.Of[file.Record[string]]

// timedLines reads lines that are their own time, in seconds since 1970, with a lateness of 5.
type timedLines struct {
	store  txn.Store
	failAt int64

	mu         sync.Mutex
	places     []string // as in "20@1.0": the value, its partition and its offset
	late       []string // origins
	watermarks []int64
}

func (l *timedLines) topology(pattern string, size int, options ...file.Option) *gale.Topology {
	source := txn.Timed(file.Source([]string{pattern}, file.Lines(), options...), func(r file.Record[string]) time.Time {
		n, _ := strconv.ParseInt(r.Value, 10, 64)
		return time.Unix(n, 0)
	}, 5*time.Second)
	topology := gale.New("test", quiet)
	lines := txn.AddSpout(topology, "in", l.store, source, txn.BatchSize(size))
	txn.AddCommitter(topology, "keep", lines.Global(), txn.PerAttempt(func(a txn.Attempt) *gatherer[timedLine] {
		return &gatherer[timedLine]{finish: func(all []timedLine) error {
			if a.TxID == l.failAt {
				return gale.Permanent(errors.New("crash"))
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, e := range all {
				l.places = append(l.places, fmt.Sprintf("%s@%d.%d", e.Value.Value, e.Partition, e.Offset))
			}
			l.watermarks = slices.Compact(append(l.watermarks, max(int64(a.Time.Watermark)/1e6, 0)))
			return nil
		}}
	}))
	txn.AddCommitter(topology, "letters", txn.DeadLetters.Of(lines).Global(), txn.PerAttempt(func(a txn.Attempt) *gatherer[gale.DeadLetter] {
		return &gatherer[gale.DeadLetter]{finish: func(all []gale.DeadLetter) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			for i := 0; i < len(all) && a.TxID != l.failAt; i++ {
				l.late = append(l.late, filepath.Base(all[i].Origin))
			}
			return nil
		}}
	}))
	return topology
}

func linesOf(numbers string) string { return strings.ReplaceAll(numbers, " ", "\n") + "\n" }

func TestFilesOfTheSameHoursLoseNothing(t *testing.T) {
	dir := t.TempDir()
	finished(t, filepath.Join(dir, "a.log"), linesOf("20 50 44 90"))
	finished(t, filepath.Join(dir, "b.log"), linesOf("21 16 15 80"))
	for _, size := range []int{1, 3, 100} {
		l := &timedLines{store: txn.NewMemoryStore(), failAt: min(2, int64(100/size))}
		wantError(t, l.topology(filepath.Join(dir, "*.log"), size).Run(t.Context()), "crash")
		l.failAt = 0
		must(t, l.topology(filepath.Join(dir, "*.log"), size).Run(t.Context()))
		wantEqual(t, l.places, "20@1.0", "50@1.1", "90@1.3", "21@2.0", "16@2.1", "80@2.3")
		wantEqual(t, l.late, "a.log:3", "b.log:3")
		wantEqual(t, l.watermarks[len(l.watermarks)-1:], 85)
	}
}

func TestTimeMovesOnWhileLaterFilesWait(t *testing.T) {
	dir, l := t.TempDir(), &timedLines{store: txn.NewMemoryStore()}
	finished(t, filepath.Join(dir, "a.log"), linesOf("20 30"))
	finished(t, filepath.Join(dir, "b.log.gz"), gzipped(linesOf("40 50")))
	finished(t, filepath.Join(dir, "c.log"), linesOf("42 60"))
	must(t, l.topology(filepath.Join(dir, "*"), 1).Run(t.Context()))
	wantEqual(t, l.watermarks, 15, 25, 35, 37, 55)
	wantEqual(t, l.late)
}

func TestAFileKeepsItsTimeUnderAnotherName(t *testing.T) {
	dir, l := t.TempDir(), &timedLines{store: txn.NewMemoryStore()}
	path := finished(t, filepath.Join(dir, "app.log"), linesOf("20 50"))
	must(t, l.topology(path+"*", 10).Run(t.Context()))
	must(t, os.Rename(path, path+".1"))
	finished(t, path+".1", linesOf("44 51"))
	finished(t, path, linesOf("46"))
	must(t, l.topology(path+"*", 10).Run(t.Context()))
	wantEqual(t, l.places, "20@1.0", "50@1.1", "51@1.3", "46@2.0")
	wantEqual(t, l.late, "app.log.1:3")
}

func TestAFollowedFileFallsQuiet(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := &timedLines{store: txn.NewMemoryStore()}
		write(t, filepath.Join(dir, "a.log"), "20\nunfinished")
		busy := write(t, filepath.Join(dir, "b.log"), "50\n")
		topology := l.topology(filepath.Join(dir, "*.log"), 10, file.Follow())
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- topology.Run(ctx) }()
		wantHeld := func(watermark int64, by string) {
			t.Helper()
			if lane := topology.Stats().Component("in/coordinator").Lanes[0]; lane.Watermark.Unix() != watermark || filepath.Base(lane.HeldBy) != by {
				t.Errorf("the watermark is %d, held by %q; want %d and %q", lane.Watermark.Unix(), lane.HeldBy, watermark, by)
			}
		}
		time.Sleep(30 * time.Second)
		write(t, busy, "60\n")
		time.Sleep(29 * time.Second)
		wantHeld(15, "a.log")
		time.Sleep(3 * time.Second)
		wantHeld(55, "b.log")
		stop()
		<-done
	})
}
