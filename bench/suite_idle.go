package main

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
)

const coreShare metric = "% of a core"

func init() {
	register(suite{
		name:  "idle",
		about: "word count with 4 tasks a bolt, waiting for its second line",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			// A second, but less on a tiny input, which only checks the harness.
			wait := min(time.Second, time.Duration(env.text.bytes)*time.Microsecond)
			return []contender{
				idleWordCount("blocking spout", wait, gale.FromChan[string]),
				idleWordCount("polled spout", wait, newPolledSpout),
			}, nil
		},
		targets: []target{
			{metric: coreShare, of: "blocking spout", atMost: 1},
			{metric: coreShare, of: "polled spout", atMost: 1},
		},
	})
}

func idleWordCount(name string, wait time.Duration, spout func(<-chan string) func(gale.Task) (gale.Spout[string, int64], error)) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t, lines := gale.New("idle"), make(chan string, 2)
		var counters work.Collection[work.Counter]
		work.AddBasicCount(t, gale.AddSpout(t, "lines", spout(lines)),
			func() work.Counter { return counters.Add(work.Counter{}) }, gale.Parallelism(4))

		debug.FreeOSMemory() // or the runtime does so meanwhile, on our account
		var share float64
		go func() {
			defer close(lines)
			lines <- "still"
			time.Sleep(wait / 10)
			cpuBefore, start := work.CPUTime(), time.Now()
			time.Sleep(wait)
			share = 100 * (work.CPUTime() - cpuBefore).Seconds() / time.Since(start).Seconds()
			lines <- "still"
		}()
		if err := work.RunWatched(ctx, t); err != nil {
			return err
		}
		if n := work.Total(counters.All...)["still"]; n != 2 {
			return fmt.Errorf("wrong result: %d words were counted, want 2", n)
		}
		s.record(coreShare, share)
		return nil
	}}
}

// polledSpout never says when to call it again, which is the costliest way to wait.
type polledSpout struct{ lines <-chan string }

func newPolledSpout(lines <-chan string) func(gale.Task) (gale.Spout[string, int64], error) {
	return work.Instance[gale.Spout[string, int64]](polledSpout{lines})
}

func (s polledSpout) Next(_ context.Context, out *gale.SpoutOutput[string, int64]) error {
	select {
	case line, open := <-s.lines:
		if !open {
			return io.EOF
		}
		out.Emit(line, 0)
	default:
	}
	return nil
}

func (polledSpout) Ack(int64)         {}
func (polledSpout) Fail(int64, error) {}
