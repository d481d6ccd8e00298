package gale_test

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

const defaultTimeout = 30 * time.Second

// hangOnce returns a function whose first call with 5 waits for its context.
func hangOnce() func(context.Context, int) error {
	var hung atomic.Bool
	return func(ctx context.Context, v int) error {
		if v == 5 && !hung.Swap(true) {
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

type contextBolt func(context.Context, tuple, *output) error

func (f contextBolt) Execute(ctx context.Context, in tuple, out *output) error {
	return f(ctx, in, out)
}

func TestHungCallIsCancelledAndTriedAgain(t *testing.T) {
	type work = func(context.Context, int) error
	finish := func(ctx context.Context, do work, in tuple, out *output) {
		if err := do(ctx, in.Value); err != nil {
			out.Fail(in.Anchor, gale.Permanent(err)) // the mark only answers the cancellation
		} else {
			out.Ack(in.Anchor)
		}
	}
	for kind, add := range map[string]func(*gale.Topology, gale.Input[int], work){
		"basic": func(top *gale.Topology, in gale.Input[int], do work) {
			gale.AddBasicBolt(top, "b", in, gale.Func(func(ctx context.Context, v int, _ *emitter) error { return do(ctx, v) }))
		},
		"manual": func(top *gale.Topology, in gale.Input[int], do work) {
			gale.AddBolt(top, "b", in, just(contextBolt(func(ctx context.Context, in tuple, out *output) error {
				finish(ctx, do, in, out)
				return nil
			})))
		},
		"async": func(top *gale.Topology, in gale.Input[int], do work) {
			gale.AddBolt(top, "b", in, just(contextBolt(func(ctx context.Context, in tuple, out *output) error {
				go finish(ctx, do, in, out.Async(3))
				return nil
			})))
		},
	} {
		for name, options := range map[string][]gale.SpoutOption{"default": nil, "set": {gale.MessageTimeout(defaultTimeout)}} {
			bubble(t, kind+", timeout "+name, func(t *testing.T) {
				top, done, hang := gale.New("t"), new(list[int]), hangOnce()
				add(top, gale.AddSpout(top, "in", gale.FromSeq(slices.Values(upTo(100))), options...).Shuffle(), func(ctx context.Context, v int) error {
					err := hang(ctx, v)
					if err == nil {
						done.add(v)
					}
					return err
				})
				wantBetween(t, "run time", run(t, top), defaultTimeout, 36*time.Second)
				wantSlice(t, "done", sorted(done.all()), upTo(100))
			})
		}
	}
}

func TestHungSpoutIsCancelledAndCalledAgain(t *testing.T) {
	bubble(t, "Read", func(t *testing.T) {
		top, hang := gale.New("t"), hangOnce()
		r := &reader{read: func(ctx context.Context, call int) (int, error) {
			if hang(ctx, call) != nil || call == 7 {
				return 0, io.EOF // what a cancelled call says does not count
			}
			return call, nil
		}}
		gale.AddSpout(top, "in", gale.Blocking(just(r)))
		wantBetween(t, "run time", run(t, top), defaultTimeout, 36*time.Second)
		r.want(t, []int{1, 2, 3, 4, 6}, nil)
	})
	bubble(t, "Next", func(t *testing.T) {
		top, s := gale.New("t"), &hangingSpout{feed{n: 10}, hangOnce()}
		gale.AddSpout(top, "in", just(s))
		wantBetween(t, "run time", run(t, top), defaultTimeout, 36*time.Second)
		s.want(t, upTo(10), nil)
	})
	bubble(t, "the dead-letter handler", func(t *testing.T) {
		top, hang, f := gale.New("t"), hangOnce(), once(func(out *spoutOut) { out.Reject("x", 0, errBoom) })
		f.addTo(top, "in", gale.DeadLetters(func(ctx context.Context, _ gale.DeadLetter) error { return hang(ctx, 5) }))
		wantBetween(t, "run time", run(t, top), defaultTimeout, 36*time.Second)
		f.want(t, []int{0}, nil)
	})
}

type hangingSpout struct {
	feed
	hang func(context.Context, int) error
}

func (s *hangingSpout) Next(ctx context.Context, out *spoutOut) error {
	if err := s.hang(ctx, s.sent); err != nil {
		return err
	}
	return s.feed.Next(ctx, out)
}

func TestCallThatMakesProgressKeepsItsContext(t *testing.T) {
	for name, progress := range map[string]func(*emitter){"emits": func(out *emitter) { out.Emit(0) }, "extends": (*emitter).Extend} {
		bubble(t, name, func(t *testing.T) {
			top, f := gale.New("t"), &feed{n: 1}
			gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), gale.Func(func(ctx context.Context, _ int, out *emitter) error {
				for range 10 {
					time.Sleep(29 * time.Second)
					progress(out)
				}
				return ctx.Err()
			}))
			run(t, top)
			f.want(t, []int{0}, nil)
		})
	}
}

func TestFanOutToSlowTuplesFinishes(t *testing.T) {
	for name, add := range map[string]func(*gale.Topology, gale.Input[int]){
		"basic": func(top *gale.Topology, in gale.Input[int]) { gale.AddBasicBolt(top, "b", in, sleeper(10*ms)) },
		"async": func(top *gale.Topology, in gale.Input[int]) { gale.AddBolt(top, "b", in, async(1, delayed(10*ms))) },
		"gathered": func(top *gale.Topology, in gale.Input[int]) {
			gale.AddBolt(top, "b", gale.AddBolt(top, "slow", in, manual(delayed(10*ms))).Shuffle(), hoarder)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			top, f := gale.New("t"), &feed{n: 2}
			add(top, gale.AddBasicBolt(top, "many", f.addTo(top, "in", gale.MaxPending(2)).Shuffle(), fanOut(4000)).Shuffle())
			if name == "gathered" {
				f.n = 1 // the bolt would hold the first message, with nothing to move it, while the second goes through
			}
			run(t, top)
			f.want(t, upTo(f.n), nil)
			wantEqual(t, "executed", top.Stats().Component("b").Acked, int64(4000*f.n))
		})
	}
}

func TestMessagesBehindABlockedSinkAreNotReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, pager, shown, counted := gale.New("t"), make(chan struct{}), new(list[int]), new(list[int])
		in := gale.AddSpout(top, "in", gale.FromSeq(slices.Values(upTo(2000))), gale.MaxPending(500))
		gale.AddBasicBolt(top, "count", in.Shuffle(), collect(counted))
		var held []tuple
		flush := func(out *output) error {
			for _, in := range held {
				if in.Value == 700 {
					<-pager
				}
				shown.add(in.Value)
			}
			for _, in := range held {
				out.Ack(in.Anchor)
			}
			held = nil
			return nil
		}
		gale.AddBolt(top, "show", in.Shuffle(), just(&fullBolt{
			manualFunc: func(in tuple, _ *output) error { held = append(held, in); return nil }, tick: flush, drain: flush,
		}))
		stop := start(t, top)
		pass(10 * time.Minute)
		wantEqual(t, "the hung call", top.Stats().Component("show").Hung, "Tick")
		wantSlice(t, "reported", reported(top, "show"), []string{"Tick has made no progress for 30s, and has not returned although its context has ended"})
		close(pager)
		pass(time.Minute)
		wantEqual(t, "Run's error", stop(), nil)
		wantEqual(t, "the hung call, afterwards", top.Stats().Component("show").Hung, "")
		wantSlice(t, "shown", shown.all(), upTo(2000))
		wantSlice(t, "counted", counted.all(), upTo(2000))
	})
}

func TestForgottenTupleTimesOutInABusyBolt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 100}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
			if in.Value > 0 {
				return delayed(time.Second)(in, out)
			}
			return nil
		}))
		run(t, top)
		wantBetween(t, "time to the failure", f.onlyFailure(t).after, defaultTimeout, 33*time.Second)
	})
}

func TestAsyncLimitIsHard(t *testing.T) {
	for name, options := range map[string][]gale.SpoutOption{"default": nil, "set": {gale.MessageTimeout(defaultTimeout)}} {
		bubble(t, "timeout "+name, func(t *testing.T) {
			top, service, contexts := gale.New("t", gale.Retry(gale.RetryPolicy{Attempts: -1})), make(chan struct{}), new(list[context.Context])
			f := &feed{n: 200}
			var calls sync.WaitGroup
			gale.AddBolt(top, "b", f.addTo(top, "in", options...).Shuffle(), just(contextBolt(func(ctx context.Context, in tuple, out *output) error {
				out = out.Async(50)
				contexts.add(ctx)
				calls.Go(func() { <-service; out.Ack(in.Anchor) })
				return nil
			})), gale.Parallelism(1))
			stop := start(t, top)
			pass(3 * time.Minute)
			wantEqual(t, "calls in flight", contexts.len(), 50)
			for _, ctx := range contexts.all() {
				wantEqual(t, "a call's context", ctx.Err(), context.Canceled)
			}
			wantEqual(t, "hung", top.Stats().Component("b").Hung, "50 asynchronous calls")
			close(service)
			pass(time.Minute)
			wantEqual(t, "Run's error", stop(), nil)
			f.want(t, upTo(200), nil)
			calls.Wait()
		})
	}
}

func TestTupleThatNoCallCanAckGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, calls := gale.New("t", gale.Retry(gale.RetryPolicy{})), &feed{n: 2}, 0
		parts := gale.AddBasicBolt(top, "split", f.addTo(top, "in").Shuffle(), fanOut(2))
		gale.AddBolt(top, "b", parts.Shuffle(), manual(func(in tuple, out *output) error {
			if calls++; calls > 2 {
				out.Ack(in.Anchor)
			}
			out.Async(1)
			return nil
		}))
		wantBetween(t, "run time", run(t, top), 2*defaultTimeout, 4*defaultTimeout)
		f.want(t, upTo(2), nil)
	})
}
