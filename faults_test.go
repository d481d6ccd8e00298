package gale_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestPanicFailsWhatIsHeldAndKeepsTheInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		top, f, events := gale.New("t", gale.Logger(slog.New(slog.NewTextHandler(&log, nil)))), &feed{n: 5}, new(list[string])
		gale.AddBolt(top, "b", f.addTo(top, "in", gale.MaxPending(5)).Shuffle(), func(gale.Task) (*fullBolt, error) {
			events.add("prepare")
			return &fullBolt{
				manualFunc: func(in tuple, out *output) error {
					switch in.Value {
					case 1: // held
					case 2:
						panic(errBoom)
					default:
						out.Ack(in.Anchor)
					}
					return nil
				},
				close: func() error { events.add("close"); return nil },
			}, nil
		})
		wantEqual(t, "run time", run(t, top), 0)
		f.want(t, []int{0, 3, 4}, []int{1, 2})
		wantSlice(t, "events", events.all(), []string{"prepare", "close"})
		for _, fail := range f.fails.all() {
			wantIs(t, wantAs[*gale.PanicError](t, fail.cause), errBoom)
		}
		wantMention(t, errors.New(log.String()), `level=ERROR msg="panic: boom" topology=t component=b task=0 stack=`, "faults_test.go")
	})
}

func TestPoisonMessageAloneIsDeadLettered(t *testing.T) {
	poison := func(v int) {
		if v == 13 {
			panic("poison")
		}
	}
	for name, addBolt := range map[string]func(*gale.Topology, gale.Input[int]) gale.Stream[int]{
		"basic": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBasicBolt(top, "b", in, basic(func(v int, out *emitter) error { poison(v); out.Emit(v); return nil }))
		},
		"holding": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBolt(top, "b", in, func(task gale.Task) (*fullBolt, error) {
				b, _ := hoarder(task)
				hold := b.manualFunc
				b.manualFunc = func(in tuple, out *output) error { poison(in.Value); return hold(in, out) }
				return b, nil
			})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			letters, seen := new(list[gale.DeadLetter]), new(list[int])
			top, f := gale.New("t", deadLetters(letters), gale.Retry(gale.RetryPolicy{Attempts: 1})), &feed{n: 100}
			gale.AddBasicBolt(top, "out", addBolt(top, f.addTo(top, "in").Shuffle()).Shuffle(), collect(seen))
			wantBetween(t, "run time", run(t, top), 0, 2*time.Second)
			letter := onlyLetter(t, letters)
			wantEqual(t, "value", letter.Value, 13)
			wantEqual(t, "panic", wantAs[*gale.PanicError](t, letter.Cause).Value, "poison")
			wantSlice(t, "processed", sorted(seen.all()), slices.Delete(upTo(100), 13, 14))
			f.want(t, upTo(100), nil)
		})
	}
}

func TestPanicInAKeyFunctionOnAnotherGoroutineFailsOneMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 3}
		passed := gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), async(3, delayed(ms)))
		gale.AddBasicBolt(top, "out", passed.ByKey(func(v int) gale.Key { return intKey(6 / v) }), discard, gale.Parallelism(2))
		run(t, top)
		f.want(t, []int{1, 2}, []int{0})
		wantMention(t, wantAs[*gale.PanicError](t, f.onlyFailure(t).cause), "divide by zero")
	})
}

func TestOnePanicLeavesTheTotalExact(t *testing.T) {
	for _, at := range []int64{1, 900, 901, 1000} {
		bubble(t, fmt.Sprint("in call ", at), func(t *testing.T) {
			top, totals := gale.New("t"), new(list[int])
			lines := gale.AddSpout(top, "lines", gale.FromSeq(slices.Values(upTo(500))))
			words := gale.AddBasicBolt(top, "split", lines.Shuffle(), fanOut(2))
			var seen atomic.Int64
			counts := gale.AddBasicBolt(top, "count", words.ByKey(intKey), func(gale.Task) (*panicsOnce, error) {
				return &panicsOnce{due: func() bool { return seen.Add(1) == at }}, nil
			}, gale.Parallelism(4))
			gale.AddBasicBolt(top, "out", gale.AddBasicBolt(top, "total", counts.Global(), just(new(summer))).Shuffle(), collect(totals))
			run(t, top)
			wantSlice(t, "totals", totals.all(), []int{1000})
			wantEqual(t, "failed attempts", top.Stats().Component("lines").Failed, 1)
		})
	}
}

// panicsOnce counts its tuples.
type panicsOnce struct {
	summer
	due func() bool
}

func (p *panicsOnce) Execute(ctx context.Context, _ int, out *emitter) error {
	if p.due() {
		panic("once")
	}
	return p.summer.Execute(ctx, 1, out)
}

func TestGoexitEndsTheRunAndStillCleansUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, closes := gale.New("t"), &feed{n: 1}, 0
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), just(&fullBolt{
			manualFunc: func(tuple, *output) error { runtime.Goexit(); return nil },
			close:      func() error { closes++; return nil },
		}))
		wantMention(t, tryRun(t, top), `bolt "b": Execute: it called runtime.Goexit`)
		wantEqual(t, "closes", closes, 1)
		f.want(t, nil, []int{0})
	})
}

func TestDoubleAckCompletesNothingEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.MessageTimeout(time.Second)), &feed{n: 1}
		two := gale.AddBasicBolt(top, "two", f.addTo(top, "in").Shuffle(), fanOut(2))
		var first gale.Anchor
		gale.AddBolt(top, "b", two.Shuffle(), manual(func(in tuple, out *output) error {
			if in.Value == 0 {
				first = in.Anchor
				out.Ack(first)
			}
			out.Ack(first) // at the second call, the entry has a new tenant
			return nil
		}))
		run(t, top)
		wantSlice(t, "holders", wantAs[*gale.TimeoutError](t, f.onlyFailure(t).cause).Holders, []string{"b"})
		wantSlice(t, "reported", reported(top, "b"), slices.Repeat([]string{gale.ErrDoubleAck.Error()}, 2))
	})
}

func TestMistakesAfterAnAckFailTheMessage(t *testing.T) {
	for name, c := range map[string]struct {
		after           manualFunc
		cause, reported error
	}{
		"emit": {func(in tuple, out *output) error {
			if err := out.Emit(1, in.Anchor); !errors.Is(err, gale.ErrEmitAfterAck) {
				panic(err)
			}
			return nil
		}, gale.ErrEmitAfterAck, gale.ErrEmitAfterAck},
		"fail":  {func(in tuple, out *output) error { out.Fail(in.Anchor, errBoom); return nil }, errBoom, gale.ErrDoubleAck},
		"error": {func(tuple, *output) error { return errBoom }, errBoom, errBoom},
	} {
		bubble(t, name, func(t *testing.T) {
			top, f, seen := gale.New("t"), &feed{n: 1}, new(list[int])
			out := gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
				out.Ack(in.Anchor)
				return c.after(in, out)
			}))
			gale.AddBasicBolt(top, "out", out.Shuffle(), collect(seen))
			run(t, top)
			wantIs(t, f.onlyFailure(t).cause, c.cause)
			wantSlice(t, "reported", reported(top, "b"), []string{c.reported.Error()})
			wantEqual(t, "children", seen.len(), 0)
		})
	}
}

func TestLateUseOfAnExpiredTupleIsHarmless(t *testing.T) {
	for _, wait := range []time.Duration{1060 * ms, 5 * time.Second} {
		bubble(t, wait.String(), func(t *testing.T) {
			top, values, seen := gale.New("t", gale.MessageTimeout(time.Second)), make(chan int, 1), new(list[int])
			f := fromValues(values)
			var old gale.Anchor
			out := gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
				wantEqual(t, "the new tuple expired", out.Expired(in.Anchor), false)
				if in.Value == 0 {
					old = in.Anchor
					return nil
				}
				wantEqual(t, "the old tuple expired", out.Expired(old), true)
				wantEqual(t, "Emit's error", out.Emit(0, old), nil)
				out.Extend(old)
				out.Ack(old)
				return nil
			}))
			gale.AddBasicBolt(top, "out", out.Shuffle(), collect(seen))
			start(t, top)
			values <- 0
			pass(wait)
			values <- 1
			pass(2 * time.Second)
			f.want(t, nil, []int{0, 1})
			wantEqual(t, "children", seen.len(), 0)
			wantSlice(t, "reported", reported(top, "b"), nil)
		})
	}
}

func TestAnotherTasksAnchorEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, anchors := gale.New("t"), make(chan gale.Anchor, 1)
		in := (&feed{n: 1}).addTo(top, "in")
		gale.AddBolt(top, "giver", in.Shuffle(), manual(func(in tuple, _ *output) error { anchors <- in.Anchor; return nil }))
		gale.AddBolt(top, "taker", in.Shuffle(), manual(func(_ tuple, out *output) error { out.Ack(<-anchors); return nil }))
		wantMention(t, tryRun(t, top), `bolt "taker"`, "another task")
	})
}

func TestForgetfulBoltCostsNoMemory(t *testing.T) {
	for name, prepare := range map[string]manualFunc{
		"plain": func(tuple, *output) error { return nil },
		"async": func(_ tuple, out *output) error { out.Async(1000); return nil },
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t", gale.MessageTimeout(time.Second), gale.MaxPending(500))
			gale.AddBolt(top, "b", gale.AddSpout(top, "in", just(new(counter))).Shuffle(), manual(prepare))
			start(t, top)
			pass(20 * time.Second)
			before := liveHeap()
			for range 200 {
				pass(time.Second)
				wantBetween(t, "held", top.Stats().Component("b").Pending, 0, 1000)
			}
			wantBetween(t, "timeouts", top.Stats().Component("in").TimedOut, 100_000, 110_000)
			wantBetween(t, "bytes gained", liveHeap()-before, -1<<30, 512<<10)
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAFloodOfErrorsIsThrottledAndHidesNoPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		top := gale.New("t")
		gale.AddBasicBolt(top, "b", (&feed{n: 102}).addTo(top, "in").Shuffle(), basic(func(v int, _ *emitter) error {
			switch v {
			case 100:
				panic("oops")
			case 101:
				time.Sleep(11 * time.Second)
			}
			return errBoom
		}), gale.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		run(t, top)
		wantEqual(t, "failures logged", strings.Count(log.String(), "msg=boom"), 6)
		wantMention(t, errors.New(log.String()), "panic: oops", "errors_not_logged=95")
		wantEqual(t, "recent errors", len(reported(top, "b")), 10)
	})
}
