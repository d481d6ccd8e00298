package enginemodel

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Int("seeds", 0, "how many topologies each test runs, if not its default")
)

// event is something that the runs together must have met, or they prove little.
type event int

const (
	sawAck event = iota
	sawFail
	sawTimeout
	sawSeveralHolders
	sawStop
	sawPanic
	sawJoinAcrossSpouts
	sawFullQueue
	events
)

var eventNames = [events]string{"acks", "fails", "timeouts", "timeouts with several holders", "stops", "panics", "joins across spouts", "full queues"}

type tally [events]atomic.Int64

// climate is what sets one sort of run apart from another.
type climate struct {
	fakeTime           bool
	budget             int // deliveries after which the spouts end
	burst              int // most children of one tuple
	timeouts           []time.Duration
	pause, stall, tick time.Duration
	giveUp             time.Duration
	odds               func(*rand.Rand) odds
}

// world is one run.
type world struct {
	climate
	seed       uint64
	tally      *tally
	components []*component
	firstTask  map[string]int
	stopAfter  time.Duration // 0 to run to the end
	started    time.Time
	cancel     context.CancelFunc

	deliveries atomic.Int64
	open       atomic.Int64

	mu         sync.Mutex
	untracked  []*tuple
	violations []string
}

func (w *world) now() time.Duration { return time.Since(w.started) }
func (w *world) count(e event)      { w.tally[e].Add(1) }

func (w *world) violate(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.violations) < 5 {
		w.violations = append(w.violations, fmt.Sprintf(format, args...))
	}
	w.cancel()
}

func (w *world) run(t *testing.T) {
	r := rand.New(rand.NewPCG(w.seed, 0))
	w.design(r)
	if w.fakeTime && r.IntN(6) == 0 {
		w.stopAfter = 1 + time.Duration(r.Int64N(int64(w.stall)))
	}
	topology, err := w.build()
	if err != nil {
		t.Fatal(err)
	}
	var ctx context.Context
	ctx, w.cancel = context.WithTimeout(t.Context(), cmp.Or(w.stopAfter, w.giveUp))
	var sampler sync.WaitGroup
	sampler.Go(func() { w.sampleQueues(ctx, topology) })
	w.started = time.Now()
	err = topology.Run(ctx)
	if stopped := errors.Is(err, gale.ErrStopped) || errors.Is(err, context.DeadlineExceeded); err != nil && !w.lostResults(err) && (!stopped || w.stopAfter == 0) {
		w.violate("Run returned %v after %v", err, w.now())
	}
	w.cancel()
	sampler.Wait()
	w.checkEnd()
	if w.violations != nil {
		t.Fatalf("seed %d (again with -seed %[1]d -seeds 1 -count 20):\n%s\n%s", w.seed, strings.Join(w.violations, "\n"), w.describe())
	}
}

// lostResults reports whether the run ended by itself, and only missed tuples from a Drain, which bolts fail like any other.
func (w *world) lostResults(err error) bool {
	all, joined := err.(interface{ Unwrap() []error }) // each of Run's errors must match
	return joined && w.now() < w.giveUp && !slices.ContainsFunc(all.Unwrap(), func(err error) bool { return !errors.Is(err, gale.ErrLost) })
}

func (w *world) sampleQueues(ctx context.Context, topology *gale.Topology) {
	for wait := time.Millisecond; ctx.Err() == nil; wait += wait / 4 {
		for _, c := range topology.Stats().Components {
			if c.QueueFill >= 1 {
				w.count(sawFullQueue)
				return
			}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func explore(t *testing.T, c climate, defaultSeeds int, wanted ...event) {
	var seen tally
	var deliveries int64
	ran := 0
	for i := range cmp.Or(*seeds, defaultSeeds) {
		w := &world{climate: c, seed: *firstSeed + uint64(i), tally: &seen}
		passed := t.Run(fmt.Sprint("seed=", w.seed), func(t *testing.T) {
			if ran++; c.fakeTime {
				synctest.Test(t, w.run)
			} else {
				w.run(t)
			}
		})
		if !passed {
			return
		}
		deliveries += w.deliveries.Load()
	}
	summary := fmt.Sprintf("%d topologies from seed %d: %d emits and deliveries", ran, *firstSeed, deliveries)
	for e := range events {
		summary += fmt.Sprintf(", %d %s", seen[e].Load(), eventNames[e])
	}
	t.Log(summary)
	for _, e := range wanted {
		if ran >= defaultSeeds && seen[e].Load() == 0 {
			t.Errorf("the runs met no %s", eventNames[e])
		}
	}
}

var fakeTime = climate{
	fakeTime: true, budget: 1000, burst: 100,
	timeouts: []time.Duration{0, time.Second, time.Second, 3 * time.Second},
	pause:    80 * time.Millisecond, stall: 2 * time.Second, tick: 200 * time.Millisecond, giveUp: time.Hour,
	odds: func(r *rand.Rand) odds {
		return odds{
			fail: pick(r, 0, 0.01, 0.1), drop: pick(r, 0, 0.01, 0.1), panic: pick(r, 0, 0, 0.01),
			pause: pick(r, 0, 0.01, 0.3), stall: pick(r, 0, 0, 0.02), burst: pick(r, 0, 0.01),
		}
	},
}

func rareMishaps(r *rand.Rand) odds {
	return odds{
		fail: pick(r, 0, 1e-4, 1e-2), drop: pick(r, 0, 5e-4), panic: pick(r, 0, 1e-4),
		pause: pick(r, 0, 1e-4, 1e-3), stall: pick(r, 0, 1e-4), burst: pick(r, 0, 1e-4, 1e-3),
	}
}

func TestSmallRunsInFakeTime(t *testing.T) {
	explore(t, fakeTime, 120, sawAck, sawFail, sawTimeout, sawSeveralHolders, sawStop, sawPanic, sawJoinAcrossSpouts)
}

func TestLargeRunsInFakeTime(t *testing.T) {
	c := fakeTime
	c.budget, c.burst, c.odds = 40_000, 10_000, rareMishaps
	explore(t, c, 8, sawAck, sawFail, sawFullQueue)
}

// Real time adds what fake time cannot: a watchdog that fires while its task is writing.
func TestLargeRunsInRealTime(t *testing.T) {
	explore(t, climate{
		budget: 100_000, burst: 20_000,
		timeouts: []time.Duration{0, 0, 300 * time.Millisecond},
		pause:    8 * time.Millisecond, stall: 50 * time.Millisecond, tick: 2 * time.Millisecond, giveUp: 2 * time.Minute,
		odds: rareMishaps,
	}, 6, sawAck, sawFail)
}
