package gale_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestSlowBoltsNeedNoTuning(t *testing.T) {
	type stream = gale.Stream[int]
	sleeping := func(d time.Duration, tasks int) func(*gale.Topology, stream) {
		return func(top *gale.Topology, in stream) {
			gale.AddBasicBolt(top, "b", in.Shuffle(), sleeper(d), gale.Parallelism(tasks))
		}
	}
	behind := func(prepare func(gale.Task) (gale.BasicBolt[int, int], error), rest func(*gale.Topology, stream)) func(*gale.Topology, stream) {
		return func(top *gale.Topology, in stream) { rest(top, gale.AddBasicBolt(top, "front", in.Shuffle(), prepare)) }
	}
	for name, c := range map[string]struct {
		build       func(*gale.Topology, stream)
		perSecond   int64
		mostPending int64
	}{
		"20 ms":                {sleeping(20*ms, 1), 50, 50},
		"20 ms on eight tasks": {sleeping(20*ms, 8), 400, 400},
		"1 s":                  {sleeping(time.Second, 1), 1, 1},
		"1 s on four tasks":    {sleeping(time.Second, 4), 4, 4},
		"behind a fast bolt":   {behind(relay, sleeping(20*ms, 1)), 50, 50},
		"behind a fan-out":     {behind(fanOut(10), sleeping(20*ms, 1)), 5, 5},
		"keyed": {func(top *gale.Topology, in stream) {
			gale.AddBasicBolt(top, "b", in.ByKey(intKey), sleeper(20*ms), gale.Parallelism(4))
		}, 200, 200},
		"emitting in bursts": {behind(just[gale.BasicBolt[int, int]](tickingRelay{50, new(list[time.Time])}), sleeping(0, 1)), 50, 50},
		"asynchronous": {func(top *gale.Topology, in stream) {
			gale.AddBolt(top, "b", in.Shuffle(), async(50, delayed(200*ms)))
		}, 250, 400},
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t", gale.MessageTimeout(2*time.Second))
			c.build(top, gale.AddSpout(top, "in", just(new(counter))))
			stop := start(t, top)
			var peak int64
			for range 300 {
				pass(100 * ms)
				peak = max(peak, top.Stats().Component("in").Pending)
			}
			in := top.Stats().Component("in")
			wantEqual(t, "timeouts", in.TimedOut, 0)
			wantBetween(t, "most pending", peak, 1, c.mostPending)
			wantBetween(t, "acked in 30 s", in.Acked, 27*c.perSecond, 30*c.perSecond)
			wantEqual(t, "Run's error", stop(), context.Canceled)
		})
	}
}

func TestBoltThatHolds50000TuplesMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t", gale.MessageTimeout(2*time.Second))
		var held []gale.Anchor
		gale.AddBolt(top, "b", gale.AddSpout(top, "in", just(finite(150_000))).Shuffle(), manual(func(in tuple, out *output) error {
			if held = append(held, in.Anchor); len(held) == 50_000 {
				for _, a := range held {
					out.Ack(a)
				}
				held = held[:0]
			}
			return nil
		}))
		wantBetween(t, "run time", run(t, top), 0, 500*ms)
		wantEqual(t, "acked", top.Stats().Component("in").Acked, 150_000)
	})
}

func TestAtTheCeilingTheSpoutWaitsAndTheStatsNameTheHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		gale.AddBolt(top, "b", gale.AddSpout(top, "in", just(new(counter))).Shuffle(), forget)
		start(t, top)
		pass(2 * time.Second)
		in := top.Stats().Component("in")
		wantEqual(t, "pending", in.Pending, 131_072)
		wantEqual(t, "limit", in.PendingLimit, 131_072)
		wantEqual(t, "oldest listed", len(in.Oldest), 5)
		wantEqual(t, "oldest", in.Oldest[0].ID, "1")
		wantSlice(t, "holders", in.Oldest[0].Holders, []string{"b"})
	})
}

// What was queued while the bolt was fast cannot be saved, but nothing after it times out.
func TestLimitFollowsABoltThatTurnsSlowAndFastAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, began := gale.New("t", gale.MessageTimeout(2*time.Second)), time.Now()
		gale.AddBasicBolt(top, "b", gale.AddSpout(top, "in", just(new(counter))).Shuffle(), basic(func(v int, _ *emitter) error {
			if since := time.Since(began); since > 200*ms && since < 20*time.Second {
				time.Sleep(20 * ms)
			} else if v%10 == 0 {
				time.Sleep(200 * time.Microsecond)
			}
			return nil
		}))
		start(t, top)
		in := func(d time.Duration) gale.ComponentStats { pass(d); return top.Stats().Component("in") }
		wantBetween(t, "limit while fast", in(200*ms).PendingLimit, 100, 2000)
		settled := in(2800 * ms)
		slow := in(17 * time.Second)
		wantEqual(t, "later timeouts", slow.TimedOut-settled.TimedOut, 0)
		wantBetween(t, "acked in 17 s", slow.Acked-settled.Acked, 840, 851)
		wantBetween(t, "pending while slow", slow.Pending, 1, 50)
		wantBetween(t, "limit when fast again", in(time.Second).PendingLimit, 100, 2000)
	})
}

func TestMaxPendingByHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.MaxPending(1000)), &feed{n: 100}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in", gale.MaxPending(7)).Shuffle(), sleeper(ms))
		run(t, top)
		wantEqual(t, "most open", f.peak, 7)
	})
}

func TestIdleSpoutIsPolledRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, calls := gale.New("t"), new(list[time.Time])
		(&feed{next: func(*spoutOut) error { calls.add(time.Now()); return nil }}).addTo(top, "in")
		start(t, top)
		pass(10 * time.Second)
		wantBetween(t, "calls in 10 s", calls.len(), 100, 110)
	})
}

// Fake time passes only as fast as its timers can be run, so with any timer
// left ticking, a century would never end.
func TestIdleTopologyLeavesNoTimerRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, values := gale.New("t", gale.Parallelism(2)), make(chan int)
		passed := gale.AddBasicBolt(top, "relay", gale.AddSpout(top, "in", gale.FromChan(values)).Shuffle(), relay)
		gale.AddBolt(top, "b", passed.Shuffle(), manual(delayed(0)))
		stop := start(t, top)
		for v := range 1000 {
			values <- v
		}
		pass(100 * 365 * 24 * time.Hour)
		wantEqual(t, "acked", top.Stats().Component("in").Acked, 1000)
		wantEqual(t, "Run's error", stop(), context.Canceled)
	})
}
