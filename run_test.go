package gale_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

// watched is a spout that notes its optional calls.
type watched struct {
	*feed
	events   *list[string]
	farewell bool
}

func (w watched) Activate(context.Context, *spoutOut) error { w.events.add("activate"); return nil }
func (w watched) Close() error                              { w.events.add("close in"); return nil }

func (w watched) Deactivate(_ context.Context, out *spoutOut) error {
	if w.events.add("deactivate"); w.farewell {
		out.Emit(99, 99)
	}
	return nil
}

func TestStopDrainsOpenMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: endless}
		held := gale.AddBolt(top, "held", f.addTo(top, "in", gale.MaxPending(5)).Shuffle(), hoarder)
		gale.AddBasicBolt(top, "slow", held.Shuffle(), sleeper(time.Second))
		stop := start(t, top)
		pass(time.Second)
		began := time.Now()
		time.AfterFunc(time.Second, func() { wantEqual(t, "state", top.Stats().State, gale.StateDraining) })
		wantEqual(t, "Run's error", stop(), context.Canceled)
		wantEqual(t, "time to stop", time.Since(began), 5*time.Second)
		f.want(t, upTo(5), nil)
	})
}

func TestDeadlineFailsWhatIsLeft(t *testing.T) {
	for want, options := range map[time.Duration][]gale.TopologyOption{10 * time.Second: nil, time.Second: {gale.DrainTimeout(time.Second)}, 0: {gale.DrainTimeout(0)}} {
		bubble(t, want.String(), func(t *testing.T) {
			top, f := gale.New("t", options...), &feed{n: endless}
			in := f.addTo(top, "in", gale.MaxPending(3))
			gale.AddBasicBolt(top, "fine", in.Shuffle(), discard)
			gale.AddBolt(top, "forgets", in.Shuffle(), forget)
			gale.AddBasicBolt(top, "waits", in.Shuffle(), gale.Func(func(ctx context.Context, _ int, _ *emitter) error { <-ctx.Done(); return nil }))
			stop := start(t, top)
			pass(time.Second)
			began := time.Now()
			err := stop()
			wantEqual(t, "time to stop", time.Since(began), want)
			wantIs(t, err, gale.ErrStopped)
			wantMention(t, err, `left in "forgets", "waits"`, "3 messages unfinished")
			f.want(t, nil, upTo(3))
			wantIs(t, f.fails.all()[0].cause, gale.ErrStopped)
		})
	}
}

// echoer emits a failed message again from Fail, until it has done so a number of times.
type echoer struct {
	feed
	out    *spoutOut
	echoes int
}

func (e *echoer) Next(ctx context.Context, out *spoutOut) error {
	e.out = out
	return e.feed.Next(ctx, out)
}

func (e *echoer) Fail(id int, cause error) {
	if e.feed.Fail(id, cause); e.echoes != 0 {
		e.echoes--
		e.emit(e.out, id)
	}
}

func TestEmitsFromFailAtTheDeadline(t *testing.T) {
	for echoes, want := range map[int]struct {
		open    int
		mention string
	}{
		7:       {0, "10 messages unfinished"},
		endless: {3, "3 such messages got neither Ack nor Fail"},
	} {
		synctest.Test(t, func(t *testing.T) {
			top, e := gale.New("t"), &echoer{feed: feed{n: 3}, echoes: echoes}
			gale.AddBolt(top, "forgets", gale.AddSpout(top, "in", just(e), gale.MaxPending(3)).Shuffle(), forget)
			stop := start(t, top)
			pass(time.Second)
			wantMention(t, stop(), want.mention)
			wantEqual(t, "messages with no answer", e.open, want.open)
		})
	}
}

func TestStopReleasesTasksThatWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		many := gale.AddBasicBolt(top, "many", (&feed{n: 1}).addTo(top, "in").Shuffle(), fanOut(50_000))
		gale.AddBasicBolt(top, "slow", many.Shuffle(), sleeper(700*ms))
		stop := start(t, top)
		pass(time.Second)
		wantBetween(t, "emitted before the queue filled", top.Stats().Component("many").Emitted, 16, 25_000)
		began := time.Now()
		wantIs(t, stop(), gale.ErrStopped)
		wantBetween(t, "time to stop", time.Since(began), 10*time.Second, 10700*ms)
	})
}

func TestCallThatOutlastsTheDeadlineIsAbandonedAndNamed(t *testing.T) {
	for _, method := range []string{"prepare", "Execute", "Tick", "Drain", "Close", "Next", "Read"} {
		bubble(t, method, func(t *testing.T) {
			top, release, closed := gale.New("t"), make(chan struct{}), new(list[string])
			hang := func(in string) error {
				if in == method {
					<-release
				}
				return nil
			}
			who, sent := `bolt "b"`, false
			if method == "Next" || method == "Read" {
				who = `spout "` + method + `"`
			}
			gale.AddSpout(top, "Read", gale.Blocking(just(&reader{read: func(ctx context.Context, _ int) (int, error) {
				<-ctx.Done()
				return 0, errors.Join(hang("Read"), ctx.Err())
			}})))
			in := (&feed{next: func(out *spoutOut) error {
				if !sent {
					sent = true
					out.EmitUntracked(0)
				}
				return hang("Next")
			}}).addTo(top, "Next")
			b := gale.AddBolt(top, "b", in.Shuffle(), func(gale.Task) (*fullBolt, error) {
				return &fullBolt{
					manualFunc: func(tuple, *output) error { return hang("Execute") },
					tick:       func(*output) error { return hang("Tick") },
					drain:      func(*output) error { return hang("Drain") },
					close:      func() error { closed.add("b"); return hang("Close") },
				}, hang("prepare")
			})
			gale.AddBolt(top, "last", b.Shuffle(), just(&fullBolt{close: func() error { closed.add("last"); return nil }}))
			stop := start(t, top)
			pass(2 * time.Second)
			began := time.Now()
			wantMention(t, stop(), who+": "+method+": the call did not return")
			wantBetween(t, "time to stop", time.Since(began), time.Second, 11*time.Second)
			if method != "Close" && who == `bolt "b"` {
				wantSlice(t, "closed while the call runs", closed.all(), []string{"last"})
			}
			close(release)
			pass(0)
			wantEqual(t, "closed in the end", closed.len(), 2)
		})
	}
}

func TestCleanupGoesUpstreamFirst(t *testing.T) {
	for name, n := range map[string]int{"finite": 10, "cancelled": endless} {
		bubble(t, name, func(t *testing.T) {
			top, events := gale.New("t"), new(list[string])
			closing := func(takes time.Duration) func(gale.Task) (*fullBolt, error) {
				return func(task gale.Task) (*fullBolt, error) {
					return &fullBolt{manualFunc: delayed(10 * ms), close: func() error {
						time.Sleep(takes)
						events.add("close " + task.Component)
						return nil
					}}, nil
				}
			}
			gale.AddBolt(top, "last", gale.StreamNamed[int](top, "middle", gale.DefaultStream).Shuffle(), closing(0))
			in := gale.AddSpout(top, "in", just(watched{feed: &feed{n: n}, events: events}))
			gale.AddBolt(top, "middle", in.Shuffle(), closing(100*ms), gale.Parallelism(2))
			stop := start(t, top)
			pass(time.Second)
			if err := stop(); n != endless {
				wantEqual(t, "Run's error", err, nil)
			}
			wantSlice(t, "events", events.all(), []string{"activate", "deactivate", "close in", "close middle", "close middle", "close last"})
		})
	}
}

func TestWhatDeactivateEmitsAtTheEndIsProcessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, events := gale.New("t"), &feed{n: 1}, new(list[string])
		gale.AddBolt(top, "b", gale.AddSpout(top, "in", just(watched{f, events, true})).Shuffle(), hoarder)
		wantBetween(t, "run time", run(t, top), 0, 100*ms)
		f.want(t, []int{0, 99}, nil)
		wantSlice(t, "events", events.all(), []string{"activate", "deactivate", "close in"})
	})
}

func TestPauseAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, events := gale.New("t", gale.MaxPending(5)), &feed{n: endless}, new(list[string])
		gale.AddBasicBolt(top, "b", gale.AddSpout(top, "in", just(watched{feed: f, events: events})).Shuffle(), sleeper(time.Second))
		check := func(state gale.RunState, emitted, acked int64) {
			t.Helper()
			stats := top.Stats()
			wantEqual(t, "state", stats.State, state)
			wantEqual(t, "emitted", stats.Component("in").Emitted, emitted)
			wantEqual(t, "acked", stats.Component("in").Acked, acked)
		}
		top.Pause()
		check(gale.StateNew, 0, 0)
		stop := start(t, top)
		pass(time.Minute)
		check(gale.StatePaused, 0, 0)
		top.Resume()
		pass(2500 * ms)
		check(gale.StateRunning, 7, 2)
		top.Pause()
		pass(time.Minute)
		check(gale.StatePaused, 7, 7)
		wantEqual(t, "Run's error", stop(), context.Canceled)
		check(gale.StateStopped, 7, 7)
		wantSlice(t, "events", events.all(), []string{"activate", "deactivate", "close in"})
	})
}

func TestOneRunAtATimeAndThenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		in := gale.AddSpout(top, "in", func(gale.Task) (*feed, error) { time.Sleep(time.Second); return &feed{n: 2}, nil })
		gale.AddBasicBolt(top, "b", in.Shuffle(), collect(seen))
		start(t, top)
		pass(0)
		wantEqual(t, "state", top.Stats().State, gale.StateStarting)
		wantMention(t, tryRun(t, top), "already running")
		pass(time.Minute)
		run(t, top)
		wantSlice(t, "executed", seen.all(), []int{0, 1, 0, 1})
		wantEqual(t, "acked in the last run", top.Stats().Component("in").Acked, 2)
	})
}

func TestCancelDuringPrepare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		top := gale.New("t")
		gale.AddSpout(top, "in", func(task gale.Task) (*feed, error) {
			wantEqual(t, "context value", task.Context().Value(key{}), "kept")
			<-task.Context().Done()
			return nil, task.Context().Err()
		})
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "kept"), time.Second)
		defer cancel()
		wantEqual(t, "Run's error", top.Run(ctx), context.DeadlineExceeded)
		wantEqual(t, "with the context already done", top.Run(ctx), context.DeadlineExceeded)
	})
}

func TestCloseCanTellTheEndOfInputFromAStop(t *testing.T) {
	for n, want := range map[int]error{3: nil, endless: gale.ErrStopped} {
		synctest.Test(t, func(t *testing.T) {
			top, got := gale.New("t"), errBoom
			gale.AddBolt(top, "b", (&feed{n: n}).addTo(top, "in").Shuffle(), func(task gale.Task) (*fullBolt, error) {
				return &fullBolt{manualFunc: delayed(100 * ms), close: func() error { got = task.Interrupted(); return nil }}, nil
			})
			stop := start(t, top)
			pass(time.Second)
			_ = stop()
			wantEqual(t, "Interrupted", got, want)
		})
	}
}
