package gale_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestEachMessageIsSettledOnceOnItsOwnTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		feeds := []*feed{{n: 300}, {n: 200}, {n: 100}}
		in := gale.AddSpout(top, "in", func(task gale.Task) (*feed, error) { return feeds[task.Index], nil }, gale.Parallelism(3))
		copies := gale.AddBasicBolt(top, "copy", in.All(), relay, gale.Parallelism(2))
		gale.AddBasicBolt(top, "odd", copies.Shuffle(), basic(func(v int, _ *emitter) error {
			if v%2 == 1 {
				return errBoom
			}
			return nil
		}), gale.Parallelism(3))
		run(t, top)
		for _, f := range feeds {
			var byParity [2][]int
			for id := range f.n {
				byParity[id%2] = append(byParity[id%2], id)
			}
			f.want(t, byParity[0], byParity[1])
		}
	})
}

func TestAckWaitsForTheWholeTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 1}
		in := f.addTo(top, "in")
		three := gale.AddBasicBolt(top, "three", in.Shuffle(), basic(func(_ int, out *emitter) error {
			for v := range 3 {
				out.Emit(v)
			}
			return nil
		}))
		gale.AddBasicBolt(top, "quick", in.Shuffle(), discard)
		gale.AddBasicBolt(top, "slow", three.Shuffle(), sleeper(time.Second))
		run(t, top)
		f.want(t, []int{0}, nil)
		wantBetween(t, "time to the ack", f.acks.all()[0].after, 3*time.Second, 3*time.Second+10*ms)
	})
}

func TestUntrackedMessagesAreProcessedButNeverSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		f := once(func(out *spoutOut) {
			for v := range 100 {
				out.EmitUntracked(v)
			}
		})
		gale.AddBasicBolt(top, "b", f.addTo(top, "in", gale.MaxPending(1)).Shuffle(), basic(func(v int, _ *emitter) error {
			time.Sleep(ms)
			seen.add(v)
			return errBoom
		}))
		run(t, top)
		f.want(t, nil, nil)
		wantSlice(t, "executed", seen.all(), upTo(100))
	})
}

func TestMessageWithNoSubscriberIsAckedOutsideEmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		var f *feed
		f = once(func(out *spoutOut) {
			out.Emit(1, 7)
			out.Emit(2, 7)
			wantEqual(t, "acks inside Emit", f.acks.len(), 0)
		})
		f.addTo(top, "in")
		wantEqual(t, "run time", run(t, top), 0)
		f.want(t, []int{7, 7}, nil)
	})
}

func TestFailComesAtOnceWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 1}
		in := f.addTo(top, "in")
		gale.AddBolt(top, "holder", in.Shuffle(), forget)
		gale.AddBasicBolt(top, "picky", in.All(), perTask(func(task gale.Task, _ int, _ *emitter) error {
			if task.Index == 1 {
				return fmt.Errorf("saving: %w", errBoom)
			}
			return nil
		}), gale.Parallelism(2))
		wantEqual(t, "run time", run(t, top), 0)
		cause := f.onlyFailure(t).cause
		wantIs(t, cause, errBoom)
		wantEqual(t, "task", wantAs[*gale.BoltError](t, cause).Task, 1)
		wantEqual(t, "cause", cause.Error(), `bolt "picky": saving: boom`)
	})
}

func TestQueuedTuplesOfAFailedMessageAreSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 1}
		many := gale.AddBasicBolt(top, "many", f.addTo(top, "in", gale.MessageTimeout(time.Second)).Shuffle(), fanOut(20))
		gale.AddBasicBolt(top, "slow", many.Shuffle(), sleeper(400*ms))
		wantBetween(t, "run time", run(t, top), time.Second, 1300*ms)
		wantEqual(t, "skipped", top.Stats().Component("slow").Skipped, 17)
	})
}

func fanOut(n int) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return basic(func(v int, out *emitter) error {
		for i := range n {
			out.Emit(v*n + i)
		}
		return nil
	})
}

func TestTimeoutIsNeverEarlyAndAtMostATenthLate(t *testing.T) {
	for _, timeout := range []time.Duration{10 * ms, 777 * ms, 30 * time.Second, 10 * time.Minute} {
		bubble(t, timeout.String(), func(t *testing.T) {
			var options []gale.SpoutOption
			if timeout != 30*time.Second {
				options = append(options, gale.MessageTimeout(timeout))
			}
			top, f := gale.New("t"), &feed{}
			f.next = func(out *spoutOut) error {
				if f.sent == 50 {
					return io.EOF
				}
				f.emit(out, f.sent)
				f.sent++
				out.WakeAfter(timeout / 37)
				return nil
			}
			gale.AddBolt(top, "b", f.addTo(top, "in", options...).Shuffle(), forget)
			run(t, top)
			f.want(t, nil, upTo(50))
			for _, fail := range f.fails.all() {
				wantBetween(t, "time to the failure", fail.after, timeout, timeout+timeout/10)
				wantEqual(t, "timeout in the cause", wantAs[*gale.TimeoutError](t, fail.cause).Timeout, timeout)
			}
		})
	}
}

func TestTimeoutsComeWhileTheQueuesAreFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 30_000}
		in := f.addTo(top, "in", gale.MessageTimeout(time.Second), gale.MaxPending(30_000))
		gale.AddBasicBolt(top, "stuck", in.Shuffle(), gale.Func(func(ctx context.Context, _ int, _ *emitter) error {
			<-ctx.Done()
			return nil
		}))
		start(t, top)
		pass(1100 * ms)
		stats := top.Stats()
		wantEqual(t, "queue fill", stats.Component("stuck").QueueFill, 1)
		wantBetween(t, "emitted", stats.Component("in").Emitted, 1, 29_999)
		wantEqual(t, "timed out", stats.Component("in").TimedOut, stats.Component("in").Emitted)
	})
}

func TestTimeoutCanBeSwitchedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.MessageTimeout(0)), &feed{n: 1}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), sleeper(10*time.Minute))
		run(t, top)
		f.want(t, []int{0}, nil)
	})
}

func TestExtendRestartsTheTimeout(t *testing.T) {
	extendThrice := func(extend func()) {
		for range 3 {
			time.Sleep(990 * ms)
			extend()
		}
	}
	bubble(t, "basic bolt", func(t *testing.T) {
		top, f := gale.New("t", gale.MessageTimeout(time.Second)), &feed{n: 1}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(_ int, out *emitter) error {
			extendThrice(out.Extend)
			return nil
		}))
		run(t, top)
		f.want(t, []int{0}, nil)
	})
	bubble(t, "and then runs out", func(t *testing.T) {
		top, f := gale.New("t", gale.MessageTimeout(time.Second)), &feed{n: 1}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), async(1, func(in tuple, out *output) error {
			extendThrice(func() { out.Extend(in.Anchor) })
			return nil
		}))
		run(t, top)
		wantBetween(t, "time to the failure", f.onlyFailure(t).after, 3970*ms, 4070*ms)
	})
}

func TestTimeoutNamesTheHolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.MessageTimeout(time.Second)), &feed{n: 1}
		passed := gale.AddBasicBolt(top, "innocent", f.addTo(top, "in").Shuffle(), relay)
		kept := gale.AddBolt(top, "emits and keeps", passed.Shuffle(), manual(func(in tuple, out *output) error {
			return out.Emit(1, in.Anchor)
		}))
		gale.AddBasicBolt(top, "done", kept.Shuffle(), discard)
		gale.AddBasicBolt(top, "blocked", kept.Shuffle(), sleeper(2*time.Second))
		run(t, top)
		cause := f.onlyFailure(t).cause
		wantSlice(t, "holders", wantAs[*gale.TimeoutError](t, cause).Holders, []string{"emits and keeps", "blocked"})
		wantMention(t, cause, `after 1s, still held by "emits and keeps", "blocked"`)
		for name, want := range map[string]int64{"in": 1, "innocent": 0, "emits and keeps": 1, "done": 0, "blocked": 1} {
			wantEqual(t, "timed out in "+name, top.Stats().Component(name).TimedOut, want)
		}
	})
}

func TestFailAfterEOFWakesTheSpout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, tries := gale.New("t"), &feed{n: 1, replay: true}, 0
		gale.AddBasicBolt(top, "b", f.addTo(top, "in", gale.MaxPending(5)).Shuffle(), basic(func(int, *emitter) error {
			time.Sleep(time.Second)
			if tries++; tries < 3 {
				return errBoom
			}
			return nil
		}))
		wantEqual(t, "run time", run(t, top), 3*time.Second)
		f.want(t, []int{0}, []int{0, 0})
	})
}

func TestWhenNextIsCalled(t *testing.T) {
	signal := func() chan struct{} {
		c := make(chan struct{}, 1)
		time.AfterFunc(time.Minute, func() { c <- struct{}{} })
		return c
	}
	for name, c := range map[string]struct {
		first func(*spoutOut) error
		want  time.Duration
	}{
		"after an emit":     {func(out *spoutOut) error { out.EmitUntracked(1); return nil }, 0},
		"after nothing":     {func(*spoutOut) error { return nil }, ms},
		"at once":           {func(out *spoutOut) error { out.WakeAfter(0); return nil }, 0},
		"at a time":         {func(out *spoutOut) error { out.WakeAfter(time.Hour); return nil }, time.Hour},
		"on a signal":       {func(out *spoutOut) error { out.WakeOn(signal()); return nil }, time.Minute},
		"signal, then time": {func(out *spoutOut) error { out.WakeAfter(1<<63 - 1); out.WakeOn(signal()); return nil }, time.Minute},
		"after an outage":   {func(*spoutOut) error { return gale.Outage(errBoom) }, 50 * ms},
	} {
		bubble(t, name, func(t *testing.T) {
			top, calls := gale.New("t"), 0
			(&feed{next: func(out *spoutOut) error {
				if calls++; calls == 1 {
					return c.first(out)
				}
				return io.EOF
			}}).addTo(top, "in")
			wantEqual(t, "time to the second call", run(t, top), c.want)
		})
	}
}

func TestLoopOnRoomEnds(t *testing.T) {
	for name, emit := range map[string]func(*spoutOut){
		"tracked":   func(out *spoutOut) { out.Emit(0, 0) },
		"untracked": func(out *spoutOut) { out.EmitUntracked(0) },
	} {
		bubble(t, name, func(t *testing.T) {
			top, emits := gale.New("t"), 0
			once(func(out *spoutOut) {
				for ; out.Room() > 0 && emits < 5000; emits++ {
					emit(out)
				}
			}).addTo(top, "in", gale.MaxPending(100_000))
			run(t, top)
			wantEqual(t, "emits in one call", emits, 1024)
		})
	}
}

func TestSpoutErrorEndsTheRunAfterADrain(t *testing.T) {
	for name, fault := range map[string]func() error{
		"error":       func() error { return errBoom },
		"panic":       func() error { panic(errBoom) },
		"wrapped EOF": func() error { return fmt.Errorf("%w: %w", errBoom, io.EOF) },
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t")
			f := &feed{next: func(out *spoutOut) error { out.Emit(0, 0); return fault() }}
			gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), sleeper(time.Second))
			err := tryRun(t, top)
			wantIs(t, err, errBoom)
			wantMention(t, err, `spout "in": Next`)
			f.want(t, []int{0}, nil)
		})
	}
}

type panicsInAck struct{ *feed }

func (p panicsInAck) Ack(id int) {
	if p.feed.Ack(id); id == 1 {
		panic(errBoom)
	}
}

func TestPanicInAckLosesNoOtherAck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		f := once(func(out *spoutOut) {
			for id := range 4 {
				out.Emit(id, id)
			}
		})
		gale.AddSpout(top, "in", just(panicsInAck{f}))
		wantMention(t, tryRun(t, top), `spout "in": Ack: panic: boom`)
		f.want(t, upTo(4), nil)
	})
}

func TestSpoutSideStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const words gale.Side[string] = "words"
		top, got := gale.New("t"), new(list[string])
		f := once(func(out *spoutOut) {
			out.Emit(1, 1)
			gale.SpoutSide(out, words).Emit("two", 2)
		})
		in := f.addTo(top, "in", gale.Retry(gale.RetryPolicy{}))
		gale.AddBasicBolt(top, "numbers", in.Shuffle(), discard)
		gale.AddBasicBolt(top, "words", words.Of(in).Shuffle(), gale.Func(func(_ context.Context, w string, _ *emitter) error {
			if got.add(w); got.len() == 1 {
				return errBoom
			}
			return nil
		}))
		run(t, top)
		f.want(t, []int{1, 2}, nil)
		wantSlice(t, "words, with the retry", got.all(), []string{"two", "two"})
		wantEqual(t, "numbers", top.Stats().Component("numbers").Acked, 1)
	})
}
