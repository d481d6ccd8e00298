package gale_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestStatsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, values := gale.New("t", gale.MessageTimeout(2*time.Second)), make(chan int, 10)
		copies := gale.AddBasicBolt(top, "relay", fromValues(values).addTo(top, "in").Shuffle(), relay, gale.Parallelism(2))
		gale.AddBolt(top, "judge", copies.Shuffle(), func(task gale.Task) (manualFunc, error) {
			task.SetGauge(gale.GaugeLag, 1.5)
			return func(in tuple, out *output) error {
				switch {
				case in.Value < 6:
					out.Ack(in.Anchor)
				case in.Value < 9:
					return errBoom
				}
				return nil
			}, nil
		}, gale.Parallelism(2))
		for v := range 10 {
			values <- v
		}
		start(t, top)
		pass(time.Second)

		counts := func(name string) [5]int64 {
			c := top.Stats().Component(name)
			return [5]int64{c.Emitted, c.Acked, c.Failed, c.TimedOut, c.Pending}
		}
		wantEqual(t, "in", counts("in"), [5]int64{10, 6, 3, 0, 1})
		wantEqual(t, "relay", counts("relay"), [5]int64{10, 10, 0, 0, 0})
		wantEqual(t, "judge", counts("judge"), [5]int64{0, 6, 3, 0, 1})
		stats := top.Stats()
		wantEqual(t, "elapsed", stats.Elapsed, time.Second)
		wantEqual(t, "gauge", stats.Component("judge").Gauges[gale.GaugeLag], 3)
		wantSlice(t, "errors", reported(top, "judge"), []string{"boom", "boom", "boom"})
		wantEqual(t, "edge", stats.Edges[1], gale.EdgeStats{EdgePlan: gale.EdgePlan{From: "relay", Stream: "default", To: "judge", Grouping: gale.GroupingShuffle}, Sent: 10})
		if oldest := stats.Component("in").Oldest; len(oldest) != 1 || oldest[0].ID != "9" || !oldest[0].Emitted.Equal(stats.Started) {
			t.Errorf("oldest: %v, want message 9", oldest)
		} else {
			wantSlice(t, "holders", oldest[0].Holders, []string{"judge"})
		}

		pass(2 * time.Second)
		wantEqual(t, "in, later", counts("in"), [5]int64{10, 6, 4, 1, 0})
		wantEqual(t, "judge, later", counts("judge"), [5]int64{0, 6, 3, 1, 0})
		wantEqual(t, "oldest, later", len(top.Stats().Component("in").Oldest), 0)
	})
}

func TestStatsShowRecentBusyShareAndLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.MaxPending(100)), &feed{}
		f.next = func(out *spoutOut) error {
			if f.sent == 100 {
				out.WakeAfter(time.Hour)
				return nil
			}
			f.emit(out, f.sent)
			f.sent++
			out.WakeAfter(100 * ms)
			return nil
		}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(v int, _ *emitter) error {
			if time.Sleep(20 * ms); v%20 == 0 {
				time.Sleep(60 * ms)
			}
			return nil
		}))
		start(t, top)
		pass(10 * time.Second)
		stats := top.Stats()
		wantBetween(t, "busy", stats.Component("b").Busy, 0.229, 0.231)
		wantEqual(t, "the spout's busy share", stats.Component("in").Busy, 0)
		for _, name := range []string{"in", "b"} {
			latency := stats.Component(name).Latency
			wantBetween(t, name+" P50", latency.P50, 20*ms*93/100, 20*ms*107/100)
			wantEqual(t, name+" P90", latency.P90, latency.P50)
			wantBetween(t, name+" P99", latency.P99, 80*ms*93/100, 80*ms*107/100)
			wantEqual(t, name+" Max", latency.Max, latency.P99)
		}
		pass(6 * time.Second)
		idle := top.Stats().Component("b")
		wantEqual(t, "busy when idle", idle.Busy, 0)
		wantEqual(t, "latency when idle", idle.Latency, gale.Latency{})
	})
}

func TestStatsMayBeReadThroughoutARun(t *testing.T) {
	top, done := gale.New("t", gale.MessageTimeout(0)), make(chan error)
	in := gale.AddSpout(top, "in", just(finite(20_000)))
	gale.AddBolt(top, "async", gale.AddBasicBolt(top, "relay", in.Shuffle(), relay).Shuffle(), async(8, delayed(0)), gale.Parallelism(2))
	go func() { done <- tryRun(t, top) }()
	for last := int64(0); ; {
		acked := top.Stats().Component("in").Acked
		wantBetween(t, "acked", acked, last, 20_000)
		last = acked
		select {
		case err := <-done:
			wantEqual(t, "Run's error", err, nil)
			wantEqual(t, "acked by the bolt", top.Stats().Component("async").Acked, 20_000)
			return
		case <-time.After(100 * time.Microsecond):
		}
	}
}
