package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/backoff"
)

// order is the first thing that a worker reads. Commands follow it.
type order struct {
	Seed        uint64
	Batches     bool
	Complete    bool
	Life        int
	Input, Disk string // directories
	Follow      bool
	MayCrash    bool
	SampleEvery time.Duration // or 0
	Defect      defect
}

type command struct {
	FileLimit int64 // in bytes; negative for none
	Dump      bool  // log every goroutine's stack, and exit
	Stop      bool
}

// report is a line of a worker's output. Its counts are from the start of the life.
type report struct {
	Began    bool  // something has been emitted
	Progress int64 // messages settled, or batches committed
	Counts   map[string]int64
	Sample   *sample
	Crashing bool
	Ended    bool
	Errors   []string // of Run, but for those that a stop explains
	Strays   int      // goroutines that outlived Run
}

// worker is a child process: one life of a topology.
type worker struct {
	builder
	mu    sync.Mutex
	out   *json.Encoder
	began bool
}

func work(in io.Reader, out io.Writer) error {
	w, commands := &worker{out: json.NewEncoder(out)}, json.NewDecoder(in)
	if err := commands.Decode(&w.order); err != nil {
		return err
	}
	w.design, w.dice = newDesign(w.Seed, w.Batches, w.Complete), newDice(w.Seed, fmt.Sprint("life", w.Life))
	w.streams = map[*node]gale.Stream[item]{}
	w.faults = &injector{timeout: w.dice.millis(400, 1200), crash: w.crash, struck: map[string]int64{}}
	w.topology = gale.New("soak", gale.DrainTimeout(pick(w.dice, 0, 30*time.Millisecond, 2*time.Second)),
		gale.Logger(slog.New(slog.NewTextHandler(os.Stderr, nil))))

	ctx, stop := context.WithCancel(context.Background())
	go obey(commands, stop)
	before := runtime.NumGoroutine()
	last := report{Ended: true}
	for _, err := range split(w.live(ctx)) {
		if ctx.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, gale.ErrStopped) {
			last.Errors = append(last.Errors, err.Error())
		}
	}
	last.Strays = strays(before)
	w.send(last)
	return nil
}

func (w *worker) live(ctx context.Context) (err error) {
	if w.db, err = sqlite.Open(ctx, w.path(databaseFile)); err != nil {
		return err
	}
	if w.batches {
		w.buildBatches()
	} else {
		w.buildPlain()
	}
	var helpers sync.WaitGroup
	running, end := context.WithCancel(context.Background())
	helpers.Go(func() { w.faults.run(running, w.dice, w.design, w.MayCrash) })
	helpers.Go(func() {
		for backoff.Sleep(running, 50*time.Millisecond) == nil {
			w.send(report{})
		}
	})
	helpers.Go(func() {
		for n := 1; w.SampleEvery > 0 && backoff.Sleep(running, w.SampleEvery) == nil && ctx.Err() == nil; n++ {
			w.Defect.leak()
			if w.send(report{Sample: takeSample()}); n%20 == 0 {
				saveHeapProfile(filepath.Join(filepath.Dir(w.Disk), fmt.Sprintf("heap%d.pprof", n/20)))
			}
		}
	})
	err = w.topology.Run(ctx)
	end()
	helpers.Wait()
	return errors.Join(err, w.db.Close())
}

func obey(commands *json.Decoder, stop func()) {
	for {
		var c command
		switch err := commands.Decode(&c); {
		case err != nil: // the parent is gone
			os.Exit(1)
		case c.Dump:
			logStacks()
			os.Exit(1)
		case c.Stop:
			stop()
		default:
			if err := limitFiles(c.FileLimit); err != nil {
				panic(err)
			}
		}
	}
}

func logStacks() { _ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1) }

func split(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if err == nil {
		return nil
	} else if !ok {
		return []error{err}
	}
	var all []error
	for _, err := range joined.Unwrap() {
		all = append(all, split(err)...)
	}
	return all
}

// strays gives goroutines time to end, and counts those that do not.
func strays(before int) int {
	for deadline := time.Now().Add(5 * time.Second); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			logStacks()
			return runtime.NumGoroutine() - before
		}
	}
	return 0
}

func (w *worker) send(r report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := w.topology.Stats()
	r.Counts = w.faults.counts()
	for _, c := range stats.Components {
		w.began = w.began || c.Emitted > 0
		if c.Kind == gale.KindSpout {
			r.Progress += c.Acked + c.DeadLetters
			r.Counts[countFailed], r.Counts[countTimedOut] = c.Failed, c.TimedOut
		}
		for _, lane := range c.Lanes {
			r.Progress += lane.Commits
			r.Counts[countCommits], r.Counts[countReplays] = lane.Commits, lane.Replays
		}
	}
	r.Began = w.began
	_ = w.out.Encode(r) // without a parent, the commands end too
}

func (w *worker) crash() {
	w.send(report{Crashing: true})
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		panic(err)
	}
	time.Sleep(time.Hour)
}
